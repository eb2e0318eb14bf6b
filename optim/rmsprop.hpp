#pragma once

#include <ebb/optim/optimizer.hpp>

namespace ebb::optim {

/// For RMSprop.
struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  /// Divides by the gradient's standard deviation, not its root mean square.
  bool centered = false;
};

/// For RMSprop::add_param_group(). What is left out is as the constructor was given it.
struct RMSpropGroupOptions {
  std::optional<double> lr{};
  std::optional<double> alpha{};
  std::optional<double> eps{};
  std::optional<double> weight_decay{};
  std::optional<double> momentum{};
  std::optional<bool> centered{};
};

/// As torch.optim.RMSprop.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const Tensors& parameters, const RMSpropOptions& options = {});
  void add_param_group(const Tensors& parameters, const RMSpropGroupOptions& options = {});
  /// With a whole set of options.
  void add_param_group(const Tensors& parameters, const std::same_as<RMSpropOptions> auto& options) {
    add(parameters, options);
  }
  void step() override;

 private:
  void add(const Tensors& parameters, const RMSpropOptions& options);
  std::vector<StateEntry> state_entries(size_t group, const Shape& shape) const override;

  std::vector<RMSpropOptions> options_;
};

}  // namespace ebb::optim
