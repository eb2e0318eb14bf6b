#include <algorithm>
#include <cmath>
#include <ebb/optim/optimizer.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/small_objects.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <unordered_set>

namespace ebb::optim {

using namespace detail;

namespace {

/// Where an OptimizerStep takes its hyperparameters and step counts.
Device home_of_numbers(Device device) { return backend(device).has_graphs() ? device : Device::cpu; }

}  // namespace

Optimizer::Optimizer(std::string name) : name_(std::move(name)) {
  check(std::ssize(name_) <= StateCheck::kLongestKind, "Optimizer", "the name \"", name_, "\" has more than ",
        StateCheck::kLongestKind, " bytes");
}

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
  groups_.push_back({parameters_.size(), parameters_.size() + parameters.size(), lr, momentum});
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
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

double Optimizer::lr(size_t group) const {
  check_group(group);
  return groups_[group].lr;
}

void Optimizer::set_lr(double lr) {
  for (size_t group = 0; group < groups_.size(); ++group) set_lr(group, lr);
}

void Optimizer::set_lr(size_t group, double lr) {
  check_group(group);
  check_not_negative("the learning rate", lr);
  refuse_while_frozen("set_lr");
  for (const auto& [device, hyperparameters] : groups_[group].hyperparameters) hyperparameters[0] = lr;
  groups_[group].lr = lr;
}

std::optional<double> Optimizer::momentum(size_t group) const {
  check_group(group);
  return groups_[group].momentum;
}

void Optimizer::set_momentum(size_t group, double momentum) {
  check(this->momentum(group).has_value(), name_, "this optimizer has no momentum");
  check_momentum(momentum);
  refuse_while_frozen("set_momentum");
  for (const auto& [device, hyperparameters] : groups_[group].hyperparameters) hyperparameters[1] = momentum;
  groups_[group].momentum = momentum;
}

void Optimizer::run(size_t group, const OptimizerStep& primitive) {
  const NoGrad no_grad;
  SmallVector<std::pair<Device, bool>> kinds;  // each device, with or without halves
  for (size_t i = groups_[group].begin; i < groups_[group].end; ++i) {
    const std::pair kind(parameters_[i].device(), is_half(parameters_[i].dtype()));
    if (std::ranges::find(kinds, kind) == kinds.end()) kinds.push_back(kind);
  }
  for (const auto& [device, takes_halves] : kinds) run_on(device, takes_halves, group, primitive);
}

/// It starts as zeros, since a master that does not round to its parameter gives way to that.
const Tensor& Optimizer::master_of(size_t parameter) {
  const ObserverScope unobserved(nullptr);
  const Tensors& state = states_[parameter];
  Tensor& master = masters_[parameter];
  const bool follows_moments = state.size() > 1 && state[1].shape() == parameters_[parameter].shape();
  const Tensor& model = follows_moments ? state[1] : parameters_[parameter];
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

/// The step count, and then the first `entries` of the state_entries().
std::span<const Tensor> Optimizer::state_of(size_t parameter, size_t group, size_t entries) {
  const ObserverScope unobserved(nullptr);  // the state is made once, so it is no part of a plan
  const Tensor& values = parameters_[parameter];
  const TensorOptions options{widened(values.dtype()), values.device()};
  Tensors& state = states_[parameter];
  const Device home = home_of_numbers(values.device());
  if (state.empty()) state.push_back(zeros({}, {DType::i64, home}));
  while (state.size() <= entries) {
    const StateEntry entry = state_entries(group, values.shape()).at(state.size() - 1);
    check(entry.name != "step" && entry.name != "master", name_, "the state's name \"", entry.name, "\" is taken");
    // The fused kernels want all moments in one layout.
    const Tensor& model = state.size() > 1 ? state[1] : values;
    state.push_back(entry.shape == model.shape() ? zeros_like(model, options) : zeros(entry.shape, options));
  }
  const std::span used = std::span(state).first(1 + entries);
  // The module may have moved since the last step.
  if (used[0].device() != home) used[0] = used[0].to(home);
  for (Tensor& tensor : used.subspan(1)) {
    if (impl(tensor).storage->device() != options.device || array(tensor).dtype != options.dtype)
      tensor = moved_as(tensor, *options.device, *options.dtype);
  }
  return used;
}

const Tensor& Optimizer::hyperparameters_on(Device device, Group& group) {
  device = home_of_numbers(device);
  if (!group.hyperparameters.contains(device)) {
    const ObserverScope unobserved(nullptr);
    group.hyperparameters.emplace(device, tensor({group.lr, group.momentum.value_or(0)}).to(device));
  }
  return group.hyperparameters.at(device);
}

void Optimizer::run_on(Device device, bool takes_halves, size_t group, const OptimizerStep& primitive) {
  const size_t moments = std::visit([](const auto& rule) { return rule.moments(); }, primitive.rule);
  const size_t count = groups_[group].end - groups_[group].begin;
  SmallVector<Tensor> inputs;
  SmallVector<TensorRef> outputs;
  inputs.reserve(1 + count);
  outputs.reserve(count * (3 + moments));
  for (size_t i = groups_[group].begin; i < groups_[group].end; ++i) {
    const Tensor& parameter = parameters_[i];
    if (parameter.device() != device || is_half(parameter.dtype()) != takes_halves) continue;
    Tensor gradient = parameter.grad();
    if (!gradient.defined()) continue;
    if (inputs.empty()) inputs.push_back(hyperparameters_on(device, groups_[group]));
    inputs.push_back(could_be_overwritten(gradient, parameter) ? gradient.clone() : std::move(gradient));
    outputs.emplace_back(parameter);
    for (const Tensor& tensor : state_of(i, group, moments)) outputs.emplace_back(tensor);
    if (takes_halves) outputs.emplace_back(master_of(i));
  }
  if (!outputs.empty())
    dispatch(primitive, std::span<const Tensor>(inputs), std::span<const TensorRef>(outputs), Write::in_place);
}

const Tensor& Optimizer::Update::operator[](std::string_view name) const {
  const auto found = state.find(name);
  check(found != state.end(), "update_each", "\"", name, "\" is not among the state_entries()");
  return found->second;
}

void Optimizer::update_each(const std::function<void(const Update&)>& update) {
  const NoGrad no_grad;
  const Autocast off({.enabled = false});
  for (size_t group = 0; group < groups_.size(); ++group) {
    for (size_t i = groups_[group].begin; i < groups_[group].end; ++i) {
      const Tensor& parameter = parameters_[i];
      if (!parameter.grad().defined()) continue;
      const std::vector<StateEntry> entries = state_entries(group, parameter.shape());
      const std::span<const Tensor> state = state_of(i, group, entries.size());
      const auto shown_as = [&](const Tensor& numbers) {
        return moved_as(numbers, parameter.device(), widest_float(parameter.device()));
      };
      const Tensor hyperparameters = shown_as(hyperparameters_on(parameter.device(), groups_[group]).clone());
      const Tensor values = precise_values(i);
      const Tensor gradient = safe_from_writes(parameter.grad(), parameter).to(values.dtype());
      Update shown{group, values, gradient, hyperparameters[0], hyperparameters[1], shown_as(state[0] += 1), {}};
      for (size_t entry = 0; entry < entries.size(); ++entry) {
        const bool is_new = shown.state.emplace(entries[entry].name, state[1 + entry]).second;
        check(is_new, name_, "the state's name \"", entries[entry].name, "\" is taken");
      }
      update(shown);
      round_to_parameter(i);
    }
  }
}

}  // namespace ebb::optim
