#pragma once

#include <ebb/tensor/primitives/weight_dropout.hpp>

namespace ebb::detail::cpu {

/// The first two take a row with room for `width` values, a multiple of the lanes, of which `length` count.
template <class T>
struct AttentionKernels {
  /// A softmax in place, with zeros past `length`, and everywhere if all scores are -inf.
  void (*weigh)(T* scores, int64_t length, int64_t width);
  /// Turns the gradient of the weights into that of the scores, in place.
  void (*unweigh)(const T* weights, T* gradient, int64_t length, int64_t width);
  /// Multiplies the weights of one query, or their gradients, by what dropout leaves of them.
  void (*drop)(T* row, int64_t length, WeightDropout dropout, int64_t seed);
};

template <class T>
const AttentionKernels<T>& attention_kernels();

}  // namespace ebb::detail::cpu
