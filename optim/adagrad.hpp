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

/// As torch.optim.Adagrad.
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const Tensors& parameters, const AdagradOptions& options = {});
  void add_param_group(const Tensors& parameters, const AdagradOptions& options);
  void step() override;

 private:
  MomentNames moment_names(size_t group) const override;

  std::vector<AdagradOptions> options_;
};

}  // namespace ebb::optim
