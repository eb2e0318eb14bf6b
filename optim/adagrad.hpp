#pragma once

#include <ebb/optim/optimizer.hpp>

namespace ebb::optim {

/// For Adagrad.
struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

/// For Adagrad::add_param_group(). What is left out is as the constructor was given it.
struct AdagradGroupOptions {
  std::optional<double> lr{};
  std::optional<double> lr_decay{};
  std::optional<double> weight_decay{};
  std::optional<double> initial_accumulator_value{};
  std::optional<double> eps{};
};

/// As torch.optim.Adagrad.
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const Tensors& parameters, const AdagradOptions& options = {});
  void add_param_group(const Tensors& parameters, const AdagradGroupOptions& options = {});
  /// With a whole set of options.
  void add_param_group(const Tensors& parameters, const std::same_as<AdagradOptions> auto& options) {
    add(parameters, options);
  }
  void step() override;

 private:
  void add(const Tensors& parameters, const AdagradOptions& options);
  std::vector<StateEntry> state_entries(size_t group, const Shape& shape) const override;

  std::vector<AdagradOptions> options_;
};

}  // namespace ebb::optim
