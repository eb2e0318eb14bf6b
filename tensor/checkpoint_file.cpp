#include <algorithm>
#include <ebb/tensor/checkpoint_file.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <ebb/tensor/detail/layout.hpp>
#include <ebb/tensor/detail/state_check.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/safetensors.hpp>

namespace ebb {

using namespace detail;

struct detail::CheckpointAccess {
  static const std::string& name(const CheckpointPart& part) { return part.name_; }
  static StateDict get(const CheckpointPart& part) { return part.get_(); }
  static void set(const CheckpointPart& part, const StateDict& state) { part.set_(state); }

  static StateProblems check(const CheckpointPart& part, const StateDict& state) {
    if (part.check_) return part.check_(state);
    StateCheck checker(state);
    for (const auto& [name, tensor] : part.get_()) checker.expect_like(name, tensor);
    return checker.finish();
  }
};

namespace {

using Access = CheckpointAccess;

constexpr const char* kVersionKey = "ebb.checkpoint_version";
constexpr const char* kVersion = "1";
constexpr const char* kRandomPart = "random";
constexpr const char* kTensorKey = "value";

struct SharedRandomStream {
  static StateDict state_dict() { return {{"state", get_rng_state()}}; }
  static void load_state_dict(const StateDict& state) { set_rng_state(state.at("state").to(DType::i64)); }
};

std::vector<CheckpointPart> all_parts(const std::string& context, std::vector<CheckpointPart> parts, bool with_random) {
  static constexpr SharedRandomStream kStream;
  std::set<std::string> names{kRandomPart};
  for (const CheckpointPart& part : parts) {
    const std::string& name = Access::name(part);
    check(!name.empty() && name.find('.') == std::string::npos && names.insert(name).second, context,
          "each part needs a name of its own, without dots and other than \"random\"; got \"", name, "\"");
  }
  if (with_random) parts.emplace_back(kRandomPart, kStream);
  return parts;
}

/// Moves one part's tensors out of the file's.
StateDict take_part(StateDict& tensors, const std::string& name) {
  const std::string prefix = name + ".";
  StateDict state;
  for (auto next = tensors.lower_bound(prefix); next != tensors.end() && next->first.starts_with(prefix);) {
    state.emplace(next->first.substr(prefix.size()), next->second);
    next = tensors.erase(next);
  }
  return state;
}

}  // namespace

CheckpointPart::CheckpointPart(std::string name, const Tensor& tensor) : name_(std::move(name)) {
  follow([&tensor] { return tensor; });
}

CheckpointPart::CheckpointPart(std::string name, Tensor&& tensor) : name_(std::move(name)) {
  follow([own = std::move(tensor)] { return own; });
}

void CheckpointPart::follow(const std::function<Tensor()>& current) {
  get_ = [current] { return StateDict{{kTensorKey, current()}}; };
  set_ = [current](const StateDict& state) { current().detach().copy_(state.at(kTensorKey)); };
  check_ = [current](const StateDict& state) {
    const Tensor tensor = current();
    StateCheck checker(state);
    checker.expect_like(kTensorKey, tensor);
    if (is_expanded(tensor.shape(), tensor.strides())) checker.report(kTensorKey, "cannot go into an expanded tensor");
    return checker.finish();
  };
}

void save_checkpoint(const std::filesystem::path& path, const std::vector<CheckpointPart>& parts,
                     const SaveCheckpointOptions& options) {
  const std::string context = file_context("save_checkpoint", path);
  SafetensorsOptions file{options.metadata};
  for (const auto& [key, value] : options.metadata)
    check(!key.starts_with("ebb."), context, "the metadata's name \"", key, "\" is reserved");
  file.metadata[kVersionKey] = kVersion;
  StateDict tensors;
  for (const CheckpointPart& part : all_parts(context, parts, true)) {
    for (const auto& [name, tensor] : Access::get(part)) tensors.emplace(Access::name(part) + "." + name, tensor);
  }
  save_safetensors(path, tensors, file);
}

std::map<std::string, std::string> load_checkpoint(const std::filesystem::path& path,
                                                   const std::vector<CheckpointPart>& parts,
                                                   const LoadCheckpointOptions& options) {
  const std::string context = file_context("load_checkpoint", path);
  std::map<std::string, std::string> metadata = load_safetensors_metadata(path);
  const auto version = metadata.extract(kVersionKey);
  check(!version.empty(), context, "this is not a checkpoint; for plain weights, use load_safetensors()");
  check(version.mapped() == kVersion, context, "the format's version is ", version.mapped(), ", and this Ebb reads ",
        kVersion, "; use a newer one");

  const std::vector<CheckpointPart> wanted = all_parts(context, parts, !options.partial);
  StateDict tensors = load_safetensors(path, {options.max_bytes});
  std::vector<StateDict> states;
  StateProblems problems;
  for (const CheckpointPart& part : wanted) {
    states.push_back(take_part(tensors, Access::name(part)));
    for (const std::string& problem : Access::check(part, states.back()))
      problems.push_back(Access::name(part) + "." + problem);
  }
  if (!options.partial && !tensors.empty()) {
    std::ranges::copy(StateCheck(tensors).finish(), std::back_inserter(problems));
    problems.back() += " (to leave parts out, pass {.partial = true})";
  }
  refuse_problems(context, problems);
  for (size_t i = 0; i < wanted.size(); ++i) Access::set(wanted[i], states[i]);
  return metadata;
}

}  // namespace ebb
