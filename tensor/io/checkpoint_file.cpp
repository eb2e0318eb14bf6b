#include <algorithm>
#include <ebb/tensor/checkpoint_file.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/io/files.hpp>
#include <ebb/tensor/io/safetensors_reader.hpp>
#include <ebb/tensor/ops/process_streams.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <ebb/tensor/safetensors.hpp>

namespace ebb {

using namespace detail;

struct detail::CheckpointAccess {
  static const std::string& name(const CheckpointPart& part) { return part.name_; }
  static StateDict get(const CheckpointPart& part) { return part.get_(); }
  static void set(const CheckpointPart& part, const StateDict& state) { part.set_(state); }
  static Tensors optimized(const CheckpointPart& part) { return part.optimized_ ? part.optimized_() : Tensors(); }

  static StateProblems check(const CheckpointPart& part, const StateDict& state) {
    if (part.check_) return part.check_(state);
    StateCheck checker(state);
    for (const auto& [name, tensor] : part.get_()) checker.expect_like(name, tensor);
    return checker.finish();
  }
};

namespace {

using Metadata = std::map<std::string, std::string>;

constexpr const char* kVersionKey = "ebb.checkpoint_version";
constexpr const char* kVersion = "2";
constexpr const char* kRandomPart = "random";
constexpr const char* kTensorKey = "value";

std::vector<CheckpointPart> all_parts(const std::string& context, std::vector<CheckpointPart> parts, bool with_random) {
  static constexpr RandomStreamPart kStream;
  std::set<std::string> names{kRandomPart};
  for (const CheckpointPart& part : parts) {
    const std::string& name = CheckpointAccess::name(part);
    check(!name.empty() && name.find('.') == std::string::npos && names.insert(name).second, context,
          "each part needs a name of its own, without dots and other than \"random\"; got \"", name, "\"");
  }
  if (with_random) parts.emplace_back(kRandomPart, kStream);
  return parts;
}

/// Under the names that they have in a file.
StateDict tensors_of(const std::vector<CheckpointPart>& parts) {
  StateDict tensors;
  for (const CheckpointPart& part : parts) {
    for (const auto& [name, tensor] : CheckpointAccess::get(part))
      tensors.emplace(CheckpointAccess::name(part) + "." + name, tensor);
  }
  return tensors;
}

/// Before a load. A part may have no state until then, as a classical model that is not fitted.
StateDict present_tensors_of(const std::vector<CheckpointPart>& parts) {
  StateDict tensors;
  for (const CheckpointPart& part : parts) {
    try {
      tensors.merge(tensors_of({part}));
    } catch (const Error&) {
      continue;
    }
  }
  std::erase_if(tensors, [](const auto& entry) { return !entry.second.defined(); });
  return tensors;
}

/// An optimizer's state goes by position. So the metadata says which tensor of another part each parameter is.
std::string parameter_key(const CheckpointPart& optimizer, size_t position) {
  return join({"ebb.parameter.", CheckpointAccess::name(optimizer), ".", position});
}

void name_parameters(const std::vector<CheckpointPart>& parts, const StateDict& tensors, Metadata& metadata) {
  std::multimap<Address, const StateDict::value_type*> by_address;
  for (const auto& entry : tensors) {
    if (entry.second.defined()) by_address.emplace(located(entry.second).address, &entry);
  }
  for (const CheckpointPart& part : parts) {
    const Tensors parameters = CheckpointAccess::optimized(part);
    for (size_t i = 0; i < parameters.size(); ++i) {
      for (auto [next, end] = by_address.equal_range(located(parameters[i]).address); next != end; ++next) {
        if (are_aliases(next->second->second, parameters[i]))
          metadata.emplace(parameter_key(part, i), next->second->first);
      }
    }
  }
}

StateProblems misplaced_parameters(const std::vector<CheckpointPart>& parts, const StateDict& own,
                                   const Metadata& metadata) {
  StateProblems problems;
  for (const CheckpointPart& part : parts) {
    const Tensors parameters = CheckpointAccess::optimized(part);
    for (size_t i = 0; i < parameters.size(); ++i) {
      const auto name = metadata.find(parameter_key(part, i));
      if (name == metadata.end() || !own.contains(name->second) || are_aliases(own.at(name->second), parameters[i]))
        continue;
      problems.push_back(join({CheckpointAccess::name(part), "'s parameter ", i, " was ", name->second,
                               " but is now another; give the optimizer its parameters in the same order"}));
    }
  }
  return problems;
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
  const StateDict tensors = tensors_of(all_parts(context, parts, true));
  name_parameters(parts, tensors, file.metadata);
  save_safetensors(path, tensors, file);
}

std::map<std::string, std::string> load_checkpoint(const std::filesystem::path& path,
                                                   const std::vector<CheckpointPart>& parts,
                                                   const LoadCheckpointOptions& options) {
  SafetensorsReader file("load_checkpoint", path, {options.max_bytes});
  const std::string& context = file.context();
  Metadata metadata = std::move(file.metadata());
  const auto version = metadata.extract(kVersionKey);
  check(!version.empty(), context, "this is not a checkpoint; for plain weights, use load_safetensors()");
  check(version.mapped() == "1" || version.mapped() == kVersion, context, "the format's version is ", version.mapped(),
        ", and this Ebb reads up to ", kVersion, "; use a newer one");

  const std::vector<CheckpointPart> wanted = all_parts(context, parts, !options.partial);
  StateDict tensors = file.read();
  const StateDict given = tensors;
  std::vector<StateDict> states;
  StateProblems problems;
  for (const CheckpointPart& part : wanted) {
    states.push_back(take_part(tensors, CheckpointAccess::name(part)));
    for (const std::string& problem : CheckpointAccess::check(part, states.back()))
      problems.push_back(CheckpointAccess::name(part) + "." + problem);
  }
  if (!options.partial && !tensors.empty()) {
    std::ranges::copy(StateCheck(tensors).finish(), std::back_inserter(problems));
    problems.back() += " (to leave parts out, pass {.partial = true})";
  }
  refuse_problems(context, problems);
  const StateDict own = present_tensors_of(parts);
  refuse_problems(context, misplaced_parameters(parts, own, metadata));
  refuse_problems(context, conflicting_aliases(own, given));
  for (size_t i = 0; i < wanted.size(); ++i) CheckpointAccess::set(wanted[i], states[i]);
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with("ebb."); });
  return metadata;
}

}  // namespace ebb
