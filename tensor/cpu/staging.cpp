#include <cstring>
#include <ebb/tensor/cpu/simd/blocks.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {
namespace {

/// Calls `visit(part, position)` for parts of a block that fit into kStageBytes.
template <class Visit>
void for_each_part(const Block& block, const Visit& visit) {
  const int64_t size = element_size(block.dtype);
  const int64_t capacity = kStageBytes / size;
  if (block.count() <= capacity) return visit(block, 0);
  const int64_t rows = std::max<int64_t>(capacity / block.columns, 1);
  Block part = block;
  for (int64_t row = 0; row < block.rows; row += rows) {
    for (int64_t column = 0; column < block.columns; column += capacity) {
      part.data = block.data + (row * block.row_stride + column * block.column_stride) * size;
      part.rows = std::min(rows, block.rows - row);
      part.columns = std::min(capacity, block.columns - column);
      visit(part, row * block.columns + column);
    }
  }
}

void collect(const Block& block, void* elements) {
  block_copier(element_size(block.dtype))({block.data, block.row_stride, block.column_stride}, block.rows,
                                          block.columns, elements, block.columns);
}

void distribute(const void* elements, const Block& block) {
  if (block.column_stride == 1) {
    return block_copier(element_size(block.dtype))({elements, block.columns, 1}, block.rows, block.columns, block.data,
                                                   block.row_stride);
  }
  visit_dtype(block.dtype, [&]<class T>(T) {
    const auto [data, dtype, rows, columns, row_stride, column_stride] = block;
    const auto* from = static_cast<const T*>(elements);
    for (int64_t row = 0; row < rows; ++row, from += columns) {
      T* to = reinterpret_cast<T*>(data) + row * row_stride;
      const int64_t done = column_stride == 2 ? spread_to_even_places(from, to, columns, sizeof(T)) : 0;
      for (int64_t column = done; column < columns; ++column) to[column * column_stride] = from[column];
    }
  });
}

}  // namespace

void read_block(const Block& block, void* values, DType dtype) {
  if (block.is_contiguous()) return converter(block.dtype, dtype)(block.data, values, block.count());
  if (block.dtype == dtype) return collect(block, values);
  for_each_part(block, [&](const Block& part, int64_t position) {
    alignas(64) std::array<std::byte, kStageBytes> elements;
    collect(part, elements.data());
    converter(block.dtype, dtype)(elements.data(), static_cast<std::byte*>(values) + position * element_size(dtype),
                                  part.count());
  });
}

void write_block(const void* values, DType dtype, const Block& block) {
  if (block.is_contiguous()) return converter(dtype, block.dtype)(values, block.data, block.count());
  if (block.dtype == dtype) return distribute(values, block);
  for_each_part(block, [&](const Block& part, int64_t position) {
    alignas(64) std::array<std::byte, kStageBytes> elements;
    converter(dtype, block.dtype)(static_cast<const std::byte*>(values) + position * element_size(dtype),
                                  elements.data(), part.count());
    distribute(elements.data(), part);
  });
}

}  // namespace ebb::detail::cpu
