// One parameter's step. The host has written the UPDATE.

KERNEL {
  if (POSITION >= count) return;
  const Offsets at = walk_to_depth(&elements, DEPTH, POSITION);
  const Index state = at.of[2];
  const V slope = gradient(at.of[0]);
  V value = parameter(at.of[1]), moment0 = 0, moment1 = 0, moment2 = 0;
#if has_master
  if (TO_PARAMETER(master(state)) == value) value = master(state);
#endif
#if has_first
  moment0 = first(state);
#endif
#if has_second
  moment1 = second(state);
#endif
#if has_third
  moment2 = third(state);
#endif

  UPDATE

  store_parameter(at.of[1], value);
#if has_master
  store_master(state, value);
#endif
#if has_first
  store_first(state, moment0);
#endif
#if has_second
  store_second(state, moment1);
#endif
#if has_third
  store_third(state, moment2);
#endif
}
