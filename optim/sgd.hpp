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

/// Stochastic gradient descent, as torch.optim.SGD.
class SGD : public Optimizer {
 public:
  explicit SGD(const Tensors& parameters, const SGDOptions& options = {});
  void add_param_group(const Tensors& parameters, const SGDOptions& options);
  void step() override;

 private:
  MomentNames moment_names(size_t group) const override;

  std::vector<SGDOptions> options_;
};

}  // namespace ebb::optim
