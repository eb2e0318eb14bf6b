#pragma once

// Checking a matrix of samples, and going through it in blocks, so that temporaries stay small.

#include <algorithm>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// f32 or f64, whichever holds the values, outside any graph.
Tensor as_reals(std::string_view op, const Tensor& values);

enum class Gaps : uint8_t { refused, allowed, unchecked };

/// as_reals() of a finite CPU matrix with one or more columns, or exactly `features`. A gap is a NaN.
Tensor checked_samples(std::string_view op, const Tensor& x, std::optional<int64_t> features = {},
                       Gaps gaps = Gaps::refused);

inline void check_sample_count(std::string_view op, const Tensor& x, int64_t least) {
  check(x.size(0) >= least, op, "needs ", least, " or more samples, got shape ", x.shape());
}

/// Calls `visit(begin, end)` for blocks of rows, for each of which there are `width` temporary elements.
template <class Visit>
void for_each_block(int64_t rows, int64_t width, const Visit& visit) {
  constexpr int64_t kBlockElements = int64_t{1} << 19;
  const int64_t step = std::max<int64_t>(kBlockElements / std::max<int64_t>(width, 1), 1);
  for (int64_t begin = 0; begin < rows; begin += step) visit(begin, std::min(begin + step, rows));
}

/// Of the columns. They show a NaN or an infinity, so one pass over unchecked samples serves for both.
Tensor checked_means(std::string_view op, const Tensor& x);

/// Throws if `total`, the sum of the squared deviations of `x`, shows that they have left the range of their dtype.
void check_squares(std::string_view op, double total, const Tensor& x);

/// (x - centre)ᵀ (x - centre), in f64.
Tensor scatter_matrix(const Tensor& x, const Tensor& centre);
/// The sum of (x - centre)² along each row.
Tensor squared_lengths(const Tensor& x, const Tensor& centre = {});
/// (x - centre) matrix
Tensor centred_product(const Tensor& x, const Tensor& centre, const Tensor& matrix);

}  // namespace ebb::detail
