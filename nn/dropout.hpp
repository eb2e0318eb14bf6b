#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For the functions below.
struct DropoutFuncOptions {
  double p = 0.5;
  bool training = true;
};

/// In training, zeroes each element with probability p and scales the others by 1 / (1 - p).
[[nodiscard]] Tensor dropout(const Tensor& input, const DropoutFuncOptions& options = {});
/// The same for whole channels of [batch, channels, ...], with one, two or three further dimensions. In dropout1d()
/// and dropout3d(), the batch dimension may be missing.
[[nodiscard]] Tensor dropout1d(const Tensor& input, const DropoutFuncOptions& options = {});
[[nodiscard]] Tensor dropout2d(const Tensor& input, const DropoutFuncOptions& options = {});
[[nodiscard]] Tensor dropout3d(const Tensor& input, const DropoutFuncOptions& options = {});

/// dropout() as a layer, which acts only in training mode.
class Dropout : public HookedModule {
 public:
  explicit Dropout(double p = 0.5) : Dropout(dropout, p) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const {
    return hooked(function_, x, DropoutFuncOptions{p_, is_training()});
  }

 protected:
  using Function = Tensor (*)(const Tensor&, const DropoutFuncOptions&);
  Dropout(Function function, double p);

 private:
  Function function_;
  double p_;
};

/// dropout1d() as a layer.
struct Dropout1d : Dropout {
  explicit Dropout1d(double p = 0.5) : Dropout(dropout1d, p) {}
};

/// dropout2d() as a layer.
struct Dropout2d : Dropout {
  explicit Dropout2d(double p = 0.5) : Dropout(dropout2d, p) {}
};

/// dropout3d() as a layer.
struct Dropout3d : Dropout {
  explicit Dropout3d(double p = 0.5) : Dropout(dropout3d, p) {}
};

}  // namespace ebb::nn
