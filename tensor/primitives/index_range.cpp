#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/primitives/index_range.hpp>

namespace ebb::detail {

std::optional<int64_t> IndexRange::first_outside(Array index, std::optional<int64_t> exception) const {
  for (int64_t dim = 0; dim < index.rank(); ++dim) {
    if (index.strides[dim] == 0) index.shape[dim] = std::min<int64_t>(index.shape[dim], 1);
  }
  const Loop loop(index.shape, index.order(), {index.strides});
  std::optional<int64_t> found;
  const auto search = [&, stride = loop.strides(0)[0], least = low, end = high](const auto* values, int64_t count) {
    int64_t signs = 0;  // a first look, which vectorizes
    for (int64_t i = 0; i < count; ++i) signs |= (values[i * stride] - least) | (end - 1 - values[i * stride]);
    if (signs >= 0) return std::optional<int64_t>();
    for (const auto* value = values; count > 0; --count, value += stride) {
      if ((*value < least || *value >= end) && *value != exception) return std::optional<int64_t>(*value);
    }
    return std::optional<int64_t>();
  };
  loop.for_each_run({0, loop.count()}, [&](const Offsets& at, int64_t count) {
    if (found) return;
    found = index.dtype == DType::i32 ? search(index.as<int32_t>() + at[0], count)
                                      : search(index.as<int64_t>() + at[0], count);
  });
  return found;
}

}  // namespace ebb::detail
