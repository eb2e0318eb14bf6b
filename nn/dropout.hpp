#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For dropout().
struct DropoutFuncOptions {
  double p = 0.5;
  bool training = true;
};

/// In training, zeroes each element with probability p and scales the others by 1 / (1 - p).
[[nodiscard]] Tensor dropout(const Tensor& input, const DropoutFuncOptions& options = {});

/// dropout() as a layer, which acts only in training mode.
class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5);
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return dropout(x, {p_, is_training()}); }

 private:
  double p_;
};

}  // namespace ebb::nn
