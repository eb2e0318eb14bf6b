// A module's tensors as a StateDict, out and in.

#include <ebb/nn/module.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <unordered_set>

namespace ebb::nn {

using namespace detail;

namespace {

/// Finds the tensors that take the place of a module's own. Those that shared their elements still do, and no others.
class Replacements {
 public:
  /// For tensors of the module that stay.
  void keep_apart_from(const Tensor& tensor) { taken_.insert(impl(tensor).storage.get()); }

  void add(const Tensor& target, const Tensor& source, DType dtype, bool may_share) {
    const auto [begin, end] = added_.equal_range(located(target).address);
    const auto twin =
        std::find_if(begin, end, [&](const auto& other) { return are_aliases(other.second.target, target); });
    const Tensor values = twin != end ? twin->second.values : own_values(source.detach(), dtype, may_share);
    added_.emplace(located(target).address, Replacement{target, values});
  }

  void apply() const {
    for (const auto& [address, replacement] : added_) {
      take_elements(replacement.target, replacement.values);
      impl(replacement.target).grad = Tensor();
    }
  }

 private:
  struct Replacement {
    Tensor target, values;
  };

  Tensor own_values(const Tensor& source, DType dtype, bool may_share) {
    const bool shares = may_share && source.dtype() == dtype && !is_expanded(source.shape(), source.strides()) &&
                        taken_.insert(impl(source).storage.get()).second;
    return shares ? source : empty(source.shape(), {dtype, source.device()}).copy_(source);
  }

  std::multimap<Address, Replacement> added_;
  std::unordered_set<const Storage*> taken_;
};

/// PyTorch has two forms of weight norm and spectral norm. Ebb has the names of the first, and takes those of the
/// second.
StateDict with_own_names(const StateDict& own, StateDict state) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kEndings{
      {{"_g", ".original0"}, {"_v", ".original1"}, {"_orig", ".original"}, {"_u", ".0._u"}, {"_v", ".0._v"}}};
  for (const auto& [name, tensor] : own) {
    for (const auto& [ending, newer] : kEndings) {
      if (!name.ends_with(ending) || state.contains(name)) continue;
      const size_t start = name.rfind('.') + 1;  // or 0
      const std::string weight = name.substr(start, name.size() - start - ending.size());
      auto entry = state.extract(join({name.substr(0, start), "parametrizations.", weight, newer}));
      if (entry) state.emplace(name, std::move(entry.mapped()));
    }
  }
  return state;
}

void check_format(StateCheck& checker, const std::string& name, const Tensor& own, const StateDict& given) {
  const auto found = given.find(name);
  if (found == given.end() || !found->second.defined() || found->second.shape() != own.shape() ||
      found->second.device() == Device::meta || own.device() == Device::meta || is_complex(found->second.dtype())) {
    return;
  }
  const auto describe = [](const Tensor& format) {
    const std::vector<int64_t> numbers = format.to_vector<int64_t>();
    return join({"version ", numbers[0], " with ", numbers[1], " bits and ", numbers[2], " columns"});
  };
  if (describe(found->second) != describe(own))
    checker.report(name,
                   join({"tells of a weight in ", describe(found->second), ", but the model's is in ", describe(own)}));
}

IncompatibleKeys incompatible_keys(const StateDict& own, const StateDict& given) {
  IncompatibleKeys keys;
  for (const auto& [name, tensor] : own) {
    if (!given.contains(name) || !given.at(name).defined()) keys.missing_keys.push_back(name);
  }
  for (const auto& [name, tensor] : given) {
    if (!own.contains(name)) keys.unexpected_keys.push_back(name);
  }
  return keys;
}

}  // namespace

StateDict Module::state_dict() const {
  StateDict state;
  for (const Entry& entry : all_entries()) state.emplace(entry.name, entry.tensor.detach());
  return state;
}

StateProblems Module::check_state_dict(const StateDict& state, const LoadStateDictOptions& options) const {
  const StateDict own = state_dict();
  StateDict given = with_aliases_filled(own, with_own_names(own, state));
  if (!options.strict)
    std::erase_if(given, [&](const auto& entry) { return !own.contains(entry.first) || !entry.second.defined(); });
  StateCheck checker(given);
  for (const auto& [name, tensor] : own) {
    if (!(options.strict || checker.has(name)) || !checker.expect_like(name, tensor)) continue;
    if (given.at(name).device() == Device::meta) {
      checker.report(name, "is on the meta device, and has no values");
    } else if (!options.assign && is_expanded(tensor.shape(), tensor.strides())) {
      checker.report(name, "is an expanded tensor in the module, which cannot be written");
    }
  }
  for (const Entry& entry : all_entries()) {
    if (entry.kind == Kind::format) check_format(checker, entry.name, entry.tensor, given);
    const auto found = entry.quantized_columns > 0 ? given.find(entry.name) : given.end();
    if (found != given.end() && found->second.defined() && found->second.dtype() != DType::i8)
      checker.report(entry.name, "is quantized in the model, but not in the state; load before you quantize");
  }
  for (const auto& [name, tensor] : state) {
    if (own.contains(name) && tensor.defined() && state.contains(name + "_format") && !own.contains(name + "_format"))
      checker.report(name, "is quantized; call nn::quantize on the model first");
  }
  const StateProblems problems = checker.finish();
  return problems.empty() ? conflicting_aliases(own, given) : problems;
}

IncompatibleKeys Module::load_state_dict(const StateDict& state, const LoadStateDictOptions& options) {
  refuse_problems("load_state_dict", check_state_dict(state, options));
  const StateDict own = state_dict();
  const StateDict given = with_aliases_filled(own, with_own_names(own, state));

  const NoGrad no_grad;
  const std::vector<Entry> entries = all_entries();
  Replacements replacements;
  std::unordered_set<const Storage*> overwritten;
  const auto is_given = [&](const Entry& entry) {
    return given.contains(entry.name) && given.at(entry.name).defined();
  };
  for (const Entry& entry : entries) {
    overwritten.insert(impl(entry.tensor).storage.get());
    if (!is_given(entry)) replacements.keep_apart_from(entry.tensor);
  }

  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const Entry& entry : entries) {
    if (!is_given(entry)) continue;
    const Tensor& source = given.at(entry.name);
    if (options.assign || entry.tensor.device() == Device::meta) {
      refuse_while_frozen("load_state_dict");
      const bool follows =
          options.assign && is_floating_point(source.dtype()) && is_floating_point(entry.tensor.dtype());
      const DType offered = entry.stays_wide ? widened(source.dtype()) : source.dtype();
      replacements.add(entry.tensor, source, follows ? offered : entry.tensor.dtype(), options.assign);
    } else {
      // A source may be another of this module's own tensors, which has to be read before it is overwritten.
      copies.emplace_back(entry.tensor, overwritten.contains(impl(source).storage.get()) ? source.clone() : source);
    }
  }
  for (const auto& [destination, source] : copies) destination.copy_(source);
  replacements.apply();
  return incompatible_keys(own, given);
}

}  // namespace ebb::nn
