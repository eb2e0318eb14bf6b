#include <ebb/tensor/core/array.hpp>

namespace ebb::detail {

Extent::Extent(const Array& array) : begin(array.address), end(begin) {
  if (array.numel() == 0) return;
  int64_t last = 0;
  for (int64_t dim = 0; dim < array.rank(); ++dim) last += (array.shape[dim] - 1) * array.strides[dim];
  end = array.address_at(last + 1);
}

}  // namespace ebb::detail
