// GatherSum, and its composed form.

#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/sets.hpp>

namespace ebb::detail {
namespace {

Tensor gather_sum_composed(const GatherSum& primitive, const GatherSumOperands& operands, const Shape& shape) {
  const auto& [bounds, positions, source, weights, upstream] = operands;
  const GatherSumPass pass = primitive.pass;
  const int64_t inputs = pass == GatherSumPass::source_grad ? shape[2] : source.size(2);
  const int64_t outputs = bounds.numel() - 1;
  const int64_t entries = inputs > 0 && outputs > 0 ? positions.size(1) : 0;
  Shape terms = (source.defined() ? source : upstream).shape();
  terms[2] = entries;
  const auto by_entry = [&](const Tensor& table) { return table.slice(-1, 0, entries).unsqueeze(-2).unsqueeze(-1); };

  const Tensor owners =
      by_entry(searchsorted(bounds.slice(0, 1), arange(entries, {.device = bounds.device()}), {.right = true}));
  const Tensor places = by_entry(positions);
  const Tensor counts = (places >= 0) & (places < inputs) & (owners < outputs);
  const auto index = [&](const Tensor& table) { return where(counts, table, 0).expand(terms); };
  const auto picked = [&](const Tensor& from, const Tensor& table) {
    return where(counts, gather_as({primitive.name, 2, true}, from, index(table)), 0);
  };
  if (pass == GatherSumPass::weights_grad) {
    const Tensor sums = sum(picked(source, places) * picked(upstream, owners), {1, 3});
    return unslice(sums, {1, 0, entries, 1}, shape, {0, 1});
  }
  const bool is_forward = pass == GatherSumPass::forward;
  Tensor values = is_forward ? picked(source, places) : picked(upstream, owners);
  if (weights.defined()) values = values * where(counts, by_entry(weights), 0);
  return scatter_into_zeros({.name = primitive.name, .dim = 2, .trusts_index = true}, values,
                            index(is_forward ? owners : places), shape, row_major_order(4));
}

}  // namespace

Tensor gather_sum(const GatherSum& primitive, const GatherSumOperands& operands, int64_t inputs) {
  const auto& [bounds, positions, source, weights, upstream] = operands;
  const Tensor& values = source.defined() ? source : upstream;
  Shape shape = values.shape();
  shape[2] = primitive.pass == GatherSumPass::forward ? bounds.numel() - 1 : inputs;
  if (primitive.pass == GatherSumPass::weights_grad) shape = positions.shape();
  if (!is_supported(primitive, {bounds, positions, source, weights, upstream}))
    return gather_sum_composed(primitive, operands, shape);
  const auto dense = [](const Tensor& operand) { return operand.defined() ? operand.contiguous() : operand; };
  Tensor result = allocate(shape, values.dtype(), values.device());
  dispatch(primitive, {dense(bounds), dense(positions), dense(source), dense(weights), dense(upstream)}, {result});
  return result;
}

}  // namespace ebb::detail
