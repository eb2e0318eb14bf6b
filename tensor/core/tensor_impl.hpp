#pragma once

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/storage.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

struct Call;

/// Autograd's foothold in a tensor. A tensor has one exactly when it requires a gradient.
class GradSlot {
 public:
  virtual ~GradSlot() = default;
  virtual bool is_leaf() const = 0;
  /// A slot at which backward() throws, for a tensor that enters or leaves a frozen step.
  virtual std::shared_ptr<GradSlot> dead_end() const = 0;
};

/// What the core asks of autograd, which a program need not link. It is set before any tensor has a slot.
struct AutogradHooks {
  /// Gives slots to the outputs of a call that has an input with one.
  void (*record)(const Call& call);
  /// Makes a write in place part of the graph. `written` is another name for the target's elements, with the slot of
  /// their new values.
  void (*record_write)(const Tensor& target, const Tensor& written, bool follows_old_values);
  /// Gives a view a slot that leads to its base's present one.
  void (*renew_view)(const Tensor& view);
  void (*backward)(const Tensor& root, const Tensor& gradient, const BackwardOptions& options);
};
AutogradHooks& autograd_hooks();

/// The end of a dotted name. A module's part gets its text and its parent when another module adds that one.
struct NamePart {
  std::string text{};
  std::shared_ptr<const NamePart> parent{};
  bool is_parameter = false;
};

struct TensorImpl {
  TensorImpl(const Array& elements, std::shared_ptr<Storage> owner) : array(elements), storage(std::move(owner)) {}

  Array array;  // its address counts from the start of the storage, which may not have memory yet
  std::shared_ptr<Storage> storage;
  std::shared_ptr<GradSlot> grad_slot{};  // read it through slot_of()
  size_t slot_output = 0;                 // which of the slot's outputs this tensor is
  /// Of a view: the tensor that it shows a part of, which is no view. A recorded write goes into the base's history.
  Tensor base{};
  /// How many writes the slot knows of. A view whose count is behind its base's needs a new slot.
  uint32_t recorded_writes = 0;
  /// It shares its elements with a tensor of a graph that would not learn of a write to it.
  bool is_unlinked_alias = false;
  Tensor grad{};
  std::weak_ptr<void> optimizer{};         // lives as long as the last optimizer that took it
  const Tensor* buffer_handle = nullptr;   // the handle by which a module has it as a buffer
  std::shared_ptr<const NamePart> name{};  // by which the first module that added it knows it
};

struct TensorAccess {
  static std::shared_ptr<TensorImpl>& pointer(Tensor& tensor) { return tensor.impl_; }
  static const std::shared_ptr<TensorImpl>& pointer(const Tensor& tensor) { return tensor.impl_; }
};

[[noreturn, gnu::cold]] void fail_undefined(std::string_view op);

inline void check_defined(std::string_view op, const Tensor& tensor) {
  if (!tensor.defined()) fail_undefined(op);
}

inline TensorImpl& impl(const Tensor& tensor) {
  check_defined("Tensor", tensor);
  return *TensorAccess::pointer(tensor);
}

/// False also if its base has since taken other elements.
inline bool is_view(const Tensor& tensor) {
  const TensorImpl& own = impl(tensor);
  return own.base.defined() && impl(own.base).storage == own.storage;
}

/// The tensor itself, unless it is a view.
inline const Tensor& base_of(const Tensor& tensor) { return is_view(tensor) ? impl(tensor).base : tensor; }

/// Null unless the tensor requires a gradient.
inline const std::shared_ptr<GradSlot>& slot_of(const Tensor& tensor) {
  const TensorImpl& own = impl(tensor);
  if (own.base.defined() && impl(own.base).recorded_writes != own.recorded_writes) autograd_hooks().renew_view(tensor);
  return own.grad_slot;
}

/// For its dtype, shape and strides. Its address is only an offset.
inline const Array& array(const Tensor& tensor) { return impl(tensor).array; }

/// `view`, whose address counts from the start of `storage`, with its full address.
inline Array located(Array view, const Storage& storage) {
  view.address = storage.address() + view.address.offset;
  return view;
}
/// For comparing addresses. The memory itself may not be ready.
inline Array located(const Tensor& tensor) { return located(array(tensor), *impl(tensor).storage); }
/// For touching the memory, once any kernels that a captured step has held back on it have run.
Array elements(const Tensor& tensor, Access access);

/// Whether two handles are copies of each other.
inline bool same_tensor(const Tensor& a, const Tensor& b) {
  return TensorAccess::pointer(a) == TensorAccess::pointer(b);
}

/// A tensor over existing storage, outside any graph.
Tensor make_tensor(const Array& array, std::shared_ptr<Storage> storage);

/// Other elements of the storage of `source`. The caller gives it its slot.
Tensor make_view(const Array& array, const Tensor& source);
/// Whether no other tensor or graph can see the elements. A base that only this view keeps alive does not count.
bool owns_elements_alone(const Tensor& tensor);

/// An uninitialized tensor whose dimensions lie in memory in `order`, outermost first.
Tensor allocate(const Shape& shape, const Dims& order, DType dtype, Device device);
Tensor allocate(const Shape& shape, DType dtype, Device device);

/// A differentiable copy with the given layout and dtype.
Tensor copy_as(const Tensor& source, const Dims& order, DType dtype);
/// Whether it is dense in `order`.
bool is_in_order(const Tensor& tensor, const Dims& order);
/// `source` if it is dense in `order`, else such a copy.
Tensor in_order(const Tensor& source, const Dims& order);
/// to() with both, in the order that works if one of the two devices has no f64.
Tensor moved_as(const Tensor& source, Device device, DType dtype);
/// Whether writing `destination` element by element could change `source` before it is read.
bool could_be_overwritten(const Tensor& source, const Tensor& destination);
inline Tensor safe_from_writes(const Tensor& source, const Tensor& destination) {
  return could_be_overwritten(source, destination) ? source.clone() : source;
}

/// Makes `tensor` another name for the elements of `values`. It keeps its identity, so its handles follow.
inline void take_elements(const Tensor& tensor, const Tensor& values) {
  if (impl(tensor).storage != impl(values).storage) impl(tensor).storage->begin_generation();
  if (impl(tensor).storage->is_weight()) impl(values).storage->mark_as_weight();
  impl(tensor).array = array(values);
  impl(tensor).storage = impl(values).storage;
  impl(tensor).base = Tensor();
}

}  // namespace ebb::detail
