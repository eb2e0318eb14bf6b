#pragma once

#include <cstdint>

namespace ebb::detail::cpu {

/// Strides count elements.
struct StridedBlock {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// Copies a block into contiguous rows. It is vectorized where the source's column stride is from -1 to 2, and for
/// elements of 2 bytes or more also where its row stride is 1.
using CopyBlock = void (*)(const StridedBlock& source, int64_t rows, int64_t columns, void* destination,
                           int64_t destination_stride);

CopyBlock block_copier(int64_t element_bytes);

/// Writes contiguous elements to every second place, such as one part of complex numbers, as far as the processor has
/// instructions for it. Returns how many it has written.
int64_t spread_to_even_places(const void* source, void* destination, int64_t count, int64_t element_bytes);

}  // namespace ebb::detail::cpu
