#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/primitives/index_range.hpp>

namespace ebb::detail {

std::optional<int64_t> IndexRange::first_outside(Array index, std::optional<int64_t> exception) const {
  for (int64_t dim = 0; dim < index.rank(); ++dim) {
    if (index.strides[dim] == 0) index.shape[dim] = std::min<int64_t>(index.shape[dim], 1);
  }
  const Loop loop(index.shape, index.order(), {index.strides});
  std::optional<int64_t> found;
  loop.for_each_run({0, loop.count()}, [&](const Offsets& at, int64_t count) {
    for (int64_t i = 0; i < count && !found; ++i) {
      const int64_t place = at[0] + i * loop.strides(0)[0];
      const int64_t value = index.dtype == DType::i32 ? index.as<int32_t>()[place] : index.as<int64_t>()[place];
      if ((value < low || value >= high) && value != exception) found = value;
    }
  });
  return found;
}

}  // namespace ebb::detail
