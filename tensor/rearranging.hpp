#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb {

// These give views.

/// Pieces of `split_size` along `dim`, of which the last may be shorter.
[[nodiscard]] Tensors split(const Tensor& input, int64_t split_size, int64_t dim = 0);
/// Pieces of the given sizes, which must add up.
[[nodiscard]] Tensors split(const Tensor& input, const std::vector<int64_t>& sizes, int64_t dim = 0);
[[nodiscard]] inline Tensors split(const Tensor& input, std::initializer_list<int64_t> sizes, int64_t dim = 0) {
  return split(input, std::vector(sizes), dim);
}
/// At most `chunks` pieces of one size, of which the last may be shorter.
[[nodiscard]] Tensors chunk(const Tensor& input, int64_t chunks, int64_t dim = 0);
/// Each position of `dim`, without that dimension.
[[nodiscard]] Tensors unbind(const Tensor& input, int64_t dim = 0);
/// The diagonal of two dimensions, as a new last one. A positive `offset` goes along `dim2`.
[[nodiscard]] Tensor diagonal(const Tensor& input, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);

// These copy.

/// Reverses the order along `dims`.
[[nodiscard]] Tensor flip(const Tensor& input, const Dims& dims);
/// Shifts towards the end, and wraps around. Without `dims`, it shifts the flattened tensor.
[[nodiscard]] Tensor roll(const Tensor& input, const Dims& shifts, const Dims& dims = {});
/// Tiles each dimension. Extra counts in front add dimensions.
[[nodiscard]] Tensor repeat(const Tensor& input, const Dims& repeats);

/// For repeat_interleave().
struct RepeatInterleaveOptions {
  /// The sum of a tensor of repeats. With it, they need not be read.
  std::optional<int64_t> output_size{};
};

/// Repeats each position of `dim`, or without one each element, where it is. The counts may be a vector of i32 or i64.
[[nodiscard]] Tensor repeat_interleave(const Tensor& input, int64_t repeats, std::optional<int64_t> dim = {});
[[nodiscard]] Tensor repeat_interleave(const Tensor& input, const Tensor& repeats, std::optional<int64_t> dim = {},
                                       const RepeatInterleaveOptions& options = {});

}  // namespace ebb
