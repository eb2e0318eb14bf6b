#pragma once

#include <ebb/optim/optimizer.hpp>

namespace ebb::optim {

/// How Muon scales the rate for a matrix of m rows and n columns: by the root of max(1, m / n), or by 0.2 times that of
/// max(m, n), which lets it share AdamW's rate.
enum class MuonScaling : uint8_t { original, match_rms_adamw };

/// For Muon.
struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::array<double, 3> ns_coefficients{3.4445, -4.775, 2.0315};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  MuonScaling adjust_lr_fn = MuonScaling::original;
};

/// For Muon::add_param_group(). The other options, and what is left out, are as the constructor was given them.
struct MuonGroupOptions {
  std::optional<double> lr{};
  std::optional<double> weight_decay{};
  std::optional<double> momentum{};
};

/// As torch.optim.Muon: momentum whose update is made nearly orthogonal, in bf16. It takes only matrices, so give the
/// biases, norms and embeddings to another optimizer.
class Muon : public Optimizer {
 public:
  explicit Muon(const Tensors& parameters, const MuonOptions& options = {});
  void add_param_group(const Tensors& parameters, const MuonGroupOptions& options = {});
  void step() override;

 private:
  std::vector<StateEntry> state_entries(size_t group, const Shape& shape) const override;

  MuonOptions options_;
  std::vector<double> weight_decays_;
};

}  // namespace ebb::optim
