#include <ebb/optim/adagrad.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::optim {

using namespace detail;

Adagrad::Adagrad(const Tensors& parameters, const AdagradOptions& options) : Optimizer("Adagrad") {
  add_param_group(parameters, options);
}

void Adagrad::add_param_group(const Tensors& parameters, const AdagradGroupOptions& options) {
  const AdagradOptions first = options_.front();
  add(parameters,
      {options.lr.value_or(first.lr), options.lr_decay.value_or(first.lr_decay),
       options.weight_decay.value_or(first.weight_decay),
       options.initial_accumulator_value.value_or(first.initial_accumulator_value), options.eps.value_or(first.eps)});
}

void Adagrad::add(const Tensors& parameters, const AdagradOptions& options) {
  check_not_negative("lr_decay", options.lr_decay);
  check_not_negative("weight_decay", options.weight_decay);
  check_not_negative("initial_accumulator_value", options.initial_accumulator_value);
  check_not_negative("eps", options.eps);
  add_group(parameters, options.lr);
  options_.push_back(options);
}

std::vector<Optimizer::StateEntry> Adagrad::state_entries(size_t /*group*/, const Shape& shape) const {
  return {{"sum", shape}};
}

void Adagrad::step() {
  for (size_t group = 0; group < group_count(); ++group) {
    const AdagradOptions& options = options_[group];
    run(group, {AdagradRule{options.lr_decay, options.weight_decay, options.initial_accumulator_value, options.eps}});
  }
}

}  // namespace ebb::optim
