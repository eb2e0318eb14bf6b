// The walk is over the source, the index and the table. A bad index is reported, and scatters nothing. A work-item
// takes `steps` elements along the indexed dimension: all of them in the CPU's order, or else one, atomically.

enum { kAdd, kOverwrite, kMultiply, kMax, kMin };  // ScatterOp

// As in primitives/scatter_op.hpp.
static V scattered(int op, V old, V value) {
  switch (op) {
    case kAdd: return PLUS(old, value);
    case kMultiply: return TIMES(old, value);
    case kMax: return value != value || old < value ? value : old;
    case kMin: return value != value || value < old ? value : old;
  }
  return value;
}

#if ATOMIC_BYTES == 8
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
typedef long Word;
#define ADD atom_add
#define EXCHANGE atom_cmpxchg
#define TO_WORD as_long
#define FROM_REAL_WORD as_double
#else
typedef int Word;
#define ADD atomic_add
#define EXCHANGE atomic_cmpxchg
#define TO_WORD as_int
#define FROM_REAL_WORD as_float
#endif

#if ATOMIC_BYTES
// The first guess is 0, since a plain read would race with the others' writes.
static void scatter_atomically(int op, volatile global Word* total, V value) {
  if (V_IS_INTEGER && op == kAdd) {
    ADD(total, (Word)value);
    return;
  }
  Word seen = 0, assumed;
  do {
    assumed = seen;
#if V_IS_INTEGER
    seen = EXCHANGE(total, assumed, (Word)scattered(op, assumed, value));
#else
    seen = EXCHANGE(total, assumed, TO_WORD(scattered(op, FROM_REAL_WORD(assumed), value)));
#endif
  } while (seen != assumed);
}
#endif

KERNEL {
  if (POSITION >= count) return;
  const Offsets at = WALK(elements, POSITION);
  for (Index i = 0; i < steps; ++i) {
    const long given = indices(at.of[1] + i * index_stride);
    const long place = given < 0 ? given + wrap : given;
    if (place < 0 || place >= table_length) {
      REPORT(given, 0);
      continue;
    }
    const Index target = at.of[2] + (Index)place * table_stride;
    const V value = picked(at.of[0] + i * picked_stride);
#if ATOMIC_BYTES
    scatter_atomically(op, (global Word*)table_data + target, value);
#else
    store_table(target, scattered(op, table(target), value));
#endif
  }
}
