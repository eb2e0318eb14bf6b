#include <algorithm>
#include <ebb/autograd/variable.hpp>
#include <ebb/nn/detail/loose_modules.hpp>
#include <ebb/nn/detail/type_name.hpp>
#include <ebb/nn/module.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <unordered_set>

namespace ebb::nn {

using namespace detail;

namespace {

std::atomic<uint64_t> module_count = 0;

Tensors without_names(const Module::NamedTensors& named) {
  Tensors tensors;
  for (const auto& [name, tensor] : named) tensors.push_back(tensor);
  return tensors;
}

}  // namespace

Module::Module() : name_(std::make_shared<NamePart>()), birth_(++module_count) { list_loose(*this); }

// NOLINTNEXTLINE(bugprone-exception-escape): only if memory has run out
Module::Module(Module&& other) noexcept
    : entries_(std::move(other.entries_)),
      children_(std::move(other.children_)),
      retired_(std::move(other.retired_)),
      interception_(std::move(other.interception_)),
      name_(std::exchange(other.name_, std::make_shared<NamePart>())),
      takes_hooks_(other.takes_hooks_),
      can_redirect_(other.can_redirect_),
      is_replacement_(other.is_replacement_),
      training_(other.training_),
      birth_(other.birth_) {
  list_loose(*this, &other);
}

// NOLINTNEXTLINE(bugprone-exception-escape)
Module::~Module() {
  unlist_loose(*this);
  let_go_of_tensors();
}

void Module::let_go_of_tensors() {
  for (Entry& entry : entries_) {
    if (!entry.tensor.defined()) continue;
    TensorImpl& own = impl(entry.tensor);
    if (own.buffer_handle == &entry.tensor) own.buffer_handle = nullptr;
    if (own.name && own.name->parent == name_) own.name = nullptr;
    entry.tensor = Tensor();
  }
}

Tensors Module::parameters() const { return without_names(named_parameters()); }
Tensors Module::buffers() const { return without_names(named_buffers()); }
Module::NamedTensors Module::named_parameters() const { return distinct(Kind::parameter); }
Module::NamedTensors Module::named_buffers() const { return distinct(Kind::buffer); }

void Module::train(bool mode) {
  // A layer that only follows its holder's mode must still be found the next time.
  thread_local int depth = 0;
  if (depth == 0) note_managed(*this);
  const std::unique_ptr<int, void (*)(int*)> nested(&++depth, [](int* count) { --*count; });
  for (Module* layer : loose_modules_in(*this)) layer->train(mode);
  training_ = mode;
  for (const auto& [name, child] : children_) child->train(mode);
}

void Module::to(Device device) {
  convert([&](const Tensor& tensor, const Entry&) { return tensor.to(device); });
}

void Module::to(DType dtype) {
  check(is_floating_point(dtype), "to", "a module's dtype must be floating-point, got ", dtype);
  convert([&](const Tensor& tensor, const Entry& entry) {
    return is_floating_point(tensor.dtype()) ? tensor.to(entry.stays_wide ? widened(dtype) : dtype) : tensor;
  });
}

void Module::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

void Module::set_requires_grad(bool requires_grad) {
  for (const Tensor& parameter : parameters()) ebb::set_requires_grad(parameter, requires_grad);
}

void Module::tie_parameter(const std::string& name, const Tensor& source) {
  Entry* entry = find_entry(name);
  check(entry != nullptr && entry->kind == Kind::parameter && entry->tensor.defined(), "tie_parameter",
        "the module has no parameter \"", name, "\"");
  check(source.is_leaf(), "tie_parameter", "the source was computed from a variable; pass the variable itself");
  const Tensor& old = entry->tensor;
  const bool fits_device =
      source.device() == old.device() || source.device() == Device::meta || old.device() == Device::meta;
  check(source.shape() == old.shape() && source.dtype() == old.dtype() && fits_device, "tie_parameter", name, " is ",
        old.dtype(), old.shape(), " on ", old.device(), ", but the source is ", source.dtype(), source.shape(), " on ",
        source.device());
  check(impl(old).optimizer.expired() || !impl(source).optimizer.expired(), "tie_parameter",
        "an optimizer has already taken ", name,
        ", and would not train the source; tie them before making the optimizer");
  entry->tensor = source;
}

Module::Entry* Module::find_entry(std::string_view name) {
  for (Entry& entry : entries_) {
    if (entry.name == name) return &entry;
  }
  for (const auto& [child_name, child] : children_) {
    if (name.starts_with(child_name + ".")) return child->find_entry(name.substr(child_name.size() + 1));
  }
  return nullptr;
}

std::vector<std::pair<std::string, const Module*>> Module::named_modules() const {
  std::vector<std::pair<std::string, const Module*>> modules{{"", this}};
  for (const auto& [child_name, child] : children_) {
    for (const auto& [name, module] : child->named_modules())
      modules.emplace_back(name.empty() ? child_name : child_name + "." + name, module);
  }
  return modules;
}

std::vector<std::pair<std::string, Module*>> Module::named_modules() {
  std::vector<std::pair<std::string, Module*>> modules;
  for (const auto& [name, module] : std::as_const(*this).named_modules())
    modules.emplace_back(name, const_cast<Module*>(module));
  return modules;
}

Tensor Module::get_parameter(const std::string& name) const {
  for (const Entry& entry : all_entries()) {
    if (entry.kind == Kind::parameter && entry.name == name) return entry.tensor;
  }
  fail("get_parameter", "the module has no parameter \"", name, "\"");
}

const Tensor& Module::add_parameter(const std::string& name, const Tensor& values) {
  check_name(name);
  check(!values.defined() || values.is_leaf(), "add_parameter", "\"", name,
        "\" was computed from a variable; to share weights, add the variable itself and compute in operator()");
  give_name(entries_.emplace_back(Entry{name, values.defined() ? variable(values) : values, Kind::parameter}));
  return entries_.back().tensor;
}

const Tensor& Module::add_linear_weight(const std::string& name, const Tensor& values,
                                        const LinearWeightOptions& options) {
  const Tensor& weight = add_parameter(name, values);
  entries_.back().is_quantizable = true;
  entries_.back().is_transposed = options.transposed;
  return weight;
}

Tensor& Module::add_buffer(const std::string& name, const Tensor& values) {
  check_name(name);
  Tensor& buffer = entries_
                       .emplace_back(Entry{name, values.defined() && values.requires_grad() ? values.detach() : values,
                                           Kind::buffer})
                       .tensor;
  if (buffer.defined()) impl(buffer).buffer_handle = &buffer;
  give_name(entries_.back());
  return buffer;
}

Tensor& Module::add_statistic(const std::string& name, const Tensor& values) {
  Tensor& buffer = add_buffer(name, values);
  entries_.back().stays_wide = true;
  return buffer;
}

void Module::check_name(const std::string& name) const {
  check(!name.empty() && name.find('.') == std::string::npos, "add", "a name cannot be empty or contain a dot, got \"",
        name, "\"");
  const bool is_taken = std::ranges::any_of(entries_, [&](const Entry& entry) { return entry.name == name; }) ||
                        std::ranges::any_of(children_, [&](const auto& child) { return child.first == name; });
  check(!is_taken, "add", "the module already has a \"", name, "\"");
}

void Module::give_name(const Entry& entry) const {
  if (entry.tensor.defined() && !impl(entry.tensor).name)
    impl(entry.tensor).name = std::make_shared<NamePart>(NamePart{entry.name, name_, entry.kind == Kind::parameter});
}

Module& Module::adopt(const std::string& name, std::unique_ptr<Module> module) {
  check_name(name);
  *module->name_ = {name, name_};
  unlist_loose(*module);
  return *children_.emplace_back(name, std::move(module)).second;
}

void Module::refuse_unadded(const Module& layer) const {
  fail(type_name(*this), "it holds a ", type_name(layer),
       " that was never added, and so would not be trained, saved or moved with it; "
       "declare it as `",
       type_name(layer), "& layer = add(\"layer\", ...);`, or use nn::ModuleList for several");
}

void Module::collect(const std::string& prefix, std::vector<Entry>& entries) const {
  for (const Module* layer : loose_modules_in(*this)) {
    std::vector<Entry> held;
    layer->collect("", held);
    if (!held.empty()) refuse_unadded(*layer);
  }
  for (const Entry& entry : entries_) {
    if (entry.kind != Kind::derived && entry.tensor.defined())
      entries.push_back({prefix + entry.name, entry.tensor, entry.kind, entry.stays_wide, entry.quantized_columns});
  }
  for (const auto& [name, child] : children_) child->collect(prefix + name + ".", entries);
}

std::vector<Module::Entry> Module::all_entries() const {
  note_managed(*this);
  std::vector<Entry> entries;
  collect("", entries);
  return entries;
}

Module::NamedTensors Module::distinct(Kind kind) const {
  NamedTensors named;
  std::unordered_set<const TensorImpl*> seen;
  for (const Entry& entry : all_entries()) {
    const Kind own = entry.kind == Kind::parameter ? Kind::parameter : Kind::buffer;
    if (own == kind && seen.insert(&impl(entry.tensor)).second) named.emplace_back(entry.name, entry.tensor);
  }
  return named;
}

void Module::convert(const std::function<Tensor(const Tensor&, const Entry&)>& conversion) {
  // Every conversion comes before any change, so that a failure leaves the module as it was.
  const NoGrad no_grad;
  std::vector<std::array<Tensor, 3>> changes;
  for (const Entry& entry : all_entries()) {
    const Tensor gradient = entry.tensor.grad();
    changes.push_back({entry.tensor, conversion(entry.tensor, entry).detach(),
                       gradient.defined() ? conversion(gradient, entry) : gradient});
  }
  for (const auto& [tensor, values, gradient] : changes) {
    take_elements(tensor, values);
    impl(tensor).grad = gradient;
  }
}

}  // namespace ebb::nn

namespace ebb::detail {

std::vector<const Tensor*> buffers_in_place(const nn::Module& module) {
  std::vector<const Tensor*> buffers;
  for (const auto& [name, part] : module.named_modules()) {
    for (const nn::Module::Entry& entry : part->entries_) {
      if (entry.kind == nn::Module::Kind::buffer) buffers.push_back(&entry.tensor);
    }
  }
  return buffers;
}

}  // namespace ebb::detail
