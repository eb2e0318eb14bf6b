#include <ebb/optim/adam.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::optim {

using namespace detail;

namespace {

void check_beta(std::string_view name, double beta) {
  check(beta >= 0 && beta < 1, name, "the betas must be in [0, 1), got ", beta);
}

}  // namespace

Adam::Adam(const Tensors& parameters, const AdamOptions& options) : Adam("Adam", false) {
  add_param_group(parameters, options);
}

void Adam::add_param_group(const Tensors& parameters, const AdamGroupOptions& options) {
  const AdamOptions first = options_.front();
  add(parameters, {options.lr.value_or(first.lr), options.betas.value_or(first.betas), options.eps.value_or(first.eps),
                   options.weight_decay.value_or(first.weight_decay), options.amsgrad.value_or(first.amsgrad)});
}

void Adam::add(const Tensors& parameters, const AdamOptions& options) {
  check_beta(name(), options.betas[1]);
  check_not_negative("eps", options.eps);
  check_not_negative("weight_decay", options.weight_decay);
  add_group(parameters, options.lr, options.betas[0]);
  options_.push_back(options);
}

std::vector<Optimizer::StateEntry> Adam::state_entries(size_t group, const Shape& shape) const {
  return {{"exp_avg", shape}, {"exp_avg_sq", shape}, {"max_exp_avg_sq", shape, !options_[group].amsgrad}};
}

void Adam::step() {
  for (size_t group = 0; group < group_count(); ++group) {
    const AdamOptions& options = options_[group];
    run(group, {AdamRule{options.betas[1], options.eps, options.weight_decay, decouples_decay_, options.amsgrad}});
  }
}

void Adam::check_momentum(double momentum) const { check_beta(name(), momentum); }

AdamW::AdamW(const Tensors& parameters, const AdamWOptions& options) : Adam("AdamW", true) {
  add_param_group(parameters, options);
}

}  // namespace ebb::optim
