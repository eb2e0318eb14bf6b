#include <cmath>
#include <ebb/optim/optimizer.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/detail/backend.hpp>
#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <unordered_set>

namespace ebb::optim {

using namespace detail;

Optimizer::Optimizer(const char* name, Tensors parameters, double lr)
    : name_(name), parameters_(std::move(parameters)), states_(parameters_.size()) {
  check(!parameters_.empty(), name, "there are no parameters to optimize");
  std::unordered_set<const TensorImpl*> seen;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    check(parameters_[i].defined(), name, "parameter ", i, " is undefined");
    check_floating_point(name, parameters_[i].dtype());
    check(parameters_[i].is_leaf(), name, "parameter ", i,
          " was computed from a variable, so it never gets a gradient");
    check(seen.insert(&impl(parameters_[i])).second, name, "parameter ", i, " is listed twice");
  }
  set_lr(lr);
}

void Optimizer::zero_grad() {
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

void Optimizer::set_lr(double lr) {
  check(lr >= 0 && std::isfinite(lr), name_, "the learning rate must be finite and not negative, got ", lr);
  for (const auto& [device, tensor] : lr_tensors_) tensor.fill_(lr);
  lr_ = lr;
}

void Optimizer::run(const OptimizerStep& primitive) {
  const NoGrad no_grad;
  for (const Device device : kDevices) run_on(device, primitive);
}

void Optimizer::run_on(Device device, const OptimizerStep& primitive) {
  const size_t moments = std::visit([](const auto& rule) { return rule.moments(); }, primitive.rule);
  Tensors inputs{Tensor()};
  Tensors outputs;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& parameter = parameters_[i];
    if (parameter.device() != device || !parameter.grad().defined()) continue;
    Tensors& state = states_[i];
    if (state.empty()) state.push_back(zeros({}, {DType::i64, device}));
    while (state.size() <= moments) state.push_back(zeros_like(parameter));

    inputs.push_back(safe_from_writes(parameter.grad(), parameter));
    outputs.push_back(parameter);
    for (Tensor& tensor : state) {
      // The module may have moved since the last step.
      tensor = tensor.to(device).to(is_floating_point(tensor.dtype()) ? parameter.dtype() : tensor.dtype());
      outputs.push_back(tensor);
    }
  }
  if (outputs.empty()) return;
  if (!lr_tensors_.contains(device)) lr_tensors_.emplace(device, full({}, lr_, {DType::f64, device}));
  inputs[0] = lr_tensors_.at(device);
  dispatch(primitive, inputs, outputs, Write::in_place);
}

}  // namespace ebb::optim
