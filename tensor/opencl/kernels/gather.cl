// The walk is over the result, the index and the table. A bad index is reported, and gathers a zero.

KERNEL {
  if (POSITION >= count) return;
  const Offsets at = WALK(elements, POSITION);
  const long given = indices(at.of[1]);
  const long place = given < 0 ? given + wrap : given;
  const bool is_valid = place >= 0 && place < table_length;
  if (!is_valid) REPORT(given, 0);
  store_picked(at.of[0], is_valid ? table(at.of[2] + (Index)place * table_stride) : 0);
}
