#pragma once

#include <array>
#include <ebb/optim/optimizer.hpp>

namespace ebb::optim {

/// For Adam.
struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  /// Added to the gradient, as an L2 penalty.
  double weight_decay = 0;
  bool amsgrad = false;
};

/// For Adam::add_param_group(). What is left out is as the constructor was given it.
struct AdamGroupOptions {
  /// An optional pair that can be written `{0.9, 0.99}`.
  struct Betas : std::optional<std::array<double, 2>> {
    Betas() = default;
    Betas(const std::array<double, 2>& both) : optional(both) {}
    Betas(double first, double second) : optional({first, second}) {}
  };

  std::optional<double> lr{};
  Betas betas{};
  std::optional<double> eps{};
  std::optional<double> weight_decay{};
  std::optional<bool> amsgrad{};
};

/// Adam, as torch.optim.Adam. Each parameter counts its own steps.
class Adam : public Optimizer {
 public:
  explicit Adam(const Tensors& parameters, const AdamOptions& options = {});
  void add_param_group(const Tensors& parameters, const AdamGroupOptions& options = {});
  /// With a whole set of options.
  void add_param_group(const Tensors& parameters, const std::same_as<AdamOptions> auto& options) {
    add(parameters, options);
  }
  void step() override;

 private:
  friend class AdamW;
  Adam(const char* name, bool decouples_decay) : Optimizer(name), decouples_decay_(decouples_decay) {}

  void check_momentum(double momentum) const override;
  void add(const Tensors& parameters, const AdamOptions& options);
  std::vector<StateEntry> state_entries(size_t group, const Shape& shape) const override;

  bool decouples_decay_;
  std::vector<AdamOptions> options_;
};

/// For AdamW.
struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  /// Each step shrinks the parameter by lr times this.
  double weight_decay = 1e-2;
  bool amsgrad = false;
};

/// Adam with decoupled weight decay, as torch.optim.AdamW.
class AdamW : public Adam {
 public:
  explicit AdamW(const Tensors& parameters, const AdamWOptions& options = {});
  using Adam::add_param_group;
  void add_param_group(const Tensors& parameters, const std::same_as<AdamWOptions> auto& options) {
    add(parameters, {options.lr, options.betas, options.eps, options.weight_decay, options.amsgrad});
  }
};

}  // namespace ebb::optim
