#pragma once

// Sorting is stable, and NaN is the largest value.

#include <ebb/tensor/reduction.hpp>

namespace ebb {

/// For sort() and argsort().
struct SortOptions {
  bool descending = false;
};

/// Sorts each line along `dim`. argsort() gives the positions alone.
[[nodiscard]] ValuesAndIndices sort(const Tensor& input, int64_t dim = -1, const SortOptions& options = {});
[[nodiscard]] Tensor argsort(const Tensor& input, int64_t dim = -1, const SortOptions& options = {});

/// For topk().
struct TopkOptions {
  bool largest = true;
};

/// The first `k` of a sort, from the most extreme on.
[[nodiscard]] ValuesAndIndices topk(const Tensor& input, int64_t k, int64_t dim = -1, const TopkOptions& options = {});

/// A flag would pass for the dimension.
void sort(const Tensor& input, std::same_as<bool> auto descending) = delete;
void argsort(const Tensor& input, std::same_as<bool> auto descending) = delete;
void topk(const Tensor& input, int64_t k, std::same_as<bool> auto largest) = delete;

}  // namespace ebb
