#include <ebb/optim/rmsprop.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::optim {

using namespace detail;

RMSprop::RMSprop(const Tensors& parameters, const RMSpropOptions& options) : Optimizer("RMSprop") {
  add_param_group(parameters, options);
}

void RMSprop::add_param_group(const Tensors& parameters, const RMSpropGroupOptions& options) {
  const RMSpropOptions first = options_.front();
  add(parameters, {options.lr.value_or(first.lr), options.alpha.value_or(first.alpha), options.eps.value_or(first.eps),
                   options.weight_decay.value_or(first.weight_decay), options.momentum.value_or(first.momentum),
                   options.centered.value_or(first.centered)});
}

void RMSprop::add(const Tensors& parameters, const RMSpropOptions& options) {
  check_not_negative("alpha", options.alpha);
  check_not_negative("eps", options.eps);
  check_not_negative("weight_decay", options.weight_decay);
  add_group(parameters, options.lr, options.momentum);
  options_.push_back(options);
}

std::vector<Optimizer::StateEntry> RMSprop::state_entries(size_t group, const Shape& shape) const {
  const bool is_optional = !options_[group].centered;
  return {{"square_avg", shape}, {"momentum_buffer", shape, is_optional}, {"grad_avg", shape, is_optional}};
}

void RMSprop::step() {
  for (size_t group = 0; group < group_count(); ++group) {
    const RMSpropOptions& options = options_[group];
    run(group, {RmspropRule{options.alpha, options.eps, options.weight_decay, uses_momentum(group), options.centered}});
  }
}

}  // namespace ebb::optim
