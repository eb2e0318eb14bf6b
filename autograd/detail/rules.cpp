// The derivatives of the plain primitives. Those of Map, the fused ones and Linalg have files of their own.

#include <ebb/autograd/detail/rules.hpp>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/rearranging.hpp>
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

/// Each position gets the value that a scan in that direction has just passed.
Tensor delayed(const Tensor& values, int64_t dim, bool backwards, int first) {
  const Tensor edge = full_like(values.slice(dim, 0, 1), first);
  return backwards ? cat({values.slice(dim, 1), edge}, dim) : cat({edge, values.slice(dim, 0, -1)}, dim);
}

/// Without a division, so that it is right at zeros too.
Tensor product_of_others(const Tensor& factors, int64_t dim) {
  const auto up_to = [&](bool backwards) {
    return delayed(scan({"prod", ScanOp::product, dim, backwards}, factors, {}), dim, backwards, 1);
  };
  return map_onto(MapOp::mul, up_to(false), {up_to(true)});
}

/// `x` times wide factors that may be past the range of its dtype.
Tensor scaled_widely(const Tensor& x, const Tensor& factors) {
  if (x.dtype() == factors.dtype()) return x * factors;
  const Tensor root = sqrt(abs(factors.detach()));
  const Tensor first = where(isfinite(root) & (root > 0), root, 1).to(widened(x.dtype()));
  return map_onto(MapOp::mul, x.to(first.dtype()) * first, {(factors / first).to(first.dtype())});
}

Tensor source_gradient(const Reduce& reduce, const Backward& pass) {
  const Tensor& g = pass.upstream();
  const Shape& shape = pass.geometry(Reduce::source).shape;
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

  const Tensor x = pass[Reduce::source];
  if (reduce.op == ReduceOp::asum) return g * sign(x);
  if (reduce.op == ReduceOp::prod)
    return map(MapOp::share_of, {g.reshape(kept), product_of_others(x.to(widened(x.dtype())), dims[0])});
  if (reduce.op == ReduceOp::sum_squares) return scaled_widely(x, (2 * g).reshape(kept));
  if (reduce.op == ReduceOp::mean_square) return x * (g * (2 / static_cast<double>(count)));
  const Tensor is_nan = x != x;  // NOLINT(misc-redundant-expression)
  const Tensor is_extreme = (x == pass[Reduce::result].reshape(kept)) + is_nan;
  const Tensor ties = sum(is_extreme, dims, {.keepdim = true});
  return where(is_extreme, (g.reshape(kept).to(widened(g.dtype())) / ties).to(g.dtype()), 0);
}

/// The kernel's slopes are plain numbers. A second derivative needs them composed.
Tensor composed_slopes(const CrossEntropy& loss, const Backward& pass) {
  const Tensor logits = pass[CrossEntropy::logits].to(pass.upstream().dtype());
  const Tensor labels = pass[CrossEntropy::labels].unsqueeze(1);
  const Tensor one_hot = (labels == arange(logits.size(1), {.device = logits.device()})).to(pass.upstream().dtype());
  // A label that matches no class gets this far only on a GPU.
  const Tensor is_left_out = (labels == loss.ignore_index) + (sum(one_hot, 1, {.keepdim = true}) == 0);
  return where(is_left_out, 0, softmax(logits, 1) - one_hot);
}

}  // namespace

void rule(const Movement& movement, Backward& pass) {
  const Tensor& g = pass.upstream();
  pass.set_gradients([&](Input input) {
    const Array& source = pass.geometry(input);
    return std::visit(Overloaded{
                          [&](const Reshape&) { return g.reshape(source.shape); },
                          [&](const Expand&) { return g; },
                          [&](const Permute& permute) { return g.permute(inverse(permute.dims)); },
                          [&](const Slice& slice) { return unslice(g, slice, source.shape, source.order()); },
                          [&](const Unslice& placed) { return take_slice(g, placed.slice); },
                          [&](const Diagonal& line) {
                            Tensor matrices = zeros(source.shape, {g.dtype(), g.device()});
                            diagonal(matrices, line.offset, -2, -1).copy_(g);
                            return matrices;
                          },
                          [&](const Part& part) {
                            const Tensor zero = zeros({}, {g.dtype(), g.device()});
                            return part.is_imaginary ? complex(zero, g) : complex(g, zero);
                          },
                          [&](const Join&) { return input.index == 0 ? real(g) : imag(g); },
                          [&](const Concat& concat) {
                            return g.slice(concat.dim, concat.bounds[input.index], concat.bounds[input.index + 1]);
                          },
                      },
                      movement.how);
  });
}

void rule(const Copy& /*copy*/, Backward& pass) { pass.set_gradient(Copy::source, pass.upstream()); }

void rule(const Flip& primitive, Backward& pass) {
  Dims dims;
  for (int64_t dim = 0; dim < pass.upstream().dim(); ++dim) {
    if (primitive.dims.contains(dim)) dims.push_back(dim);
  }
  pass.set_gradient(Flip::source, flip(pass.upstream(), dims));
}

void rule(const Transfer& /*transfer*/, Backward& pass) { pass.set_gradient(Transfer::source, pass.upstream()); }

void rule(const Reduce& reduce, Backward& pass) { pass.set_gradient(Reduce::source, source_gradient(reduce, pass)); }

void rule(const Softmax& softmax, Backward& pass) {
  const Tensor& g = pass.upstream();
  const Tensor y = pass[Softmax::result];
  const Tensor total = sum(softmax.log ? g : g * y, -1, {.keepdim = true});
  pass.set_gradient(Softmax::source, softmax.log ? map_onto(MapOp::add, map_onto(MapOp::mul, exp(y), {-total}), {g})
                                                 : map_onto(MapOp::mul, g - total, {y}));
}

void rule(const CrossEntropy& loss, Backward& pass) {
  const Tensor slopes = is_grad_enabled() ? composed_slopes(loss, pass) : pass[CrossEntropy::slopes];
  pass.set_gradient(CrossEntropy::logits, pass.upstream().unsqueeze(1) * slopes);
}

void rule(const MeanCrossEntropy& loss, Backward& pass) {
  const Tensor& g = pass.upstream();
  const Tensor logits = pass[MeanCrossEntropy::logits];
  const Tensor labels = pass[MeanCrossEntropy::labels];
  if (is_grad_enabled()) {
    const Tensor count = maximum(sum(labels != loss.ignore_index), 1);
    const Tensor share = g.to(widened(g.dtype())) / count;
    return pass.set_gradient(MeanCrossEntropy::logits,
                             composed_slopes({loss.ignore_index}, pass).to(share.dtype()) * share);
  }
  const Tensor gradient = allocate(logits.shape(), logits.dtype(), logits.device());
  dispatch(MeanCrossEntropyGrad{loss}, {g, logits, labels, pass[MeanCrossEntropy::statistics]}, {gradient});
  pass.set_gradient(MeanCrossEntropy::logits, gradient);
}

void rule(const Gather& gather, Backward& pass) {
  const Array& source = pass.geometry(Gather::source);
  pass.set_gradient(
      Gather::source,
      scatter_into_zeros({.name = gather.name, .dim = gather.dim, .trusts_index = true, .wraps = gather.wraps},
                         pass.upstream(), pass[Gather::index], source.shape, source.order()));
}

void rule(const Scatter& primitive, Backward& pass) {
  const Tensor& g = pass.upstream();
  const Tensor index = pass[Scatter::index];
  const auto picked = [&](const Tensor& x) {
    return gather_as({primitive.name, primitive.dim, true, primitive.wraps}, x, index);
  };
  const auto with = [&](ScatterOp op, const Tensor& base, const Operand& source) {
    return scatter_onto({primitive.name, primitive.dim, op, true, primitive.wraps}, base, index, source);
  };
  if (primitive.op == ScatterOp::add || primitive.op == ScatterOp::overwrite) {
    if (pass.wants(Scatter::source)) pass.set_gradient(Scatter::source, picked(g));
    if (pass.wants(Scatter::base))
      pass.set_gradient(Scatter::base, primitive.op == ScatterOp::add ? g : with(primitive.op, g, 0));
    return;
  }
  const Tensor source = pass[Scatter::source];
  const Tensor base = pass[Scatter::base];
  const Tensor result = pass[Scatter::result];
  if (primitive.op == ScatterOp::multiply) {
    // The product of the others is the whole over this factor, unless this is the only zero.
    const Tensor is_zero = source == 0;
    const Tensor is_only_zero =
        is_zero & (picked(with(ScatterOp::add, zeros_like(g, {DType::i64}), is_zero.to(DType::i64))) == 1);
    pass.set_gradient(Scatter::source,
                      where(is_only_zero, picked(g * with(primitive.op, base, where(is_only_zero, 1, source))),
                            picked(g * result) / where(is_zero, 1, source)));
    return pass.set_gradient(Scatter::base, g * with(primitive.op, ones_like(base), source));
  }
  const Tensor source_wins = source == picked(result);
  const Tensor base_wins = base == result;
  const Tensor ties = with(ScatterOp::add, base_wins.to(DType::i64), source_wins.to(DType::i64));
  const Tensor share = g / maximum(ties, 1);
  pass.set_gradient(Scatter::source, where(source_wins, picked(share), 0));
  pass.set_gradient(Scatter::base, where(base_wins, share, 0));
}

/// Like those of Conv, the three passes are the derivatives of one trilinear form.
void rule(const GatherSum& sum, Backward& pass) {
  using enum GatherSumPass;
  const int64_t inputs = sum.pass == source_grad ? pass.upstream().size(2) : pass.geometry(GatherSum::source).shape[2];
  for (const auto& [which, operand] :
       {std::pair(source_grad, GatherSum::source), std::pair(weights_grad, GatherSum::weights),
        std::pair(forward, GatherSum::upstream)}) {
    if (!pass.wants(operand)) continue;
    const auto unless_left_out = [&, wanted = which](GatherSumPass leaves_out, Input other) {
      if (leaves_out == wanted) return Tensor();
      return leaves_out == sum.pass ? pass.upstream() : pass[other];
    };
    const GatherSumOperands operands{
        pass[GatherSum::bounds], pass[GatherSum::positions], unless_left_out(source_grad, GatherSum::source),
        unless_left_out(weights_grad, GatherSum::weights), unless_left_out(forward, GatherSum::upstream)};
    pass.set_gradient(operand, gather_sum({sum.name, which}, operands, inputs));
  }
}

/// The conjugate transpose of a transform is the one with the other sign.
void rule(const Fourier& fourier, Backward& pass) {
  using enum Fourier::Side;
  Fourier back = fourier;
  back.sign = -fourier.sign;
  if (fourier.one_sided != neither) back.one_sided = fourier.one_sided == source ? result : source;
  const Array& rows = pass.geometry(Fourier::source);
  pass.set_gradient(Fourier::source, transform_rows(back, pass.upstream(), rows.shape[1], is_complex(rows.dtype)));
}

/// The gradient of the terms is a scan the other way.
void rule(const Scan& primitive, Backward& pass) {
  const auto& [name, op, dim, backwards] = primitive;
  const Tensor& g = pass.upstream();
  if (op == ScanOp::sum || g.numel() == 0) {
    return pass.set_gradients(
        [&](Input) { return scan({primitive.name, ScanOp::sum, primitive.dim, !primitive.backwards}, {}, g); });
  }
  const Tensor factors = pass[Scan::factors];
  const auto carried = [&](const Tensor& gradient) {
    return scan({primitive.name, ScanOp::linear, primitive.dim, !primitive.backwards},
                delayed(factors, primitive.dim, !primitive.backwards, 0), gradient);
  };
  const Tensor of_terms = carried(g);
  pass.set_gradient(Scan::terms, of_terms);
  if (!pass.wants(Scan::factors)) return;
  const Tensor result = pass[Scan::result];
  const Tensor before = delayed(result, dim, backwards, op == ScanOp::product ? 1 : 0);
  Tensor of_factors = of_terms * before;
  if (op == ScanOp::product) {
    // A product that is 0 depends on its first zero alone, so an infinite gradient there reaches no other factor.
    const Tensor is_first_zero = (factors == 0) & (before != 0);
    of_factors = where(isnan(of_factors) & ~is_first_zero, carried(where(result == 0, 0, g)) * before, of_factors);
  }
  pass.set_gradient(Scan::factors, of_factors);
}

void rule(const Gemm& gemm, Backward& pass) {
  const Tensor& g = pass.upstream();
  struct Factor {
    Factor transposed() const { return {tensor, !is_transposed}; }

    const Tensor& tensor;
    bool is_transposed;
  };
  // `left` times `right` is the gradient of the factor as the product has seen it.
  const auto set_to_product = [&](Input input, bool is_transposed, Factor left, Factor right) {
    const Strides& strides = pass.geometry(input).strides;
    const MatrixOrder order = strides[-2] == 1 && strides[-1] > 1 ? MatrixOrder::columns : MatrixOrder::rows;
    const Factor first = is_transposed ? right.transposed() : left;
    const Factor second = is_transposed ? left.transposed() : right;
    const Gemm product{.alpha = gemm.alpha,
                       .allows_tf32 = pass.widens(input),
                       .transposes_a = first.is_transposed,
                       .transposes_b = second.is_transposed,
                       .in_bf16 = gemm.in_bf16};
    const auto dtype = gemm.in_bf16 ? std::optional(pass.geometry(input).dtype) : std::nullopt;
    pass.set_gradient(input, detail::gemm(product, first.tensor, second.tensor, {}, order, dtype));
  };
  if (pass.wants(Gemm::a)) set_to_product(Gemm::a, gemm.transposes_a, {g, false}, {pass[Gemm::b], !gemm.transposes_b});
  if (pass.wants(Gemm::b)) set_to_product(Gemm::b, gemm.transposes_b, {pass[Gemm::a], !gemm.transposes_a}, {g, false});
  if (pass.wants(Gemm::addend)) pass.set_gradient(Gemm::addend, gemm.beta.real() == 1 ? g : g * gemm.beta);
}

/// The rounding of the source counts as no change.
void rule(const QuantizedLinear& linear, Backward& pass) {
  if (pass.wants(QuantizedLinear::source)) {
    pass.set_gradient(QuantizedLinear::source,
                      multiply_quantized({!linear.is_transposed}, pass.upstream(), pass[QuantizedLinear::weight], {},
                                         pass.geometry(QuantizedLinear::source).shape[1]));
  }
  if (pass.wants(QuantizedLinear::bias)) pass.set_gradient(QuantizedLinear::bias, pass.upstream());
}

/// The three passes are the derivatives of one trilinear form. So an operand's gradient is the pass that leaves it out,
/// with this pass's own gradient in the place that this pass left out.
void rule(const Conv& conv, Backward& pass) {
  using enum ConvPass;
  for (const auto& [which, operand] :
       {std::pair(input_grad, Conv::input), std::pair(weight_grad, Conv::weight), std::pair(forward, Conv::upstream)}) {
    if (!pass.wants(operand)) continue;
    const auto unless_left_out = [&, wanted = which](ConvPass leaves_out, Input other) {
      if (leaves_out == wanted) return Tensor();
      return leaves_out == conv.pass ? pass.upstream() : pass[other];
    };
    const ConvOperands operands{unless_left_out(input_grad, Conv::input), unless_left_out(weight_grad, Conv::weight),
                                unless_left_out(forward, Conv::upstream)};
    pass.set_gradient(operand, convolve({which, conv.window, conv.groups, true, pass.widens(operand)}, operands,
                                        pass.geometry(operand).shape));
  }
  if (!pass.wants(Conv::bias)) return;
  Dims all_but_channels = row_major_order(pass.upstream().dim());
  all_but_channels.erase(1);
  pass.set_gradient(Conv::bias, sum(pass.upstream(), all_but_channels));
}

void rule(const MaxPool& /*pool*/, Backward& pass) {
  const Shape& shape = pass.geometry(MaxPool::input).shape;
  const Tensor g = in_order(pass.upstream(), channels_last_order(shape.size())).flatten(2);
  const Shape planes{shape[0], shape[1], product(Shape(std::span(shape.begin() + 2, shape.end())))};
  const Tensor positions = pass[MaxPool::positions].flatten(2);
  pass.set_gradient(MaxPool::input, scatter_into_zeros({.name = MaxPool::name, .dim = 2, .trusts_index = true}, g,
                                                       positions, planes, {0, 2, 1})
                                        .reshape(shape));
}

}  // namespace ebb::detail
