// The methods of Tensor that return views.

#include <algorithm>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/core/trace_span.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/graph_trace.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor view(const Tensor& base, const Movement& movement, const Shape& shape, const Strides& strides,
            int64_t offset = 0) {
  const Array& source = array(base);
  // An empty view may start past the end of the storage.
  Tensor result = make_view({source.address_at(product(shape) == 0 ? 0 : offset), source.dtype, shape, strides}, base);
  // A view concerns only autograd and the hooks.
  if ((impl(base).grad_slot && is_grad_enabled()) || is_traced()) dispatch(movement, {base}, {result});
  return result;
}

/// A graph needs the bounds as they were given, since another size may not cut them short.
[[gnu::cold, gnu::noinline]] Tensor traced_slice(const Tensor& base, const Slice& slice) {
  return trace_as("slice", {base},
                  {{"dim", slice.dim}, {"start", slice.start}, {"end", slice.end}, {"step", slice.step}},
                  [&] { return base.slice(slice.dim, slice.start, slice.end, slice.step); });
}

Shape with_inferred_size(const Shape& requested, const Shape& current) {
  Shape shape = requested;
  int64_t* unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) {
    *unknown = 1;
    check(std::ranges::none_of(shape, [](int64_t size) { return size <= 0; }), "reshape", "cannot infer the -1 in ",
          requested, ": the other sizes must be positive");
  }
  check_shape("reshape", shape);
  if (unknown != shape.end()) *unknown = product(current) / product(shape);
  check(product(shape) == product(current), "reshape", "cannot arrange the ", product(current), " elements of ",
        current, " as ", requested);
  return shape;
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape) const& {
  if (shape == this->shape()) return *this;
  const Shape target = with_inferred_size(shape, this->shape());
  if (const auto new_strides = reshaped_strides(this->shape(), strides(), target)) {
    return view(*this, {Reshape{}}, target, *new_strides);
  }
  return noted_as_copy("reshape", *this, view(contiguous(), {Reshape{}}, target, contiguous_strides(target)));
}

Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const& {
  const int64_t first = wrap_dim("flatten", start_dim, shape());
  const int64_t last = wrap_dim("flatten", end_dim, shape());
  check(first <= last, "flatten", "start_dim ", start_dim, " comes after end_dim ", end_dim, " in shape ", shape());
  Shape merged = dim() == 0 ? Shape{1} : shape();
  for (int64_t dim = last; dim > first; --dim) {
    merged[dim - 1] *= merged[dim];
    merged.erase(dim);
  }
  return reshape(merged);
}

Tensor Tensor::unflatten(int64_t dim, const Shape& sizes) const& {
  check(this->dim() > 0 && !sizes.empty(), "unflatten", "cannot split a dimension of shape ", shape(), " into ", sizes);
  dim = wrap_dim("unflatten", dim, shape());
  Shape split = shape();
  split.erase(dim);
  int64_t position = dim;
  for (const int64_t part : with_inferred_size(sizes, {size(dim)})) split.insert(position++, part);
  return reshape(split);
}

Tensor Tensor::squeeze(const Dims& dims) const& {
  const DimSet candidates("squeeze", dims, shape());
  Shape kept;
  for (int64_t dim = 0; dim < this->dim(); ++dim) {
    if (size(dim) != 1 || !candidates.contains(dim)) kept.push_back(size(dim));
  }
  return reshape(kept);
}

Tensor Tensor::unsqueeze(int64_t dim) const& {
  const int64_t places = this->dim() + 1;
  check(dim >= -places && dim < places, "unsqueeze", "dimension ", dim, " is out of range for shape ", shape());
  Shape widened = shape();
  widened.insert(dim < 0 ? dim + places : dim, 1);
  return reshape(widened);
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const& {
  const int64_t first = wrap_dim("transpose", dim0, shape());
  const int64_t second = wrap_dim("transpose", dim1, shape());
  if (first == second) return *this;
  Permute permutation{row_major_order(dim())};
  Shape new_shape = shape();
  Strides new_strides = strides();
  for (IntList* list : std::array<IntList*, 3>{&permutation.dims, &new_shape, &new_strides})
    std::swap((*list)[first], (*list)[second]);
  return view(*this, {permutation}, new_shape, new_strides);
}

Tensor Tensor::permute(const Dims& dims) const& {
  check(dims.size() == dim(), "permute", dims, " does not list each dimension of shape ", shape());
  check_dims("permute", dims, shape());
  Permute permutation;
  Shape new_shape;
  Strides new_strides;
  for (const int64_t dim : dims) {
    permutation.dims.push_back(wrap_dim("permute", dim, shape()));
    new_shape.push_back(shape()[dim]);
    new_strides.push_back(strides()[dim]);
  }
  return view(*this, {permutation}, new_shape, new_strides);
}

Tensor Tensor::expand(const Shape& shape) const {
  Shape target = shape;
  for (int64_t dim = -std::min(this->dim(), target.size()); dim < 0; ++dim) {
    if (target[dim] == -1) target[dim] = size(dim);
  }
  if (target == this->shape()) return *this;
  check_shape("expand", target);
  check(broadcasts_to(this->shape(), target), "expand", "cannot expand ", this->shape(), " to ", shape);
  return view(*this, {Expand{}}, target, array(*this).strides_for(target));
}

Tensor Tensor::slice(int64_t dim, int64_t start, std::optional<int64_t> end, int64_t step) const& {
  check(this->dim() > 0, "slice", "a tensor of shape [] has no dimension to slice");
  check(step > 0, "slice", "the step must be positive, got ", step);
  dim = wrap_dim("slice", dim, shape());
  if (is_tracing_graph()) return traced_slice(*this, {dim, start, end.value_or(INT64_MAX), step});
  const int64_t length = size(dim);
  const auto bound = [&](int64_t index) { return std::clamp<int64_t>(index < 0 ? index + length : index, 0, length); };
  start = bound(start);
  const int64_t stop = std::max(bound(end.value_or(length)), start);
  step = std::min(step, std::max<int64_t>(length, 1));  // a longer one picks the same, and could overflow the stride

  Shape new_shape = shape();
  Strides new_strides = strides();
  new_shape[dim] = ceil_div(stop - start, step);
  new_strides[dim] *= step;
  return view(*this, {Slice{dim, start, stop, step}}, new_shape, new_strides, start * strides()[dim]);
}

Tensor Tensor::select(int64_t dim, int64_t index) const& {
  check(this->dim() > 0, "select", "a tensor of shape [] has no dimension to index; read it with item()");
  const int64_t length = size(wrap_dim("select", dim, shape()));
  check(index >= -length && index < length, "select", "index ", index, " is out of range for dimension ", dim,
        " of shape ", shape());
  const int64_t position = index < 0 ? index + length : index;
  return slice(dim, position, position + 1).squeeze(dim);
}

}  // namespace ebb
