// The host has written the STATEMENTS, for position i.

KERNEL {
  const Index i = POSITION;
  if (i >= count) return;
  STATEMENTS
}
