// What the kernels of a Contraction share. Its results are numbered by column, then by batch, and last by row.

#define IS_WITHIN(x, size) ((x) >= 0 & (x) < (size))

// The arguments are a batch, and places that WALK gives along the rows and the depth.
#define IS_INSIDE(row, deep) \
  (IS_WITHIN(top + row.of[2] + deep.of[2], height) & IS_WITHIN(left + row.of[3] + deep.of[3], width))
#define ELEMENT_OF_A(batch, row, deep) \
  (IS_INSIDE(row, deep) ? (V)a(first + (batch) * a_batch + row.of[0] + deep.of[0]) : 0)
#define ELEMENT_OF_B(batch, deep, column) ((V)b((batch) * b_batch + deep.of[1] + (column) * b_column))
#define PRODUCT(batch, row, deep, column) \
  (IS_PADDED || IS_INSIDE(row, deep) ? TIMES(ELEMENT_OF_A(batch, row, deep), ELEMENT_OF_B(batch, deep, column)) : 0)

#if has_bias
#define BIAS(batch, column) ((V)bias(((batch) * columns + (column)) * bias_stride))
#else
#define BIAS(batch, column) 0
#endif

// Where the depth is cut into parts, their sums are finished by a second launch.
#if has_parts
#define FINISH(batch, row_number, row, column, part, sum) \
  store_parts((((part) * row_count + (row_number)) * batches + (batch)) * columns + (column), sum)
#else
#define FINISH(batch, row_number, row, column, part, sum)                               \
  do {                                                                                  \
    const Index offset = (batch) * result_batch + row.of[1] + (column) * result_column; \
    V whole = PLUS(TIMES(alpha, (V)(sum)), BIAS(batch, column));                        \
    if (beta != 0) whole = PLUS(whole, TIMES(beta, (V)result(offset)));                 \
    store_result(offset, whole);                                                        \
  } while (0)
#endif
