#pragma once

#include <algorithm>
#include <ebb/tensor/core/range.hpp>

namespace ebb::detail::cpu {

/// Some planes of one batch item of a GatherSum. The operand that a pass leaves out is its result.
template <class T>
struct GatherSumPlanes {
  Range entries_of(int64_t output) const {
    return {std::max<int64_t>(bounds[output], 0), std::min(bounds[output + 1], entries)};
  }
  bool is_inside(int64_t position) const { return static_cast<uint64_t>(position) < static_cast<uint64_t>(inputs); }
  T weight(int64_t entry) const { return weights != nullptr ? weights[entry] : T{1}; }

  const int64_t *bounds, *positions;
  T* source;  // [planes, inputs, inner]
  T* weights;
  T* sums;  // [planes, outputs, inner]
  int64_t planes, inputs, outputs, inner, entries;
};

template <class T>
struct GatherSumKernels {
  void (*forward)(GatherSumPlanes<T> planes, Range outputs);
  /// Adds to the source, within some columns of `inner`.
  void (*source_grad)(GatherSumPlanes<T> planes, Range columns);
  void (*weights_grad)(GatherSumPlanes<T> planes, Range outputs);
};

template <class T>
const GatherSumKernels<T>& gather_sum_kernels();

}  // namespace ebb::detail::cpu
