#include <cmath>
#include <ebb/optim/muon.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::optim {

using namespace detail;

namespace {

/// A Newton-Schulz iteration, which takes the singular values towards 1.
Tensor orthogonalized(const Tensor& matrix, const MuonOptions& options) {
  const int64_t rows = matrix.size(0) > matrix.size(1) ? 1 : 0;  // the Gram matrix is that of the shorter side
  const auto [a, b, c] = options.ns_coefficients;
  Tensor x = matrix.to(DType::bf16).transpose(0, rows);
  x = x / maximum(norm(x), options.eps);
  for (int64_t i = 0; i < options.ns_steps; ++i) {
    const Tensor gram = matmul(x, x.transpose(0, 1));
    x = addmm(x, addmm(gram, gram, gram, {b, c}), x, {a});
  }
  return x.transpose(0, rows).to(matrix.dtype());
}

double rate_factor(const Shape& shape, MuonScaling scaling) {
  const auto rows = static_cast<double>(shape[0]);
  const auto columns = static_cast<double>(shape[1]);
  return scaling == MuonScaling::original ? std::sqrt(std::max(1.0, rows / columns))
                                          : 0.2 * std::sqrt(std::max(rows, columns));
}

}  // namespace

Muon::Muon(const Tensors& parameters, const MuonOptions& options) : Optimizer("Muon"), options_(options) {
  check_not_negative("eps", options.eps);
  check(options.ns_steps >= 0 && options.ns_steps < 100, name(), "ns_steps must be from 0 to 99, got ",
        options.ns_steps);
  add_param_group(parameters);
}

void Muon::add_param_group(const Tensors& parameters, const MuonGroupOptions& options) {
  const double weight_decay = options.weight_decay.value_or(options_.weight_decay);
  check_not_negative("weight_decay", weight_decay);
  for (const Tensor& parameter : parameters) {
    if (parameter.defined())
      check(parameter.dim() == 2, name(), "it takes only matrices, got shape ", parameter.shape(),
            "; give the others to AdamW");
  }
  add_group(parameters, options.lr.value_or(options_.lr), options.momentum.value_or(options_.momentum));
  weight_decays_.push_back(weight_decay);
}

std::vector<Optimizer::StateEntry> Muon::state_entries(size_t /*group*/, const Shape& shape) const {
  return {{"momentum_buffer", shape}};
}

void Muon::step() {
  update_each([this](const Update& u) {
    const Tensor& average = u["momentum_buffer"];
    average += (u.grad - average) * (1 - u.momentum);
    const Tensor direction = options_.nesterov ? u.grad + (average - u.grad) * u.momentum : average;
    u.values *= 1 - u.lr * weight_decays_[u.group];
    u.values -= orthogonalized(direction, options_) * (u.lr * rate_factor(u.values.shape(), options_.adjust_lr_fn));
  });
}

}  // namespace ebb::optim
