#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::nn {

/// How the losses of the elements or samples are combined.
enum class Reduction : uint8_t { none, mean, sum };

struct CrossEntropyOptions {
  /// Samples with this label have no loss and no gradient, and do not count towards the mean.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

/// -log_softmax(input)[target]. The logits are [classes], [n, classes] or [n, classes, ...]; the target has their
/// shape without the classes, and holds integer labels.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options = {});

struct MseLossOptions {
  Reduction reduction = Reduction::mean;
};

/// (input - target)². The shapes must be equal: broadcasting here is nearly always a mistake.
Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options = {});

}  // namespace ebb::nn
