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
std::string parameter_key(size_t parameter, const char* name) { return join({"state.", parameter, ".", name}); }

}  // namespace

StateDict Optimizer::state_dict() const {
  StateDict state{kind_entry(name_)};
  for (size_t index = 0; index < groups_.size(); ++index) {
    const Group& group = groups_[index];
    state[group_key(index, "lr")] = tensor(group.lr.get());
    state[group_key(index, "size")] = tensor(static_cast<int64_t>(group.end - group.begin));
    if (group.momentum) state[group_key(index, "momentum")] = tensor(group.momentum->get());
    if (group.initial_lr) state[group_key(index, "initial_lr")] = tensor(*group.initial_lr);
    const std::vector<const char*> names = moment_names(index).names;
    for (size_t i = group.begin; i < group.end; ++i) {
      for (size_t slot = 0; slot < states_[i].size(); ++slot)
        state[parameter_key(i, slot == 0 ? "step" : names.at(slot - 1))] = states_[i][slot];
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
    const auto [names, needed] = moment_names(group);
    for (size_t i = groups_[group].begin; i < groups_[group].end; ++i) {
      if (const std::string key = parameter_key(i, "master"); checker.has(key))
        checker.expect(key, parameters_[i].shape());
      if (!checker.has(parameter_key(i, "step"))) continue;  // it has had no gradient yet
      checker.expect_number(parameter_key(i, "step"));
      for (size_t m = 0; m < names.size() && (m < needed || checker.has(parameter_key(i, names[m]))); ++m)
        checker.expect(parameter_key(i, names[m]), parameters_[i].shape());
    }
  }
  check_shared_state(checker);
  return checker.finish();
}

void Optimizer::load_state_dict(const StateDict& state) {
  refuse_while_recording("load_state_dict");
  refuse_problems("load_state_dict", check_state_dict(state));
  std::vector<Tensors> states(parameters_.size());
  Tensors masters(parameters_.size());
  for (size_t group = 0; group < groups_.size(); ++group) {
    for (size_t i = groups_[group].begin; i < groups_[group].end; ++i) {
      const auto load = [&](const char* name, const Tensor& like) -> Tensor {
        const auto found = state.find(parameter_key(i, name));
        if (found == state.end() || !found->second.defined()) return {};
        return empty_like(like, {widened(like.dtype())}).copy_(found->second.detach());
      };
      states[i].push_back(load("step", empty({}, {DType::i64, parameters_[i].device()})));
      for (const char* name : moment_names(group).names) states[i].push_back(load(name, parameters_[i]));
      std::erase_if(states[i], [](const Tensor& tensor) { return !tensor.defined(); });
      if (is_half(parameters_[i].dtype())) masters[i] = load("master", parameters_[i]);
    }
  }
  load_shared_state(state);
  states_ = std::move(states);
  masters_ = std::move(masters);
  revision_.increment();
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
