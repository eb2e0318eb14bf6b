#pragma once

#include <ebb/optim/optimizer.hpp>

namespace ebb::optim {

/// For SGD.
struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// For SGD::add_param_group(). What is left out is as the constructor was given it.
struct SGDGroupOptions {
  std::optional<double> lr{};
  std::optional<double> momentum{};
  std::optional<double> dampening{};
  std::optional<double> weight_decay{};
  std::optional<bool> nesterov{};
};

/// Stochastic gradient descent, as torch.optim.SGD.
class SGD : public Optimizer {
 public:
  explicit SGD(const Tensors& parameters, const SGDOptions& options = {});
  void add_param_group(const Tensors& parameters, const SGDGroupOptions& options = {});
  /// With a whole set of options.
  void add_param_group(const Tensors& parameters, const std::same_as<SGDOptions> auto& options) {
    add(parameters, options);
  }
  void step() override;

 private:
  void add(const Tensors& parameters, const SGDOptions& options);
  std::vector<StateEntry> state_entries(size_t group, const Shape& shape) const override;

  std::vector<SGDOptions> options_;
};

}  // namespace ebb::optim
