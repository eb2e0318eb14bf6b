#pragma once

#include <ebb/tensor/device.hpp>
#include <ebb/tensor/dtype.hpp>
#include <ebb/tensor/error.hpp>
#include <ebb/tensor/scalar.hpp>
#include <ebb/tensor/shape.hpp>
#include <memory>
#include <optional>
#include <span>
#include <vector>

// C++20 reads `x[i, j]` as `x[j]`, and no overload can notice. These make an error of the compiler's warning.
#if defined(__clang__)
#pragma clang diagnostic error "-Wdeprecated-comma-subscript"
#elif defined(__GNUC__)
#pragma GCC diagnostic error "-Wcomma-subscript"
#endif

namespace ebb {

class IndexedTensor;
class Operand;

namespace indexing {
struct TensorIndex;
}

/// A list of subscripts, such as `{rows, Slice(), -1}`. subscripts.hpp has their kinds.
using Subscripts = std::vector<indexing::TensorIndex>;

namespace detail {
struct TensorImpl;
struct TensorAccess;
}  // namespace detail

/// For backward().
struct BackwardOptions {
  /// Keeps the graph for another backward pass. Defaults to create_graph.
  std::optional<bool> retain_graph{};
  /// Records the backward pass itself, so that the gradients can be differentiated.
  bool create_graph = false;
};

/// For index_add() and Tensor::index_add_().
struct IndexAddOptions {
  Scalar alpha = 1;
};

/// For Tensor::index_put_().
struct IndexPutOptions {
  /// Adds the values, also where an index repeats.
  bool accumulate = false;
};

/// A strided n-dimensional array. A Tensor is a handle: copies share the elements, and clone() copies them.
/// Negative dimensions and indices count from the end.
class Tensor {
 public:
  /// An undefined tensor, PyTorch's None. Anything but defined() and assignment throws.
  Tensor() = default;
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept = default;
  ~Tensor();

  /// Assigning to a variable rebinds the handle.
  // NOLINTBEGIN(misc-unconventional-assign-operator)
  Tensor& operator=(const Tensor& other) &;
  Tensor& operator=(Tensor&& other) & noexcept;
  /// Assigning to a view writes through it: `x[0] = y`, `x.slice(1, 0, 2) = 0`. Any other temporary is an error.
  void operator=(const Tensor& source) &&;
  void operator=(Scalar value) &&;
  // NOLINTEND(misc-unconventional-assign-operator)

  // Properties

  bool defined() const { return impl_ != nullptr; }
  DType dtype() const;
  Device device() const;
  const Shape& shape() const;
  const Strides& strides() const;
  /// The number of dimensions.
  int64_t dim() const;
  int64_t size(int64_t dim) const;
  int64_t numel() const;
  /// Whether the elements lie in row-major order without gaps.
  bool is_contiguous() const;

  // Views: the result shares this tensor's elements.

  /// One size may be -1. Copies only where no strides can express the new shape.
  [[nodiscard]] Tensor reshape(const Shape& shape) const&;
  /// Merges a range of dimensions, both ends included. Copies where reshape() would.
  [[nodiscard]] Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const&;
  /// Splits `dim` into `sizes`, of which one may be -1.
  [[nodiscard]] Tensor unflatten(int64_t dim, const Shape& sizes) const&;
  /// Drops those of `dims` that have size 1; by default, all that do.
  [[nodiscard]] Tensor squeeze(const Dims& dims = {}) const&;
  /// Adds a dimension of size 1.
  [[nodiscard]] Tensor unsqueeze(int64_t dim) const&;
  /// Swaps two dimensions.
  [[nodiscard]] Tensor transpose(int64_t dim0, int64_t dim1) const&;
  /// Dimension i of the result is dims[i] of this tensor.
  [[nodiscard]] Tensor permute(const Dims& dims) const&;
  /// Repeats dimensions of size 1, and adds leading ones. -1 keeps a size.
  [[nodiscard]] Tensor expand(const Shape& shape) const;
  /// Python's `start:end:step` along `dim`. Bounds are clamped, and the step is positive.
  [[nodiscard]] Tensor slice(int64_t dim, int64_t start, std::optional<int64_t> end = {}, int64_t step = 1) const&;
  /// Position `index` of `dim`, without that dimension.
  [[nodiscard]] Tensor select(int64_t dim, int64_t index) const&;
  [[nodiscard]] Tensor operator[](int64_t index) const& { return select(0, index); }
  [[nodiscard]] Tensor operator[](std::floating_point auto index) const& = delete;

  // Subscripts

  /// Python's `x[a, b, ...]`. It is a view, unless a subscript is a tensor. A mask waits for the GPU.
  [[nodiscard]] Tensor index(const Subscripts& subscripts) const&;
  /// A copy of what a mask or a tensor of positions picks. `x[mask] = 0` and `x[rows] += y` write to `x`.
  [[nodiscard]] IndexedTensor operator[](const Tensor& subscript) const&;

  // Conversions: all but clone() return this tensor where there is nothing to do.

  [[nodiscard]] Tensor to(DType dtype) const&;
  [[nodiscard]] Tensor to(Device device) const&;
  [[nodiscard]] Tensor contiguous() const&;
  [[nodiscard]] Tensor clone() const;

  // Writes. While gradients are on, they are recorded, and one to a variable is an error. So is a write that would go
  // to a copy in place of the original, as in `x.to(DType::f64).fill_(0)`.

  /// Broadcasts and converts `source`, which may overlap this tensor.
  const Tensor& copy_(const Tensor& source) const&;
  /// `value` must fit the dtype.
  const Tensor& fill_(Scalar value) const&;
  /// Python's `x[a, b, ...] = values`. It broadcasts and converts the values, which may be a number.
  const Tensor& index_put_(const Subscripts& subscripts, const Operand& values,
                           const IndexPutOptions& options = {}) const&;
  /// The functions of indexing.hpp and masking.hpp, in place.
  const Tensor& index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const&;
  const Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                           const IndexAddOptions& options = {}) const&;
  const Tensor& index_fill_(int64_t dim, const Tensor& index, Scalar value) const&;
  const Tensor& scatter_(int64_t dim, const Tensor& index, const Operand& src) const&;
  const Tensor& scatter_add_(int64_t dim, const Tensor& index, const Operand& src) const&;
  const Tensor& masked_fill_(const Tensor& mask, Scalar value) const&;

  // Reads

  /// The only element, converted to T, in whose range it must lie.
  template <Element T>
  T item() const {
    T value{};
    read_item(&value, dtype_of<T>());
    return value;
  }

  /// The elements in row-major order, converted to T.
  template <Element T>
  std::vector<T> to_vector() const {
    constexpr bool kIsBool = std::same_as<T, bool>;  // std::vector<bool> has no data()
    std::vector<std::conditional_t<kIsBool, uint8_t, T>> values(static_cast<size_t>(numel()));
    read_into(values.data(), dtype_of<T>());
    if constexpr (kIsBool) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// The memory of a contiguous CPU tensor of T, valid while a tensor shares it.
  template <Element T>
  std::span<T> data() const {
    return {static_cast<T*>(contiguous_data(dtype_of<T>())), static_cast<size_t>(numel())};
  }

  /// The address of the first element, on the tensor's device. Follow strides() from there.
  void* data_ptr() const;

  // Gradients

  /// Whether this is a variable(), or was computed from one while gradients were on.
  bool requires_grad() const;
  /// False for a tensor that was computed from a variable while gradients were on.
  bool is_leaf() const;
  /// The same elements, outside any graph.
  [[nodiscard]] Tensor detach() const&;
  /// What backward() has accumulated in this variable; undefined before that, and in other tensors.
  [[nodiscard]] Tensor grad() const;
  /// Replaces the gradient with one of the same shape, dtype and device, or clears it with `{}`.
  void set_grad(const Tensor& gradient) const;
  /// Adds this tensor's gradient to every variable behind it. With several elements it needs their `gradient`.
  void backward(const Tensor& gradient = {}, const BackwardOptions& options = {}) const;

  // The same for a temporary, which hands its elements on. A write to the result can then tell who else would see it.

  [[nodiscard]] Tensor reshape(const Shape& shape) &&;
  [[nodiscard]] Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) &&;
  [[nodiscard]] Tensor unflatten(int64_t dim, const Shape& sizes) &&;
  [[nodiscard]] Tensor squeeze(const Dims& dims = {}) &&;
  [[nodiscard]] Tensor unsqueeze(int64_t dim) &&;
  [[nodiscard]] Tensor transpose(int64_t dim0, int64_t dim1) &&;
  [[nodiscard]] Tensor permute(const Dims& dims) &&;
  [[nodiscard]] Tensor slice(int64_t dim, int64_t start, std::optional<int64_t> end = {}, int64_t step = 1) &&;
  [[nodiscard]] Tensor select(int64_t dim, int64_t index) &&;
  [[nodiscard]] Tensor operator[](int64_t index) &&;
  [[nodiscard]] Tensor operator[](std::floating_point auto index) && = delete;
  [[nodiscard]] Tensor to(DType dtype) &&;
  [[nodiscard]] Tensor to(Device device) &&;
  [[nodiscard]] Tensor contiguous() &&;
  [[nodiscard]] Tensor detach() &&;
  [[nodiscard]] Tensor index(const Subscripts& subscripts) &&;
  [[nodiscard]] IndexedTensor operator[](const Tensor& subscript) &&;
  const Tensor& copy_(const Tensor& source) &&;
  const Tensor& fill_(Scalar value) &&;
  const Tensor& index_put_(const Subscripts& subscripts, const Operand& values, const IndexPutOptions& options = {}) &&;
  const Tensor& index_copy_(int64_t dim, const Tensor& index, const Tensor& source) &&;
  const Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                           const IndexAddOptions& options = {}) &&;
  const Tensor& index_fill_(int64_t dim, const Tensor& index, Scalar value) &&;
  const Tensor& scatter_(int64_t dim, const Tensor& index, const Operand& src) &&;
  const Tensor& scatter_add_(int64_t dim, const Tensor& index, const Operand& src) &&;
  const Tensor& masked_fill_(const Tensor& mask, Scalar value) &&;

 private:
  friend detail::TensorAccess;

  void read_item(void* destination, DType dtype) const;
  void read_into(void* destination, DType dtype) const;
  void* contiguous_data(DType dtype) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// What `x[mask]` and `x[rows]` give: a Tensor with a copy of those elements. While it is a temporary, assigning to it
/// writes to `x`.
class IndexedTensor : public Tensor {
 public:
  /// One that stands for no other tensor.
  explicit IndexedTensor(Tensor values = {}) : Tensor(std::move(values)) {}
  IndexedTensor(const IndexedTensor&) = default;
  IndexedTensor(IndexedTensor&&) noexcept = default;
  ~IndexedTensor() = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator)
  IndexedTensor& operator=(const IndexedTensor&) & = default;
  IndexedTensor& operator=(IndexedTensor&&) & noexcept = default;
  IndexedTensor& operator=(const Tensor& other) &;
  void operator=(const Tensor& values) &&;
  void operator=(Scalar value) &&;
  // NOLINTEND(misc-unconventional-assign-operator)
  void operator+=(const Operand& other) &&;
  void operator-=(const Operand& other) &&;
  void operator*=(const Operand& other) &&;
  void operator/=(const Operand& other) &&;

 private:
  friend Tensor;

  IndexedTensor(Tensor source, const Tensor& subscript);
  void put(const Operand& values) const;

  Tensor source_, subscript_;
};

/// A list of tensors, as cat() and the optimizers take it.
using Tensors = std::vector<Tensor>;

}  // namespace ebb
