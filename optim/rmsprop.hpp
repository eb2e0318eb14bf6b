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

/// As torch.optim.RMSprop.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const Tensors& parameters, const RMSpropOptions& options = {});
  void add_param_group(const Tensors& parameters, const RMSpropOptions& options);
  void step() override;

 private:
  MomentNames moment_names(size_t group) const override;

  std::vector<RMSpropOptions> options_;
};

}  // namespace ebb::optim
