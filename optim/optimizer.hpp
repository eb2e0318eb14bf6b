#pragma once

#include <ebb/tensor/tensor.hpp>
#include <map>

namespace ebb {

namespace detail {
struct OptimizerStep;
}

namespace optim {

/// The base of the optimizers. It holds handles to the parameters, so it follows a module's to() and load_state_dict().
class Optimizer {
 public:
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;
  virtual ~Optimizer() = default;

  /// Updates, in place, each parameter that has a gradient.
  virtual void step() = 0;
  /// Clears the gradients: they are undefined until the next backward().
  void zero_grad();

  double lr() const { return lr_; }
  void set_lr(double lr);
  const Tensors& parameters() const { return parameters_; }

 protected:
  /// `name` is for error messages. The parameters must be distinct leaves.
  Optimizer(const char* name, Tensors parameters, double lr);

  /// One fused pass over each parameter, its gradient and its state.
  void run(const detail::OptimizerStep& primitive);

 private:
  void run_on(Device device, const detail::OptimizerStep& primitive);

  const char* name_;
  Tensors parameters_;
  std::vector<Tensors> states_;  // for each parameter: its step count, then its moments
  double lr_ = 0;
  std::map<Device, Tensor> lr_tensors_;
};

}  // namespace optim
}  // namespace ebb
