#include <cmath>
#include <ebb/optim/optimizer.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <unordered_set>

namespace ebb::optim {

using namespace detail;

void Optimizer::add_group(const Tensors& parameters, double lr, std::optional<double> momentum) {
  check(!parameters.empty(), name_, "there are no parameters to optimize");
  check_not_negative("the learning rate", lr);
  if (momentum) check_momentum(*momentum);
  std::unordered_set<const TensorImpl*> seen;
  for (const Tensor& earlier : parameters_) seen.insert(&impl(earlier));
  for (size_t i = 0; i < parameters.size(); ++i) {
    check(parameters[i].defined(), name_, "parameter ", i, " is undefined");
    check_floating_point(name_, parameters[i].dtype());
    check(parameters[i].is_leaf(), name_, "parameter ", i,
          " was computed from a variable, so it never gets a gradient");
    check(seen.insert(&impl(parameters[i])).second, name_, "parameter ", i,
          " is listed twice, or is in an earlier group; its shape is ", parameters[i].shape());
  }
  groups_.push_back({parameters_.size(), parameters_.size() + parameters.size(), Watched(lr),
                     momentum ? std::optional(Watched(*momentum)) : std::nullopt});
  revision_.increment();
  parameters_.insert(parameters_.end(), parameters.begin(), parameters.end());
  states_.resize(parameters_.size());
  masters_.resize(parameters_.size());
  for (const Tensor& parameter : parameters) impl(parameter).optimizer = lifetime_;
}

void Optimizer::check_not_negative(const char* option, double value) const {
  check(value >= 0 && std::isfinite(value), name_, option, " must be finite and not negative, got ", value);
}

void Optimizer::check_group(size_t group) const {
  check(group < groups_.size(), name_, "there is no parameter group ", group, "; the last is ", groups_.size() - 1);
}

void Optimizer::zero_grad() {
  revision_.note_read();
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

double Optimizer::lr(size_t group) const {
  check_group(group);
  return groups_[group].lr.get();
}

void Optimizer::set_lr(double lr) {
  for (size_t group = 0; group < groups_.size(); ++group) set_lr(group, lr);
}

void Optimizer::set_lr(size_t group, double lr) {
  check_group(group);
  check_not_negative("the learning rate", lr);
  refuse_while_recording("set_lr");
  for (const auto& [device, hyperparameters] : groups_[group].hyperparameters) hyperparameters[0] = lr;
  groups_[group].lr.set(lr);
}

std::optional<double> Optimizer::momentum(size_t group) const {
  check_group(group);
  const std::optional<Watched>& momentum = groups_[group].momentum;
  return momentum ? std::optional(momentum->get()) : std::nullopt;
}

bool Optimizer::uses_momentum(size_t group) const {
  revision_.note_read();
  const ObserverScope unobserved(nullptr);
  return momentum(group).value_or(0) != 0;
}

void Optimizer::set_momentum(size_t group, double momentum) {
  check(this->momentum(group).has_value(), name_, "this optimizer has no momentum");
  check_momentum(momentum);
  refuse_while_recording("set_momentum");
  if ((momentum != 0) != uses_momentum(group)) revision_.increment();
  for (const auto& [device, hyperparameters] : groups_[group].hyperparameters) hyperparameters[1] = momentum;
  groups_[group].momentum->set(momentum);
}

void Optimizer::run(size_t group, const OptimizerStep& primitive) {
  const NoGrad no_grad;
  revision_.note_read();
  for (const Device device : kDevices) {
    for (const bool takes_halves : {false, true}) run_on(device, takes_halves, groups_[group], primitive);
  }
}

/// It starts as zeros, since a master that does not round to its parameter gives way to that.
const Tensor& Optimizer::master_of(size_t parameter) {
  const ObserverScope unobserved(nullptr);
  const Tensors& state = states_[parameter];
  Tensor& master = masters_[parameter];
  const Tensor& model = state.size() > 1 ? state[1] : parameters_[parameter];
  if (!master.defined()) master = zeros_like(model, {DType::f32});
  return master = in_order(master.to(parameters_[parameter].device()), array(model).order());
}

Tensor Optimizer::precise_values(size_t parameter) {
  const Tensor& values = parameters_[parameter];
  if (!is_half(values.dtype())) return values;
  const Tensor& master = master_of(parameter);
  return master.copy_(where(master.to(values.dtype()) == values, master, values));
}

void Optimizer::round_to_parameter(size_t parameter) const {
  if (is_half(parameters_[parameter].dtype())) parameters_[parameter].copy_(masters_[parameter]);
}

void Optimizer::run_on(Device device, bool takes_halves, Group& group, const OptimizerStep& primitive) {
  const size_t moments = std::visit([](const auto& rule) { return rule.moments(); }, primitive.rule);
  Tensors inputs;
  Tensors outputs;
  for (size_t i = group.begin; i < group.end; ++i) {
    const Tensor& parameter = parameters_[i];
    if (parameter.device() != device || is_half(parameter.dtype()) != takes_halves || !parameter.grad().defined())
      continue;
    if (inputs.empty()) inputs.emplace_back();  // for the hyperparameters
    inputs.push_back(safe_from_writes(parameter.grad(), parameter));
    outputs.push_back(parameter);
    const ObserverScope unobserved(nullptr);  // the state is made once, and not on every replay
    const DType dtype = widened(parameter.dtype());
    Tensors& state = states_[i];
    if (state.empty()) state.push_back(zeros({}, {DType::i64, device}));
    while (state.size() <= moments) state.push_back(zeros_like(state.size() > 1 ? state[1] : parameter, {dtype}));
    for (Tensor& tensor : std::span(state).first(1 + moments)) {
      // The module may have moved since the last step.
      tensor = tensor.to(device).to(is_floating_point(tensor.dtype()) ? dtype : tensor.dtype());
      outputs.push_back(tensor);
    }
    if (takes_halves) outputs.push_back(master_of(i));
  }
  if (outputs.empty()) return;
  if (!group.hyperparameters.contains(device)) {
    const ObserverScope unobserved(nullptr);
    group.hyperparameters.emplace(device,
                                  tensor({group.lr.get(), group.momentum ? group.momentum->get() : 0}).to(device));
  }
  inputs[0] = group.hyperparameters.at(device);
  dispatch(primitive, inputs, outputs, Write::in_place);
}

}  // namespace ebb::optim
