#pragma once

#include <ebb/autograd/hooks.hpp>
#include <ebb/tensor/state_dict.hpp>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

namespace ebb::nn {
class HookedModule;
class Module;
}  // namespace ebb::nn

namespace ebb::detail {

/// A virtual base lies after all members, so the address of this one tells where a model's object ends.
struct ModuleEnd {
  uintptr_t unused = 0;  // an empty base would have no place of its own
};

struct Interception;
struct ModuleMemory;
struct ModuleSurgery;
struct NamePart;

/// The buffers themselves, which stay where they are if the module moves or assigns to one.
std::vector<const Tensor*> buffers_in_place(const nn::Module& module);

}  // namespace ebb::detail

namespace ebb::nn {

/// For load_state_dict().
struct LoadStateDictOptions {
  /// If false, missing and unexpected names are returned and not refused.
  bool strict = true;
  /// If true, the module takes the state's tensors as its own, with their device and floating-point dtype, in place of
  /// copying from them. It then shares their elements with the state. Handles, ties and optimizers follow.
  bool assign = false;
};

/// The names that a state lacks, and those that only it has.
struct IncompatibleKeys {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

/// For Module::add_linear_weight().
struct LinearWeightOptions {
  /// The matrix is [in, out]. Its quantized form still has a row for each output.
  bool transposed = false;
};

/// What Sequential needs of a module or a function.
template <class Layer>
concept MapsTensor = std::is_invocable_r_v<Tensor, Layer&, const Tensor&>;

/// The base of layers and models. It owns what is add()ed to it, under PyTorch's dotted names:
///
///     struct Net : nn::Module {
///       nn::Linear& fc = add("fc", nn::Linear(4, 2));
///       Tensor operator()(const Tensor& x) const { return relu(fc(x)); }
///     };
///
/// A module can be moved, which keeps such references valid, but not copied. If it holds a layer with tensors that it
/// has not added, whatever would pass over that layer throws.
class Module : protected virtual detail::ModuleEnd {
 public:
  using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

  Module();
  Module(Module&& other) noexcept;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module();

  /// The module's own, then each submodule's, in the order of adding. A shared tensor appears once.
  [[nodiscard]] Tensors parameters() const;
  NamedTensors named_parameters() const;
  /// The same for what add_buffer() has added.
  [[nodiscard]] Tensors buffers() const;
  NamedTensors named_buffers() const;

  /// Every parameter and buffer, detached but sharing its elements: clone() them to keep a snapshot.
  [[nodiscard]] StateDict state_dict() const;
  /// Copies values in, converting dtype and device. On any mismatch it lists them all, and changes nothing.
  IncompatibleKeys load_state_dict(const StateDict& state, const LoadStateDictOptions& options = {});
  /// What load_state_dict() would refuse.
  [[nodiscard]] StateProblems check_state_dict(const StateDict& state, const LoadStateDictOptions& options = {}) const;

  /// Sets the mode here and in every submodule. A module starts in training mode.
  virtual void train(bool mode = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  /// These keep each tensor's identity, so handles and optimizers follow. A dtype applies to floating-point tensors.
  void to(Device device);
  void to(DType dtype);

  /// Clears every parameter's gradient.
  void zero_grad();
  /// Freezes or thaws every parameter. For a single one, see ebb::set_requires_grad().
  void set_requires_grad(bool requires_grad);

  /// Makes the parameter with this dotted name the very same tensor as `source`, which has its shape, dtype and device.
  /// If an optimizer has taken that parameter, one must have taken `source` too.
  void tie_parameter(const std::string& name, const Tensor& source);

  /// This module, named "", and all below it.
  std::vector<std::pair<std::string, const Module*>> named_modules() const;
  std::vector<std::pair<std::string, Module*>> named_modules();
  /// The parameter with this dotted name, such as "gru.weight_hh_l0".
  [[nodiscard]] Tensor get_parameter(const std::string& name) const;
  /// The submodule with this dotted name, such as "layer1.0.conv", which must be a `Layer`.
  template <std::derived_from<Module> Layer = Module>
  Layer& get_submodule(const std::string& name) const {
    auto* layer = dynamic_cast<Layer*>(&submodule("get_submodule", name));
    if (layer == nullptr) refuse_type(name);
    return *layer;
  }
  /// Puts `layer` in the place of the submodule with this dotted name, whose tensors are let go. If the two have one
  /// type, references to the old one now refer to the new. Otherwise both must map a tensor to a tensor, and the old
  /// one must be able to take hooks. Calls of it then go to the new one.
  template <std::derived_from<Module> Layer>
  Layer& set_submodule(const std::string& name, Layer layer);

  /// `hook(input)` runs before each call, and `hook(input, output)` after it. They see the first argument and the first
  /// result. Ebb's layers take hooks, and so do the steps of a Sequential and any HookedModule. Other modules throw.
  HookHandle register_forward_pre_hook(Hook<Tensor> hook);
  HookHandle register_forward_hook(Hook<Tensor, Tensor> hook);
  /// Whether a hook, a weight norm or an adapter of its own changes what a call does.
  bool has_hooks() const;

 protected:
  using Forward = std::function<Tensor(const Tensor&)>;
  /// A function that calls a submodule, with its hooks, or else what has replaced it.
  template <std::derived_from<Module> Layer>
  static Forward caller_of(Layer& layer);

  /// Takes a submodule in. The reference lasts as long as this module.
  template <std::derived_from<Module> Layer>
  Layer& add(const std::string& name, Layer layer) {
    return static_cast<Layer&>(adopt(name, std::make_unique<Layer>(std::move(layer))));
  }

  /// A tensor to train: `values` becomes a variable, unless it is one. An undefined tensor stands for an absent one.
  const Tensor& add_parameter(const std::string& name, const Tensor& values);
  /// A parameter that nn::quantize() may replace, if it is a matrix. Pass it only to linear(), which takes either form.
  const Tensor& add_linear_weight(const std::string& name, const Tensor& values,
                                  const LinearWeightOptions& options = {});
  /// State that is saved and moved but not trained.
  Tensor& add_buffer(const std::string& name, const Tensor& values);
  /// A buffer of running statistics. Small updates are lost in f16 and bf16, so to() keeps it in f32 at least.
  Tensor& add_statistic(const std::string& name, const Tensor& values);

 private:
  friend HookedModule;
  friend struct detail::ModuleMemory;
  friend struct detail::ModuleSurgery;
  friend std::vector<const Tensor*> detail::buffers_in_place(const Module& module);

  enum class Kind : uint8_t {
    parameter,
    buffer,
    derived,   // is computed for each call
    constant,  // a buffer that no call changes
    format,    // a constant that a state must agree with
  };
  struct Entry {
    std::string name;
    Tensor tensor;
    Kind kind;
    bool stays_wide = false;
    int64_t quantized_columns = 0;  // if it has the blocks of a matrix
    bool is_quantizable = false, is_transposed = false;
  };

  void check_name(const std::string& name) const;
  void give_name(const Entry& entry) const;
  Module& adopt(const std::string& name, std::unique_ptr<Module> module);
  [[noreturn]] void refuse_unadded(const Module& layer) const;
  Entry* find_entry(std::string_view name);
  void collect(const std::string& prefix, std::vector<Entry>& entries) const;
  std::vector<Entry> all_entries() const;
  NamedTensors distinct(Kind kind) const;
  void convert(const std::function<Tensor(const Tensor&, const Entry&)>& conversion);

  Module& submodule(std::string_view op, const std::string& name) const;
  [[noreturn]] void refuse_type(const std::string& name) const;
  void note_renewal(Module& fresh, std::unique_ptr<Module> old);
  void redirect(const std::string& name, std::unique_ptr<Module> layer, Forward call);
  void retire(std::unique_ptr<Module> old);
  void let_go_of_tensors();
  detail::Interception& interception(std::string_view op);
  bool is_replaced() const;
  [[nodiscard]] Tensor intercept(const Tensor& input, const Forward& forward) const;

  std::list<Entry> entries_;  // a list, so that references to its tensors survive additions and moves
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
  std::vector<std::unique_ptr<Module>> retired_;  // replaced, but references may still lead to them
  std::shared_ptr<detail::Interception> interception_;
  std::shared_ptr<detail::NamePart> name_;  // with which the names of its tensors begin
  bool takes_hooks_ = false;
  bool can_redirect_ = false;
  bool is_replacement_ = false;  // set_submodule() has put it in its place
  bool training_ = true;
  uint64_t birth_;  // larger for later modules; a move keeps it
  std::vector<uintptr_t> stale_words_;
};

/// A module that takes hooks, because its operator() goes through hooked(). All of Ebb's layers are such.
class HookedModule : public Module {
 public:
  /// With several, only a module of the same type can replace this one.
  enum class Arguments : uint8_t { one, several };

  HookedModule() : HookedModule(Arguments::one) {}
  explicit HookedModule(Arguments arguments) {
    takes_hooks_ = true;
    can_redirect_ = arguments == Arguments::one;
  }

 protected:
  /// `function(input, rest...)` between the hooks.
  template <class F, class... Rest>
  [[nodiscard]] Tensor hooked(const F& function, const Tensor& input, const Rest&... rest) const {
    if (!interception_) return function(input, rest...);
    return intercept(input, [&](const Tensor& x) { return function(x, rest...); });
  }
};

template <std::derived_from<Module> Layer>
Module::Forward Module::caller_of(Layer& layer) {
  Module& module = layer;
  module.takes_hooks_ = module.can_redirect_ = true;
  return [&layer, &module](const Tensor& x) -> Tensor {
    if (!module.interception_ || (std::derived_from<Layer, HookedModule> && !module.is_replaced())) return layer(x);
    return module.intercept(x, std::ref(layer));
  };
}

template <std::derived_from<Module> Layer>
Layer& Module::set_submodule(const std::string& name, Layer layer) {
  if (Module& old = submodule("set_submodule", name); typeid(old) == typeid(Layer)) {
    auto* place = dynamic_cast<Layer*>(&old);
    auto moved = std::make_unique<Layer>(std::move(*place));
    std::destroy_at(place);
    Layer& fresh = *std::construct_at(place, std::move(layer));
    note_renewal(fresh, std::move(moved));
    return fresh;
  }
  auto owned = std::make_unique<Layer>(std::move(layer));
  Layer& added = *owned;
  Forward call;
  if constexpr (MapsTensor<Layer>) call = caller_of(added);
  redirect(name, std::move(owned), std::move(call));
  return added;
}

}  // namespace ebb::nn
