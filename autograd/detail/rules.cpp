// The derivatives of the plain primitives. Those of Map, the fused ones and Linalg have files of their own.

#include <ebb/autograd/detail/rules.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/softmax.hpp>
#include <utility>

namespace ebb::detail {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

Dims inverse(const Dims& permutation) {
  Dims result = permutation;
  for (int64_t dim = 0; dim < permutation.size(); ++dim) result[permutation[dim]] = dim;
  return result;
}

}  // namespace

Tensor rule(const Movement& movement, PrimitiveNode& node, const Tensor& g, size_t i) {
  const Shape& shape = node.geometry(i).shape;
  return std::visit(
      Overloaded{
          [&](const Reshape&) { return g.reshape(shape); },
          [&](const Expand&) { return g; },
          [&](const Permute& permute) { return g.permute(inverse(permute.dims)); },
          [&](const Slice& slice) { return unslice(g, slice, shape, node.geometry(i).order()); },
          [&](const Unslice& placed) { return take_slice(g, placed.slice); },
          [&](const Diagonal&) { return where(eye(shape[-1], {DType::boolean, g.device()}), g.unsqueeze(-1), 0); },
          [&](const Concat& concat) { return g.slice(concat.dim, concat.bounds[i], concat.bounds[i + 1]); },
      },
      movement.how);
}

Tensor rule(const Copy& /*copy*/, PrimitiveNode& /*node*/, const Tensor& g, size_t /*i*/) { return g; }
Tensor rule(const Transfer& /*transfer*/, PrimitiveNode& /*node*/, const Tensor& g, size_t /*i*/) { return g; }

Tensor rule(const Reduce& reduce, PrimitiveNode& node, const Tensor& g, size_t /*i*/) {
  const Shape& shape = node.geometry(0).shape;
  Shape kept = shape;
  Dims dims;
  int64_t count = 1;
  for (int64_t dim = 0; dim < shape.size(); ++dim) {
    if (!reduce.dims.contains(dim)) continue;
    count *= std::exchange(kept[dim], 1);
    dims.push_back(dim);
  }
  if (reduce.op == ReduceOp::sum) return g.reshape(kept).expand(shape);
  if (reduce.op == ReduceOp::mean) return (g / count).reshape(kept).expand(shape);
  const Tensor x = node.input(0);
  if (reduce.op == ReduceOp::asum) return g * sign(x);
  if (reduce.op == ReduceOp::sum_squares) return x.to(DType::f64) * (2 * g).reshape(kept);
  if (reduce.op == ReduceOp::mean_square) return x * (g * (2 / static_cast<double>(count)));
  const Tensor is_extreme = (x == node.output().reshape(kept)) + (x != x);  // NOLINT(misc-redundant-expression): NaN
  const Tensor ties = sum(is_extreme, dims, {.keepdim = true});
  return where(is_extreme, (g.reshape(kept).to(widened(g.dtype())) / ties).to(g.dtype()), 0);
}

Tensor rule(const Softmax& softmax, PrimitiveNode& node, const Tensor& g, size_t /*i*/) {
  const Tensor y = node.output();
  if (softmax.log) return g - exp(y) * sum(g, -1, {.keepdim = true});
  return y * (g - sum(g * y, -1, {.keepdim = true}));
}

Tensor rule(const CrossEntropy& loss, PrimitiveNode& node, const Tensor& g, size_t /*i*/) {
  if (!is_grad_enabled()) return g.unsqueeze(1) * node.output(1);
  // The kernel's slopes are plain numbers. A second derivative needs them composed.
  const Tensor logits = node.input(0);
  const Tensor labels = node.input(1).unsqueeze(1);
  const Tensor one_hot = (labels == arange(logits.size(1), {.device = g.device()})).to(g.dtype());
  // A label that matches no class gets this far only on a GPU.
  const Tensor is_left_out = (labels == loss.ignore_index) + (sum(one_hot, 1, {.keepdim = true}) == 0);
  return g.unsqueeze(1) * where(is_left_out, 0, softmax(logits, 1) - one_hot);
}

Tensor rule(const Gather& gather, PrimitiveNode& node, const Tensor& g, size_t /*i*/) {
  return scatter_into_zeros({gather.name, gather.dim}, g, node.input(1), node.geometry(0).shape,
                            node.geometry(0).order());
}

Tensor rule(const Scatter& primitive, PrimitiveNode& node, const Tensor& g, size_t i) {
  if (i == 0) return gather_as({primitive.name, primitive.dim}, g, node.input(1));
  return primitive.overwrites ? scatter(g, primitive.dim, node.input(1), 0) : g;
}

/// The gradient of the terms is a scan the other way.
Tensor rule(const Scan& primitive, PrimitiveNode& node, const Tensor& g, size_t i) {
  const auto& [name, op, dim, backwards] = primitive;
  if (op == ScanOp::sum || g.numel() == 0) return scan({name, ScanOp::sum, dim, !backwards}, {}, g);
  // Each position gets the value that a scan in that direction has just passed.
  const auto delayed = [along = dim](const Tensor& values, bool is_backwards, int first) {
    const Tensor edge = full_like(values.slice(along, 0, 1), first);
    return is_backwards ? cat({values.slice(along, 1), edge}, along) : cat({edge, values.slice(along, 0, -1)}, along);
  };
  const Tensor of_terms = scan({name, ScanOp::linear, dim, !backwards}, delayed(node.input(0), !backwards, 0), g);
  return i == 1 ? of_terms : of_terms * delayed(node.output(), backwards, op == ScanOp::product ? 1 : 0);
}

Tensor rule(const Gemm& gemm, PrimitiveNode& node, const Tensor& g, size_t i) {
  if (i == 2) return gemm.beta.real() == 1 ? g : g * gemm.beta;
  const Strides& strides = node.geometry(i).strides;
  const MatrixOrder order = strides[-2] == 1 && strides[-1] > 1 ? MatrixOrder::columns : MatrixOrder::rows;
  const Tensor other = node.input(1 - i).transpose(-2, -1);
  return detail::gemm({.alpha = gemm.alpha, .allows_tf32 = node.widens(node.geometry(i).dtype)}, i == 0 ? g : other,
                      i == 0 ? other : g, {}, order);
}

/// The three passes are the derivatives of one trilinear form, so each one's derivatives are the other two.
Tensor rule(const Conv& conv, PrimitiveNode& node, const Tensor& g, size_t i) {
  if (i == 2) return sum(g, {0, 2, 3});
  const Tensor other = node.input(1 - i);
  const auto pass = [&](ConvPass which, const Tensor& first, const Tensor& second) {
    const bool allows_tf32 = node.widens(node.geometry(i).dtype);
    return convolve({which, conv.window, conv.groups, true, allows_tf32}, first, second, node.geometry(i).shape);
  };
  using enum ConvPass;
  if (conv.pass == forward) return i == 0 ? pass(input_grad, g, other) : pass(weight_grad, other, g);
  if (conv.pass == input_grad) return i == 0 ? pass(forward, g, other) : pass(weight_grad, g, other);
  return i == 0 ? pass(input_grad, other, g) : pass(forward, other, g);
}

Tensor rule(const MaxPool& /*pool*/, PrimitiveNode& node, const Tensor& g, size_t /*i*/) {
  const Shape& shape = node.geometry(0).shape;
  const Tensor upstream = in_order(g, image_order()).flatten(2);
  const Shape planes{shape[0], shape[1], shape[2] * shape[3]};
  return scatter_into_zeros({MaxPool::name, 2}, upstream, node.output(1).flatten(2), planes, {0, 2, 1}).reshape(shape);
}

}  // namespace ebb::detail
