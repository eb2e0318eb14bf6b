#pragma once

// Pooling and resizing along one axis at a time.

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb::detail {

/// Calls `f` on [outer, n, inner], with `dim` in the middle. Its result [outer, m, inner] keeps the layout of `images`.
Tensor along_axis(const Tensor& images, int64_t dim, const std::function<Tensor(const Tensor&)>& f);

/// For each output along an axis, the inputs that it is a sum of.
struct Taps {
  void end_output() { bounds.push_back(std::ssize(positions)); }

  std::vector<int64_t> bounds{0};
  std::vector<int64_t> positions;
  std::vector<double> weights;  // none if all are 1
};

/// Of f32 or f64 images.
Tensor sum_taps(std::string_view op, const Tensor& images, int64_t dim, const Taps& taps);

/// What one output takes from its line: `count` neighbours from `first` on. Their average is the sum over `divisor`.
struct Stretch {
  int64_t first, count, divisor;
};

using Stretches = std::function<Stretch(int64_t axis, int64_t output)>;

/// Each gives [batch, channels, sizes...]. Of tied maxima, the first in row-major order wins.
Tensor average_stretches(std::string_view op, const Tensor& images, const Shape& sizes, const Stretches& stretch_of);
Tensor max_of_stretches(std::string_view op, const Tensor& images, const Shape& sizes, const Stretches& stretch_of);

}  // namespace ebb::detail
