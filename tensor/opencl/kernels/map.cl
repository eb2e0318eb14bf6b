// Any operation, dtypes and strides. The host has written apply(), and the constants that name the dtypes.

#define CASES(integer, real) \
  integer(bool) integer(u8) integer(i8) integer(i32) integer(i64) real(f16) real(bf16) real(f32) IF_F64(real(f64))

#if HAS_F64
#define IF_F64(code) code
#else
#define IF_F64(code)
#endif

#define LOAD(name) \
  case dtype_##name: return load_##name(data, offset);
#define STORE(name) \
  case dtype_##name: store_##name(data, offset, value); break;
#define STORE_WHOLE(name) \
  case dtype_##name: store_##name(data, offset, whole); break;

static V load_any(global uchar* data, int dtype, Index offset, V if_absent) {
  switch (dtype) { CASES(LOAD, LOAD) }
  return if_absent;
}

static void store_any(global uchar* data, int dtype, Index offset, V value) {
#if V_IS_INTEGER
  const long whole = value;
#else
  const long whole = dtype == dtype_bool ? value != 0 : WHOLE(value);
#endif
  switch (dtype) { CASES(STORE_WHOLE, STORE) }
}

KERNEL {
  if (POSITION >= count) return;
  const Offsets at = WALK(elements, POSITION);
  const V a = load_any(first_data, first_dtype, at.of[0], number);
  const V b = load_any(second_data, second_dtype, at.of[1], number);
  const V c = load_any(third_data, third_dtype, at.of[2], number);
  store_any(result_data, result_dtype, at.of[3], apply(op, a, b, c));
}
