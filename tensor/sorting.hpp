#pragma once

// Sorting is stable, and NaN is the largest value.

#include <ebb/tensor/reduction.hpp>

namespace ebb {

struct SortOptions {
  bool descending = false;
};

ValuesAndIndices sort(const Tensor& input, int64_t dim = -1, const SortOptions& options = {});
Tensor argsort(const Tensor& input, int64_t dim = -1, const SortOptions& options = {});

struct TopkOptions {
  bool largest = true;
};

/// The first `k` of a sort, from the most extreme on.
ValuesAndIndices topk(const Tensor& input, int64_t k, int64_t dim = -1, const TopkOptions& options = {});

}  // namespace ebb
