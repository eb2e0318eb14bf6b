// Python's subscripts. Integers, slices and None make a view. Tensors then pick from that by one Gather or Scatter.

#include <algorithm>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/subscripts.hpp>

namespace ebb {

using namespace detail;
using indexing::TensorIndex;

namespace {

bool is_mask(const Tensor& index) { return index.dtype() == DType::boolean; }

int64_t dims_taken(const TensorIndex& subscript) {
  if (const auto* index = std::get_if<Tensor>(&subscript.value)) return is_mask(*index) ? index->dim() : 1;
  return std::holds_alternative<int64_t>(subscript.value) || std::holds_alternative<indexing::Slice>(subscript.value)
             ? 1
             : 0;
}

/// A tensor among the subscripts, and the dimensions of the view that it picks from.
struct Picker {
  int64_t end() const { return dim + (is_mask(index) ? index.dim() : 1); }
  /// Such a one acts as an integer, and has no say in where the picked dimensions go.
  bool is_number() const { return index.dim() == 0; }

  Tensor index;
  int64_t dim;
};

struct Subscripted {
  Subscripted(std::string_view name, const Tensor& input, const Subscripts& subscripts) : op(name), view(input) {
    int64_t spare = input.dim();
    for (const TensorIndex& subscript : subscripts) spare -= dims_taken(subscript);
    check(spare >= 0, op, "the subscripts are for ", input.dim() - spare, " dimensions, but the shape is ",
          input.shape());
    int64_t dim = 0;
    bool has_ellipsis = false;
    for (const auto& [value] : subscripts) {
      if (const auto* position = std::get_if<int64_t>(&value)) {
        view = view.select(dim, *position);
      } else if (const auto* slice = std::get_if<indexing::Slice>(&value)) {
        view = view.slice(dim++, slice->start, slice->stop, slice->step);
      } else if (const auto* index = std::get_if<Tensor>(&value)) {
        dim = add_picker(*index, dim).end();
      } else if (std::holds_alternative<std::nullopt_t>(value)) {
        view = view.unsqueeze(dim++);
      } else {
        check(!std::exchange(has_ellipsis, true), op, "there can be only one Ellipsis");
        dim += spare;
      }
    }
  }

  const Picker& add_picker(const Tensor& index, int64_t dim) {
    check(is_mask(index) || index.dtype() == DType::i32 || index.dtype() == DType::i64, op,
          "an index must be i32, i64 or bool, got ", index.dtype());
    if (index.device() != Device::cpu && index.device() != view.device()) fail_devices(op, {view, index});
    if (is_mask(index) && index.dim() == 0) {
      view = view.unsqueeze(dim);
      return pickers.emplace_back(Picker{index.unsqueeze(0), dim});
    }
    check(!is_mask(index) || std::equal(index.shape().begin(), index.shape().end(), view.shape().begin() + dim), op,
          "a mask of shape ", index.shape(), " does not match shape ", view.shape(), " from dimension ", dim);
    return pickers.emplace_back(Picker{index, dim});
  }

  std::string_view op;
  Tensor view;
  std::vector<Picker> pickers;
};

/// The picked dimensions side by side, and positions that count through them in row-major order.
struct Picked {
  explicit Picked(const Subscripted& subscripted) {
    Dims picked;
    Dims order;
    std::optional<int64_t> place;  // among the dimensions that stay
    bool are_neighbours = true;
    int64_t next = 0;
    for (const Picker& picker : subscripted.pickers) {
      while (next < picker.dim) order.push_back(next++);
      while (next < picker.end()) picked.push_back(next++);
      if (picker.is_number()) continue;
      are_neighbours = are_neighbours && place.value_or(order.size()) == order.size();
      place = order.size();
    }
    while (next < subscripted.view.dim()) order.push_back(next++);
    first = are_neighbours ? place.value_or(0) : 0;
    last = first - 1;
    for (const int64_t dim : picked) order.insert(++last, dim);
    view = subscripted.view.permute(order);
    add_positions(subscripted);
    for (int64_t dim = 0; dim < first; ++dim) shape.push_back(view.size(dim));
    for (const int64_t size : positions.shape()) shape.push_back(size);
    for (int64_t dim = last + 1; dim < view.dim(); ++dim) shape.push_back(view.size(dim));
  }

  void add_positions(const Subscripted& subscripted) {
    const auto& [op, whole, pickers] = subscripted;
    for (const Picker& picker : pickers) {
      Tensor own = (is_mask(picker.index) ? true_positions(picker.index) : picker.index).to(whole.device());
      const int64_t count = is_mask(picker.index) ? picker.index.numel() : whole.size(picker.dim);
      if (pickers.size() > 1 && !is_mask(picker.index)) {
        // Looking each index up checks it against its own dimension.
        const Tensor table = spread(op, arange(count, {.device = whole.device()}), picker.dim, whole.shape());
        Shape line = whole.shape();
        std::ranges::fill(line, 1);
        own = gather_as({op, picker.dim, false, true}, table, spread(op, own.flatten(), picker.dim, line))
                  .reshape(own.shape());
      }
      if (positions.defined()) broadcast_shapes(op, positions.shape(), own.shape());
      positions = positions.defined() ? positions * count + own : own;
    }
    are_checked = pickers.size() > 1 || is_mask(pickers[0].index);
  }

  struct Lookup {
    Tensor table, index;
    int64_t dim;
  };

  /// The picked dimensions as one. If that would copy far more than is picked, all dimensions as they lie in memory.
  Lookup lookup(std::string_view op) const {
    constexpr int64_t kSparse = 4;
    const Array& elements = array(view);
    bool would_copy = false;
    for (int64_t dim = first; dim < last; ++dim)
      would_copy |= elements.strides[dim] != elements.strides[dim + 1] * elements.shape[dim + 1];
    if (!would_copy || !is_dense(elements) || kSparse * product(shape) >= view.numel()) {
      const Tensor table = view.flatten(first, last);
      return {table, spread(op, positions.flatten(), first, table.shape()), first};
    }
    Tensor offsets = zeros({}, {DType::i64, view.device()});
    Tensor rest = positions.flatten();
    for (int64_t dim = last; dim >= first; rest = floor_divide(rest, view.size(dim--)))
      offsets = offsets + remainder(rest, view.size(dim)) * elements.strides[dim];
    const auto steps = [&](int64_t dim) {
      return arange(view.size(dim), {.device = view.device()}) * elements.strides[dim];
    };
    for (int64_t dim = first - 1; dim >= 0; --dim) offsets = (steps(dim).unsqueeze(1) + offsets).flatten();
    for (int64_t dim = last + 1; dim < view.dim(); ++dim) offsets = (offsets.unsqueeze(1) + steps(dim)).flatten();
    return {view.permute(elements.order()).flatten(), offsets, 0};
  }

  Tensor view, positions;
  int64_t first = 0, last = 0;
  Shape shape;  // of the selection
  bool are_checked = false;
};

/// `values` in the target's dtype and on its device, without the leading ones that `shape` has no room for.
Tensor values_for(const Operand& values, const Tensor& target, const Shape& shape) {
  if (!values.tensor().defined()) {
    check_fits("index_put", values.number(), target.dtype());
    return full({}, values.number(), {target.dtype(), target.device()});
  }
  Tensor fitted = values.tensor();
  while (fitted.dim() > shape.size() && fitted.size(0) == 1) fitted = fitted.squeeze(0);
  check(broadcasts_to(fitted.shape(), shape), "index_put", "cannot write shape ", values.tensor().shape(), " into ",
        shape);
  return fitted.to(target.dtype()).to(target.device());
}

/// One value for all that a mask picks needs no positions, and so no wait for their count.
void fill_masked(const Tensor& view, const Picker& picker, const Operand& value) {
  Tensor mask = picker.index.to(view.device());
  for (int64_t dim = picker.end(); dim < view.dim(); ++dim) mask = mask.unsqueeze(-1);
  view.copy_(where(mask, values_for(value, view, {}), view));
}

}  // namespace

Tensor Tensor::index(const Subscripts& subscripts) const& {
  constexpr std::string_view kName = "index";
  const Subscripted subscripted(kName, *this, subscripts);
  if (subscripted.pickers.empty()) return subscripted.view;
  const Picked picked(subscripted);
  const auto [table, index, dim] = picked.lookup(kName);
  const Tensor result = gather_as({kName, dim, picked.are_checked, true}, table, index);
  return noted_as_copy(kName, *this, result.reshape(picked.shape));
}

const Tensor& Tensor::index_put_(const Subscripts& subscripts, const Operand& values,
                                 const IndexPutOptions& options) const& {
  constexpr std::string_view kName = "index_put";
  const Subscripted subscripted(kName, *this, subscripts);
  const auto& [op, view, pickers] = subscripted;
  const bool is_one_value = !values.tensor().defined() || values.tensor().numel() == 1;
  if (pickers.empty()) {
    const Tensor source = values_for(values, view, view.shape());
    options.accumulate ? view += source : view.copy_(source);
  } else if (pickers.size() == 1 && is_mask(pickers[0].index) && is_one_value && !options.accumulate) {
    fill_masked(view, pickers[0], values);
  } else {
    const Picked picked(subscripted);
    const auto [table, index, dim] = picked.lookup(kName);
    const Tensor source = values_for(values, view, picked.shape).expand(picked.shape).reshape(index.shape());
    const Scatter scatter{kName, dim, options.accumulate ? ScatterOp::add : ScatterOp::overwrite, picked.are_checked,
                          true};
    if (impl(table).storage == impl(view).storage) {
      scatter_in_place(scatter, table, index, source);
    } else {
      picked.view.copy_(scatter_onto(scatter, table, index, source).reshape(picked.view.shape()));
    }
  }
  return *this;
}

IndexedTensor Tensor::operator[](const Tensor& subscript) const& { return {*this, subscript}; }
IndexedTensor Tensor::operator[](const Tensor& subscript) && { return {std::move(*this), subscript}; }

IndexedTensor::IndexedTensor(Tensor source, const Tensor& subscript)
    : Tensor(source.index({subscript})), source_(std::move(source)), subscript_(subscript) {}

void IndexedTensor::put(const Operand& values) const {
  check(source_.defined(), "index_put", "the write would go to a temporary that nothing else can see");
  check_not_last_handle("index_put", source_);
  source_.index_put_({subscript_}, values);
}

// NOLINTBEGIN(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment)
IndexedTensor& IndexedTensor::operator=(const Tensor& other) & { return *this = IndexedTensor(other); }
void IndexedTensor::operator=(const Tensor& values) && { put(values); }
void IndexedTensor::operator=(Scalar value) && { put(value); }
// NOLINTEND(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment)

void IndexedTensor::operator+=(const Operand& other) && { put(*this += other); }
void IndexedTensor::operator-=(const Operand& other) && { put(*this -= other); }
void IndexedTensor::operator*=(const Operand& other) && { put(*this *= other); }
void IndexedTensor::operator/=(const Operand& other) && { put(*this /= other); }

}  // namespace ebb
