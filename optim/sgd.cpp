#include <ebb/optim/sgd.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::optim {

using namespace detail;

SGD::SGD(const Tensors& parameters, const SGDOptions& options) : Optimizer("SGD") {
  add_param_group(parameters, options);
}

void SGD::add_param_group(const Tensors& parameters, const SGDGroupOptions& options) {
  const SGDOptions first = options_.front();
  add(parameters, {options.lr.value_or(first.lr), options.momentum.value_or(first.momentum),
                   options.dampening.value_or(first.dampening), options.weight_decay.value_or(first.weight_decay),
                   options.nesterov.value_or(first.nesterov)});
}

void SGD::add(const Tensors& parameters, const SGDOptions& options) {
  check_not_negative("weight_decay", options.weight_decay);
  check(!options.nesterov || (options.momentum > 0 && options.dampening == 0), "SGD",
        "nesterov needs momentum and no dampening");
  add_group(parameters, options.lr, options.momentum);
  options_.push_back(options);
}

std::vector<Optimizer::StateEntry> SGD::state_entries(size_t /*group*/, const Shape& shape) const {
  return {{"momentum_buffer", shape, true}};
}

void SGD::step() {
  for (size_t group = 0; group < group_count(); ++group) {
    const SGDOptions& options = options_[group];
    run(group, {SgdRule{options.dampening, options.weight_decay, uses_momentum(group), options.nesterov}});
  }
}

}  // namespace ebb::optim
