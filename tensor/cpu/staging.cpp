#include <ebb/tensor/cpu/simd/blocks.hpp>
#include <ebb/tensor/cpu/simd/folds.hpp>
#include <ebb/tensor/cpu/simd/halves.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {
namespace {

/// Room for a part of a block.
class Buffer {
 public:
  Elements of(DType dtype) { return {bytes_.data(), dtype}; }

 private:
  alignas(64) std::array<std::byte, kStageBytes> bytes_;
};

/// Calls `visit(rows, columns)` for parts that fit into a Buffer as `dtype`. A transposed block goes in squares.
template <class Visit>
void for_each_buffered_part(const Block& block, DType dtype, const Visit& visit) {
  constexpr int64_t kSide = 32;
  const int64_t capacity = kStageBytes / element_size(dtype);
  const bool is_transposed = block.row_stride == 1 && block.column_stride > 1;
  const int64_t width =
      std::clamp<int64_t>(block.columns, 1, capacity / (is_transposed ? std::clamp<int64_t>(block.rows, 1, kSide) : 1));
  for_each_part(block, capacity / width, width, visit);
}

void convert_rows(const Block& block, Elements to, int64_t stride) {
  if (block.is_contiguous() && stride == block.columns) return convert_run(block, to, block.count());
  const bool widens = is_half(block.dtype) && to.are<float>();
  if (widens || (block.are<float>() && is_half(to.dtype))) {
    const ConvertRows convert = widens ? half_kernels(block.dtype).widen : half_kernels(to.dtype).narrow;
    return convert(block.data, block.row_stride, to.data, stride, block.rows, block.columns);
  }
  const ConvertRun convert = converter(block.dtype, to.dtype);
  for (int64_t row = 0; row < block.rows; ++row)
    convert((block + row * block.row_stride).data, (to + row * stride).data, block.columns);
}

void distribute(const void* elements, const Block& block) {
  visit_dtype(block.dtype, [&]<class T>(T) {
    const Block own = block;  // a local copy, which the stores cannot alias
    const auto* from = static_cast<const T*>(elements);
    for (int64_t row = 0; row < own.rows; ++row, from += own.columns) {
      T* to = own.as<T>() + row * own.row_stride;
      const int64_t done = own.column_stride == 2 ? spread_to_even_places(from, to, own.columns, sizeof(T)) : 0;
      for (int64_t column = done; column < own.columns; ++column) to[column * own.column_stride] = from[column];
    }
  });
}

}  // namespace

void read_rows(const Block& block, Elements rows, int64_t stride) {
  if (block.dtype == rows.dtype) {
    return block_copier(element_size(block.dtype))({block.data, block.row_stride, block.column_stride}, block.rows,
                                                   block.columns, rows.data, stride);
  }
  if (block.column_stride == 1 || block.columns == 1) return convert_rows(block, rows, stride);
  for_each_buffered_part(block, block.dtype, [&](Range own_rows, Range columns) {
    Buffer buffer;
    const Block collected{buffer.of(block.dtype), own_rows.size(), columns.size(), columns.size()};
    read_rows(block.part(own_rows, columns), collected, columns.size());
    convert_rows(collected, rows + (own_rows.begin * stride + columns.begin), stride);
  });
}

void read_block(const Block& block, void* values, DType dtype) {
  const Elements to(static_cast<std::byte*>(values), dtype);
  block.is_contiguous() ? convert_run(block, to, block.count()) : read_rows(block, to, block.columns);
}

void write_block(const void* values, DType dtype, const Block& block) {
  const Block from{
      {static_cast<std::byte*>(const_cast<void*>(values)), dtype}, block.rows, block.columns, block.columns};
  if (block.is_contiguous()) return convert_run(from, block, block.count());
  if (block.column_stride == 1) return read_rows(from, block, block.row_stride);
  if (block.dtype == dtype) return distribute(values, block);
  for_each_buffered_part(block, block.dtype, [&](Range rows, Range columns) {
    Buffer buffer;
    read_rows(from.part(rows, columns), buffer.of(block.dtype), columns.size());
    distribute(buffer.of(block.dtype).data, block.part(rows, columns));
  });
}

bool is_finite(const Block& block) {
  return visit_float(widened(block.dtype), [&]<class T>(T) {
    if (block.are<T>() && block.is_contiguous()) return are_finite(block.as<T>(), block.count());
    bool is_so = true;
    for_each_buffered_part(block, dtype_of<T>(), [&](Range rows, Range columns) {
      Buffer buffer;
      const Elements values = buffer.of(dtype_of<T>());
      read_rows(block.part(rows, columns), values, columns.size());
      is_so &= are_finite(values.as<T>(), rows.size() * columns.size());
    });
    return is_so;
  });
}

}  // namespace ebb::detail::cpu
