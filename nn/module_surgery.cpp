// Changing a module that is built already: hooks, replaced submodules, derived weights and copies.

#include <algorithm>
#include <ebb/autograd/variable.hpp>
#include <ebb/nn/deep_copy.hpp>
#include <ebb/nn/detail/interception.hpp>
#include <ebb/nn/detail/loose_modules.hpp>
#include <ebb/nn/detail/type_name.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb::detail {
namespace {

/// Gives the derived weights their values for a scope. Other threads wait, since there is one place for each.
class DerivedWeights {
 public:
  DerivedWeights(Interception& interception, bool is_training)
      : weights_(interception.weights), lock_(interception.weights_mutex) {
    const Autocast off({.enabled = false});
    for (const auto& weight : weights_) others_.push_back(weight.compute(is_training));
    exchange();
  }
  ~DerivedWeights() { exchange(); }  // NOLINT(bugprone-exception-escape): none of them is a buffer
  DerivedWeights(const DerivedWeights&) = delete;
  DerivedWeights& operator=(const DerivedWeights&) = delete;

 private:
  void exchange() {
    for (size_t i = 0; i < others_.size(); ++i) std::swap(*weights_[i].place, others_[i]);
  }

  const std::vector<Interception::DerivedWeight>& weights_;
  std::scoped_lock<std::recursive_mutex> lock_;
  Tensors others_;
};

}  // namespace

Tensor ModuleSurgery::derivable_parameter(std::string_view op, nn::Module& module, const std::string& name) {
  module.interception(op);
  const auto entry = std::ranges::find(module.entries_, name, &nn::Module::Entry::name);
  check(entry != module.entries_.end() && entry->kind == nn::Module::Kind::parameter && entry->tensor.defined(), op,
        "the ", type_name(module), " has no parameter \"", name, "\" of its own");
  check(impl(entry->tensor).optimizer.expired(), op, "an optimizer has already taken ", name,
        ", and would not train what replaces it; make the optimizer afterwards");
  return entry->tensor;
}

void ModuleSurgery::derive(nn::Module& module, const std::string& name, Derivation compute) {
  nn::Module::Entry& entry = *module.find_entry(name);
  entry = {name, {}, nn::Module::Kind::derived};
  module.interception_->weights.push_back({&entry.tensor, std::move(compute)});
}

void ModuleSurgery::underive(std::string_view op, nn::Module& module, const std::string& name,
                             const std::vector<std::string>& sources) {
  const auto own = [&](const std::string& key) {
    return std::ranges::find(module.entries_, key, &nn::Module::Entry::name);
  };
  const auto is_there = [&](const std::string& key) { return own(key) != module.entries_.end(); };
  check(is_there(name) && own(name)->kind == nn::Module::Kind::derived && std::ranges::all_of(sources, is_there), op,
        "the ", type_name(module), " has no such norm on \"", name, "\"");
  auto& weights = module.interception_->weights;
  const auto weight = std::ranges::find(weights, &own(name)->tensor, &Interception::DerivedWeight::place);
  const Autocast off({.enabled = false});
  *own(name) = {name, variable(weight->compute(false).detach()), nn::Module::Kind::parameter};
  module.give_name(*own(name));
  weights.erase(weight);
  for (const std::string& source : sources) {
    impl(own(source)->tensor).buffer_handle = nullptr;
    module.entries_.erase(own(source));
  }
}

void ModuleSurgery::copy(const nn::Module& source, nn::Module& copy, bool is_made_by_default) {
  const auto theirs = source.all_entries();
  const auto own = copy.all_entries();
  // Options cannot be compared, and a replaced layer may have others than the constructor gives it.
  const auto outline = [&](const nn::Module& module, const auto& entries) {
    std::vector<std::string> lines;
    for (const auto& [name, part] : module.named_modules())
      lines.push_back(join({is_made_by_default && part->is_replacement_ && !name.empty() ? "a replaced " : "",
                            type_name(*part), " \"", name, "\""}));
    for (const auto& entry : entries) {
      const int64_t columns = entry.quantized_columns;
      lines.push_back(
          join({entry.name, " ", entry.tensor.shape(), columns > 0 ? join({" for ", columns, " columns"}) : ""}));
    }
    lines.emplace_back("nothing more");
    return lines;
  };
  const std::array outlines{outline(source, theirs), outline(copy, own)};
  if (const auto [wanted, made] = std::ranges::mismatch(outlines[0], outlines[1]); wanted != outlines[0].end())
    fail("deep_copy", "the model has ", *wanted,
         is_made_by_default ? " where its constructor makes " : " where the function has made ", *made,
         "; pass a function that builds a model like this one, with its replaced layers, weight norms, adapters and "
         "quantized weights");

  std::map<const TensorImpl*, Tensor> copies;
  for (size_t i = 0; i < own.size(); ++i) {
    const Tensor& original = theirs[i].tensor;
    Tensor& twin = copies[&impl(original)];
    if (!twin.defined()) twin = original.detach().clone();
    if (original.requires_grad() && own[i].kind == nn::Module::Kind::parameter) set_requires_grad(twin, true);
    copy.find_entry(own[i].name)->tensor = twin;
  }
  const auto parts = source.named_modules();
  for (size_t i = 0; const auto& [name, part] : copy.named_modules()) {
    part->train(parts[i++].second->is_training());
    for (const auto& entry : part->entries_) part->give_name(entry);
  }
}

void copy_module(const nn::Module& source, nn::Module& copy, bool is_made_by_default) {
  ModuleSurgery::copy(source, copy, is_made_by_default);
}

}  // namespace ebb::detail

namespace ebb::nn {

using namespace detail;

Module& Module::submodule(std::string_view op, const std::string& name) const {
  const Module* module = this;
  for (size_t start = 0; start <= name.size();) {
    const size_t end = std::min(name.find('.', start), name.size());
    const auto child = std::ranges::find(module->children_, name.substr(start, end - start),
                                         [](const auto& named) -> const std::string& { return named.first; });
    check(child != module->children_.end(), op, "the module has no submodule \"", name, "\"");
    module = child->second.get();
    start = end + 1;
  }
  return const_cast<Module&>(*module);
}

void Module::refuse_type(const std::string& name) const {
  fail("get_submodule", "\"", name, "\" has another type: ", type_name(submodule("get_submodule", name)));
}

void Module::retire(std::unique_ptr<Module> old) {
  unlist_loose(*old);
  for (const auto& [name, part] : old->named_modules()) part->let_go_of_tensors();
  retired_.push_back(std::move(old));
}

void Module::note_renewal(Module& fresh, std::unique_ptr<Module> old) {
  unlist_loose(fresh);
  *fresh.name_ = *old->name_;
  fresh.is_replacement_ = true;
  fresh.takes_hooks_ = old->takes_hooks_;
  fresh.can_redirect_ = old->can_redirect_;
  fresh.retire(std::move(old));
}

void Module::redirect(const std::string& name, std::unique_ptr<Module> layer, Forward call) {
  constexpr std::string_view kName = "set_submodule";
  Module& old = submodule(kName, name);
  check(call && old.can_redirect_, kName, "the ", type_name(old), " \"", name, "\" cannot pass its calls on to a ",
        type_name(*layer), "; both must map one tensor to a tensor, and the old one must take hooks");
  const size_t dot = name.rfind('.');
  Module& parent = dot == std::string::npos ? *this : submodule(kName, name.substr(0, dot));
  old.interception_ = std::make_shared<Interception>();
  old.interception_->replacement = std::move(call);
  unlist_loose(*layer);
  *layer->name_ = *old.name_;
  layer->is_replacement_ = true;
  auto& place = std::ranges::find(parent.children_, &old, [](const auto& child) { return child.second.get(); })->second;
  parent.retire(std::exchange(place, std::move(layer)));
}

Interception& Module::interception(std::string_view op) {
  check(takes_hooks_, op, "Ebb does not see the calls of a ", type_name(*this),
        "; use a layer within it, put it in a Sequential, or derive it from nn::HookedModule");
  check(!is_replaced(), op, "the ", type_name(*this), " has been replaced; find the new module with get_submodule()");
  if (!interception_) interception_ = std::make_shared<Interception>();
  return *interception_;
}

bool Module::is_replaced() const { return interception_ && interception_->replacement; }

HookHandle Module::register_forward_pre_hook(Hook<Tensor> hook) {
  return interception("register_forward_pre_hook").before.add(std::move(hook));
}

HookHandle Module::register_forward_hook(Hook<Tensor, Tensor> hook) {
  return interception("register_forward_hook").after.add(std::move(hook));
}

bool Module::has_hooks() const {
  if (!interception_) return false;
  return !interception_->before.current().empty() || !interception_->after.current().empty() ||
         !interception_->weights.empty() || interception_->adapter;
}

Tensor Module::intercept(const Tensor& input, const Forward& forward) const {
  if (is_replaced()) return interception_->replacement(input);
  const auto take = [](Tensor& value, const Tensor& other) { value = other.defined() ? other : value; };
  Tensor x = input;
  for (const auto& hook : interception_->before.current()) take(x, (*hook)(x));
  std::optional<DerivedWeights> weights;
  if (!interception_->weights.empty()) weights.emplace(*interception_, is_training());
  Tensor y = forward(x);
  if (interception_->adapter) y = interception_->adapter(x, y);
  for (const auto& hook : interception_->after.current()) take(y, (*hook)(x, y));
  return y;
}

}  // namespace ebb::nn
