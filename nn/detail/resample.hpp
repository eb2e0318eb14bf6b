#pragma once

// Pooling along one axis at a time, for windows that are not all alike.

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb::detail {

/// What one output takes from its line: `count` neighbours from `first` on, each times `weight`.
struct Stretch {
  int64_t first, count;
  double weight = 1;
};

using Stretches = std::function<Stretch(int64_t output)>;

/// The weighted sum, or the first maximum, of each stretch along `dim`.
Tensor sum_stretches(const Tensor& input, int64_t dim, int64_t outputs, const Stretches& stretch_of);
Tensor max_of_stretches(const Tensor& input, int64_t dim, int64_t outputs, const Stretches& stretch_of);

}  // namespace ebb::detail
