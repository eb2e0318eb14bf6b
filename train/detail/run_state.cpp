#include <cmath>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <ebb/train/detail/run_state.hpp>
#include <set>

namespace ebb::detail {
namespace {

constexpr std::string_view kHistoryPrefix = "history.";

/// The examples of release 0.1.0 stored these three results as the rows of one tensor.
StateDict migrated(StateDict state) {
  const auto rows = state.find("history");
  if (rows == state.end() || rows->second.dim() != 2 || rows->second.size(0) != 3) return state;
  int64_t row = 0;
  for (const char* name : {"loss", "val_loss", "val_accuracy"})
    state[join({kHistoryPrefix, name})] = rows->second[row++];
  state.erase(rows);
  return state;
}

}  // namespace

// Each result is a vector over the epochs, with NaN where an epoch lacks it.
StateDict RunLog::state_dict() const {
  std::map<std::string, std::vector<double>> columns;
  for (size_t epoch = 0; epoch < history.size(); ++epoch) {
    for (const auto& [name, value] : history[epoch])
      columns.try_emplace(name, history.size(), NAN).first->second[epoch] = value;
  }
  StateDict state{{"sums", tensor(std::vector{loss_sum, count})}};
  for (const auto& [name, values] : columns) state[join({kHistoryPrefix, name})] = tensor(values);
  return state;
}

StateProblems RunLog::check_state_dict(const StateDict& state) {
  const StateDict current = migrated(state);
  StateCheck checker(current);
  checker.expect("sums", {2});
  const int64_t epochs = checker.has("history.loss") ? current.at("history.loss").numel() : 0;
  for (const auto& [name, values] : current) {
    if (name.starts_with(kHistoryPrefix)) checker.expect(name, {epochs});
  }
  return checker.finish();
}

void RunLog::load_state_dict(const StateDict& state) {
  *this = {{}, state.at("sums")[0].item<double>(), state.at("sums")[1].item<double>()};
  for (const auto& [name, column] : migrated(state)) {
    if (!name.starts_with(kHistoryPrefix)) continue;
    const std::vector<double> values = column.to_vector<double>();
    history.resize(values.size());
    for (size_t epoch = 0; epoch < values.size(); ++epoch) {
      if (!std::isnan(values[epoch]) || name == "history.loss")
        history[epoch][name.substr(kHistoryPrefix.size())] = values[epoch];
    }
  }
}

LoaderPlace::LoaderPlace(datasets::Loader loader) : loader_(std::move(loader)) { end_pass(); }

datasets::Loader::Iterator LoaderPlace::begin_pass() {
  datasets::Loader::Iterator first = loader_.begin();
  if (!state_.contains("position")) state_ = loader_.state_dict();
  return first;
}

void LoaderPlace::end_pass() {
  loader_.end_pass();
  state_ = loader_.state_dict();
  position_ = 0;
}

StateDict LoaderPlace::state_dict() const {
  StateDict state = state_;
  if (state.contains("position")) state["position"] = tensor(position_);
  return state;
}

void LoaderPlace::load_state_dict(const StateDict& state) {
  loader_.load_state_dict(state);
  state_ = state;
  position_ = loader_.position();
}

StateDict Weights::frozen() const {
  if (has_frozen_) return {};
  const StateDict state = model_.state_dict();
  std::set<const Storage*> storages;  // a tied weight has several names
  for (const Tensor& parameter : model_.parameters()) {
    if (!parameter.requires_grad()) storages.insert(impl(parameter).storage.get());
  }
  for (const Tensor& parameter : model_.parameters()) {
    if (parameter.requires_grad()) storages.erase(impl(parameter).storage.get());
  }
  StateDict result;
  for (const auto& [name, values] : state) {
    if (storages.contains(impl(values).storage.get())) result[name] = values;
    if (const auto format = state.find(name + "_format"); format != state.end())
      result.insert({{name, values}, *format});
  }
  return result;
}

StateDict Weights::state_dict() const {
  StateDict state = model_.state_dict();
  for (const auto& [name, values] : frozen()) state.erase(name);
  return state;
}

StateProblems Weights::check_state_dict(StateDict state) const {
  state.merge(frozen());
  return model_.check_state_dict(state);
}

void SavedWeights::take() {
  StateDict copy = model_.state_dict();
  for (auto& [name, values] : copy)
    values = empty(values.shape(), {values.dtype(), Device::cpu}).copy_(values.detach());
  copy_ = std::move(copy);
}

void SavedWeights::put_back() const {
  if (!copy_.empty()) model_.load_state_dict(copy_);
}

StateProblems SavedWeights::check_state_dict(const StateDict& state) const {
  return state.empty() ? StateProblems() : model_.check_state_dict(state);
}

Monitor::Monitor(const train::FitOptions& options) : options_(options) {
  const std::string& name = options.monitor;
  check(options.higher_is_better || name.ends_with("loss") || name.ends_with("accuracy"), "fit",
        "set the option higher_is_better for \"", name, "\"");
  if (options.higher_is_better.value_or(name.ends_with("accuracy"))) sign_ = -1;
}

double Monitor::value_in(const train::Metrics& metrics) const {
  if (const auto found = metrics.find(options_.monitor); found != metrics.end()) {
    check(!std::isnan(found->second), "fit", "the monitored \"", options_.monitor, "\" is NaN");
    return found->second;
  }
  std::string names;
  for (const auto& [name, value] : metrics) append_item(names, {name});
  fail("fit", "there is no result \"", options_.monitor, "\" to monitor; there are ", names);
}

bool Monitor::add(const train::Metrics& metrics) {
  const auto found = metrics.find(options_.monitor);
  const bool is_best = found != metrics.end() && sign_ * found->second < best_ - options_.min_delta;
  if (is_best) best_ = sign_ * found->second;
  epochs_since_best_ = is_best ? 0 : epochs_since_best_ + 1;
  return is_best;
}

}  // namespace ebb::detail
