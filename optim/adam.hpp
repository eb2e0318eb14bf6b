#pragma once

#include <array>
#include <ebb/optim/optimizer.hpp>

namespace ebb::optim {

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  /// Added to the gradient, as an L2 penalty.
  double weight_decay = 0;
};

/// Adam, as torch.optim.Adam. Each parameter counts its own steps.
class Adam : public Optimizer {
 public:
  explicit Adam(Tensors parameters, const AdamOptions& options = {});
  void step() override;

 private:
  AdamOptions options_;
};

}  // namespace ebb::optim
