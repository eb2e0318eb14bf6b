// An optimizer's state as named tensors. The names are part of the checkpoint format.

#include <ebb/optim/optimizer.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <limits>

namespace ebb::optim {

using namespace detail;

namespace {

constexpr double kLargestRate = std::numeric_limits<double>::max();

std::string group_key(size_t group, const char* name) { return join({"param_groups.", group, ".", name}); }
std::string parameter_key(size_t parameter, std::string_view name) { return join({"state.", parameter, ".", name}); }

}  // namespace

const Tensor& Optimizer::add_state(const std::string& name, const Tensor& values) {
  check(values.defined() && !values.requires_grad(), name_, "the state \"", name,
        "\" must be defined, and no variable");
  const auto [entry, is_new] = added_state_.emplace("shared." + name, values);
  check(is_new, name_, "the state's name \"", name, "\" is taken");
  return entry->second;
}

StateDict Optimizer::state_dict() const {
  StateDict state = added_state_;
  state.insert(kind_entry(name_));
  for (size_t index = 0; index < groups_.size(); ++index) {
    const Group& group = groups_[index];
    state[group_key(index, "lr")] = tensor(group.lr);
    state[group_key(index, "size")] = tensor(static_cast<int64_t>(group.end - group.begin));
    if (group.momentum) state[group_key(index, "momentum")] = tensor(*group.momentum);
    if (group.initial_lr) state[group_key(index, "initial_lr")] = tensor(*group.initial_lr);
    for (size_t i = group.begin; i < group.end; ++i) {
      const std::vector<StateEntry> entries = state_entries(index, parameters_[i].shape());
      for (size_t slot = 0; slot < states_[i].size(); ++slot)
        state[parameter_key(i, slot == 0 ? "step" : entries.at(slot - 1).name)] = states_[i][slot];
      if (masters_[i].defined() && is_half(parameters_[i].dtype())) state[parameter_key(i, "master")] = masters_[i];
    }
  }
  save_shared_state(state);
  return state;
}

void Optimizer::check_group_state(size_t group, const StateDict& state, StateCheck& checker) const {
  const auto size = static_cast<double>(groups_[group].end - groups_[group].begin);
  checker.expect_number(group_key(group, "size"), size, size);
  checker.expect_number(group_key(group, "lr"), 0, kLargestRate);
  if (const std::string key = group_key(group, "initial_lr"); checker.has(key))
    checker.expect_number(key, 0, kLargestRate);
  if (const std::string key = group_key(group, "momentum"); groups_[group].momentum && checker.expect(key, {})) {
    try {
      check_momentum(state.at(key).item<double>());
    } catch (const Error& error) {
      checker.report(key, join({"is refused by ", error.what()}));
    }
  }
}

StateProblems Optimizer::check_state_dict(const StateDict& state) const {
  StateCheck checker(state);
  checker.expect_kind(name_);
  for (size_t group = 0; group < groups_.size(); ++group) {
    check_group_state(group, state, checker);
    for (size_t i = groups_[group].begin; i < groups_[group].end; ++i) {
      if (const std::string key = parameter_key(i, "master"); checker.has(key))
        checker.expect(key, parameters_[i].shape());
      if (!checker.has(parameter_key(i, "step"))) continue;  // it has had no gradient yet
      checker.expect_number(parameter_key(i, "step"));
      for (const auto& [name, shape, is_optional] : state_entries(group, parameters_[i].shape())) {
        if (is_optional && !checker.has(parameter_key(i, name))) break;
        checker.expect(parameter_key(i, name), shape);
      }
    }
  }
  for (const auto& [key, tensor] : added_state_) checker.expect_like(key, tensor);
  check_shared_state(checker);
  return checker.finish();
}

void Optimizer::load_state_dict(const StateDict& state) {
  refuse_while_frozen("load_state_dict");
  refuse_problems("load_state_dict", check_state_dict(state));
  std::vector<Tensors> states(parameters_.size());
  Tensors masters(parameters_.size());
  for (size_t group = 0; group < groups_.size(); ++group) {
    for (size_t i = groups_[group].begin; i < groups_[group].end; ++i) {
      const auto load = [&](std::string_view name, const Tensor& like) -> Tensor {
        const auto found = state.find(parameter_key(i, name));
        if (found == state.end() || !found->second.defined()) return {};
        const TensorOptions options{widened(like.dtype()), like.device()};
        const Shape& shape = found->second.shape();
        return (shape == like.shape() ? empty_like(like, options) : empty(shape, options))
            .copy_(found->second.detach());
      };
      states[i].push_back(load("step", empty({}, {DType::i64, parameters_[i].device()})));
      for (const StateEntry& entry : state_entries(group, parameters_[i].shape()))
        states[i].push_back(load(entry.name, parameters_[i]));
      std::erase_if(states[i], [](const Tensor& tensor) { return !tensor.defined(); });
      if (is_half(parameters_[i].dtype())) masters[i] = load("master", parameters_[i]);
    }
  }
  load_shared_state(state);
  for (const auto& [key, tensor] : added_state_) tensor.copy_(state.at(key).detach());
  states_ = std::move(states);
  masters_ = std::move(masters);
  for (size_t group = 0; group < groups_.size(); ++group) {
    const auto number = [&](const char* name) {
      const auto found = state.find(group_key(group, name));
      return found != state.end() ? std::optional(found->second.item<double>()) : std::nullopt;
    };
    set_lr(group, number("lr").value());
    if (const auto momentum = number("momentum")) set_momentum(group, *momentum);
    groups_[group].initial_lr = number("initial_lr");
  }
}

}  // namespace ebb::optim
