// What every kernel starts with. The macros GROUP, HAS_F64, Index and ENTRY come before it, and so do those that
// launch.hpp describes.

// Arithmetic rounds as it does on the CPU.
#pragma OPENCL FP_CONTRACT OFF

// Wide is for sums and statistics.
#if HAS_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double Wide;
#else
typedef float Wide;
#endif

#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void ENTRY
#define ITEM ((int)get_local_id(0))
#define POSITION ((Index)get_global_id(0))

// Integers wrap around, which C promises only of unsigned ones.
#if V_IS_INTEGER
#define PLUS(a, b) ((long)((ulong)(a) + (ulong)(b)))
#define TIMES(a, b) ((long)((ulong)(a) * (ulong)(b)))
#else
#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
#endif

// Halves need no extension, since they are only stored. All arithmetic on them is in float.
static float from_f16(ushort bits) { return vload_half(0, (const half*)&bits); }
static float from_bf16(ushort bits) { return as_float((uint)bits << 16); }

static ushort f16_bits(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}

static ushort bf16_bits(float x) {
  const uint word = as_uint(x);
  return x != x ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
}

// Not a cast, after which Mesa 22 compares a negative number as if it were unsigned.
static long widen(int x) { return upsample(x >> 31, (uint)x); }

// What a floating-point number becomes on its way to an integer dtype, as in core/element.hpp.
#define WHOLE(x) ((x) >= -0x1p63f && (x) < 0x1p63f ? (long)(x) : LONG_MIN)

// Each of these rounds to a dtype, and gives the type that the dtype is computed in.
#define to_bool(x) ((long)((x) != 0))
#define to_u8(x) ((long)(uchar)(x))
#define to_i8(x) widen((char)(x))
#define to_i32(x) widen((int)(x))
#define to_i64(x) ((long)(x))
#define to_f16(x) from_f16(f16_bits(x))
#define to_bf16(x) from_bf16(bf16_bits(x))
#define to_f32(x) ((float)(x))
#define to_f64(x) ((double)(x))

#define ELEMENT(type, data, i) (((global type*)(data))[i])

#define load_bool(data, i) ((long)ELEMENT(uchar, data, i))
#define load_u8(data, i) ((long)ELEMENT(uchar, data, i))
#define load_i8(data, i) widen(ELEMENT(char, data, i))
#define load_i32(data, i) widen(ELEMENT(int, data, i))
#define load_i64(data, i) ELEMENT(long, data, i)
#define load_f16(data, i) vload_half(i, (global half*)(data))
#define load_bf16(data, i) from_bf16(ELEMENT(ushort, data, i))
#define load_f32(data, i) ELEMENT(float, data, i)
#define load_f64(data, i) ELEMENT(double, data, i)

#define store_bool(data, i, x) (ELEMENT(uchar, data, i) = (x) != 0)
#define store_u8(data, i, x) (ELEMENT(uchar, data, i) = (x))
#define store_i8(data, i, x) (ELEMENT(char, data, i) = (x))
#define store_i32(data, i, x) (ELEMENT(int, data, i) = (x))
#define store_i64(data, i, x) (ELEMENT(long, data, i) = (x))
#define store_f16(data, i, x) vstore_half_rte((float)(x), i, (global half*)(data))
#define store_bf16(data, i, x) (ELEMENT(ushort, data, i) = bf16_bits(x))
#define store_f32(data, i, x) (ELEMENT(float, data, i) = (x))
#define store_f64(data, i, x) (ELEMENT(double, data, i) = (x))

// Nested loops through up to four strided operands, as in core/loop.hpp. Level 0 is the innermost.
typedef struct {
  long depth, sizes[8], strides[8 * 4];  // Mesa 22 takes the size of a nested array wrong
} Walk;

typedef struct {
  Index of[4];
} Offsets;

// The loop is unrolled, since a GPU would copy the whole Walk to slow memory in order to index it.
static Offsets walk_to_depth(const Walk* walk, int depth, Index position) {
  Offsets at = {{0, 0, 0, 0}};
#pragma unroll
  for (int level = 0; level < 8; ++level) {
    if (level >= depth) break;
    const Index rest = level + 1 < depth ? position / (Index)walk->sizes[level] : 0;
    const Index steps = position - rest * (Index)walk->sizes[level];
#pragma unroll
    for (int operand = 0; operand < 4; ++operand) at.of[operand] += steps * (Index)walk->strides[4 * level + operand];
    position = rest;
  }
  return at;
}

#define WALK(walk, position) walk_to_depth(&walk, walk.depth, position)

// As in context.hpp.
typedef struct {
  long words[16];
} Site;

typedef struct {
  Site site;
  long index, position;
  int is_claimed, padding;
} Fault;

// Notes a bad index, unless another has been noted.
#define REPORT(bad_index, bad_position)                 \
  do {                                                  \
    if (atomic_xchg(&fault->is_claimed, 1) != 0) break; \
    fault->site = site;                                 \
    fault->index = bad_index;                           \
    fault->position = bad_position;                     \
  } while (0)
