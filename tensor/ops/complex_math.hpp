#pragma once

// Complex arithmetic, composed from real operations.

#include <ebb/tensor/core/dispatch.hpp>

namespace ebb::detail {

/// Complex numbers as two real tensors, which broadcast.
struct Parts {
  Tensor re, im;
};

/// Views into a complex tensor.
Parts parts_of(const Tensor& tensor);
/// The same elements outside any graph, with the two parts of complex ones along a further dimension.
Tensor as_pairs(const Tensor& tensor);
/// Outside any graph.
void store(const Parts& values, const Tensor& destination);

Parts operator+(const Parts& z, const Parts& w);
Parts operator-(const Parts& z, const Parts& w);
Parts operator*(const Parts& z, const Parts& w);
Parts operator/(const Parts& z, const Parts& w);
Parts choose(const Tensor& condition, const Parts& z, const Parts& w);

Tensor magnitude(const Parts& z);
Parts exponential(const Parts& z);
/// These take the principal branch.
Parts logarithm(const Parts& z);
Parts square_root(const Parts& z);
Parts power(const Parts& z, const Parts& exponent);
/// By multiplication, which keeps i² at exactly -1.
Parts power(const Parts& z, int64_t exponent);

}  // namespace ebb::detail
