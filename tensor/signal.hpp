#pragma once

// Differences and sliding sums of sequences.

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// Each element less the one before it along `dim`, `n` times over. For bool, whether the two differ.
[[nodiscard]] Tensor diff(const Tensor& input, int64_t n = 1, int64_t dim = -1);

/// Which positions to give: wherever two vectors overlap, as many as the longer has, or where the shorter lies within
/// it.
enum class Overlap : uint8_t { full, same, valid };

/// For convolve().
struct ConvolveOptions {
  Overlap mode = Overlap::full;
};

/// The convolution of two vectors, as in NumPy. Their dtypes promote. It takes the product of their lengths in time.
[[nodiscard]] Tensor convolve(const Tensor& a, const Tensor& v, const ConvolveOptions& options = {});

/// For correlate().
struct CorrelateOptions {
  Overlap mode = Overlap::valid;
};

/// The sums of a[n + k] conj(v[n]) for each k, as in NumPy.
[[nodiscard]] Tensor correlate(const Tensor& a, const Tensor& v, const CorrelateOptions& options = {});

}  // namespace ebb
