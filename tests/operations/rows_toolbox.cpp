#include "operations/rows.hpp"

namespace ebb::test {

// PyTorch lacks some of these, so they are spelled out here. tests/toolbox compares those with NumPy and SciPy too.

// clang-format off
std::vector<Operation> toolbox_rows() {
  using enum QuantileInterpolation;
  return {
    {"einsum_batch", {real({N, 2, 3}), real({N, 3, 4})}, "torch.einsum('bij,bjk->bik', a, b).to(torch.promote_types(a.dtype, b.dtype))",
     OP(einsum("bij,bjk->bik", {a, b}))},
    {"einsum_depth", {real({N, 2}), real({4, N})}, "torch.einsum('ji,Kj', a, b).to(torch.promote_types(a.dtype, b.dtype))",
     OP(einsum("ji,Kj", {a, b}))},
    {"einsum_three", {real({2, N}), real({4, N, 3}), real({2, 3})}, "torch.einsum('bi,oij,bj->bo', a, b, c).to(torch.cat([x.flatten() for x in (a, b, c)]).dtype)",
     OP(einsum("bi,oij,bj->bo", {a, b, c}))},
    {"einsum_ellipsis", {real({2, 1, 2, 3}), real({3, N, 2})}, "torch.einsum('...ij,j...k->k...i', a, b).to(torch.promote_types(a.dtype, b.dtype))",
     OP(einsum("...ij,j...k->k...i", {a, b})), kFloats},
    {"einsum_diagonal", {real({N, 2, N}), real({2})}, "torch.einsum('iji,j->i', a, b).to(torch.promote_types(a.dtype, b.dtype))",
     OP(einsum("iji,j->i", {a, b}))},
    {"einsum_trace", {real({N, N})}, "torch.einsum('ii', a).to(a.dtype)", OP(einsum("ii", {a})), kFloats},
    {"einsum_outer", {real({N, 2}), real({}), real({2})}, "torch.einsum('ij,,k->ki', a, b, c).to(torch.cat([x.flatten() for x in (a, b, c)]).dtype)",
     OP(einsum("ij,,k->ki", {a, b, c})), kFloats},
    {"diag", {real({N})}, "a.diag(-1)", OP(diag(a, -1))},
    {"diag_of_matrix", {real({N, 4})}, "a.diag(1)", OP(diag(a, 1))},
    {"diag_embed", {real({2, N})}, "a.diag_embed(2)", OP(diag_embed(a, 2))},
    {"kron", {real({2, N}), real({2, 1, 2})}, "torch.kron(a.contiguous(), b.contiguous())", OP(kron(a, b))},
    {"meshgrid", {real({N}), real({2}), real({})}, "torch.stack(torch.meshgrid(a, b, c, indexing='xy'))",
     OP(stack(meshgrid({a, b, c}, {GridIndexing::xy})))},
    {"vander", {real({N})}, "torch.linalg.vander(a, N=4).flip(1)", OP(vander(a, {.N = 4})), kFloats},
    {"toeplitz", {real({N}), real({2})},
     "torch.cat([b[1:].flip(0), a])[torch.arange(len(a))[:, None] + torch.arange(len(b)).flip(0)]", OP(toeplitz(a, b))},
    {"hankel", {real({N}), real({2})}, "torch.cat([a, b[1:]])[torch.arange(len(a))[:, None] + torch.arange(len(b))]", OP(hankel(a, b))},
    {"circulant", {real({N})}, "a[torch.arange(len(a))[:, None] - torch.arange(len(a))]", OP(circulant(a))},
    {"searchsorted", {real({N}), real({2, 4})},
     "torch.searchsorted(a.double().nan_to_num(torch.inf).sort().values, b.double().nan_to_num(torch.inf))",
     OP(searchsorted(sort(a).values, b))},
    {"searchsorted_right", {real({2, 5}), real({2, N})},
     "torch.searchsorted(a.double().nan_to_num(torch.inf).sort().values, b.double().nan_to_num(torch.inf), right=True)",
     OP(searchsorted(sort(a).values, b, {.right = true}))},
    {"isin", {real({2, 4}), real({N})}, "torch.isin(a.double().round(), b.double().round())",
     OP(isin(round(a.to(DType::f64)), round(b.to(DType::f64))))},
    {"unique", {real({N, 3})}, "a.flatten()[numpy.unique(a.detach().double(), return_index=True, equal_nan=False)[1]]",
     OP(unique(a)), kAll, true},
    {"median", {real({N, 2})}, "a.median()", OP(median(a)), kFloats},
    {"median_values", {real({4, N})}, "a.median(1).values", OP(median(a, 1).values), kFloats},
    {"median_indices", {real({4, N})}, "a.to(torch.float64).median(0, keepdim=True).indices", OP(median(a, 0, {true}).indices)},
    {"quantile", {real({N, 3})}, "a.quantile(0.3)", OP(quantile(a, 0.3))},
    {"quantile_of_tensor", {real({2, 5}), positive({2})}, "a.quantile(b / (b + 1), 1, True)",
     OP(quantile(a, b.to(DType::f64) / (b.to(DType::f64) + 1), {.dim = 1, .keepdim = true})), kFloats},
    {"quantile_midpoint", {real({4, N})}, "a.quantile(0.4, 0, interpolation='midpoint')", OP(quantile(a, 0.4, {0, false, midpoint}))},
    {"bincount", {index({6}, 4), real({6})},
     "(w := b if b.is_floating_point() else b.double()).new_zeros(5).index_add(0, a, w)", OP(bincount(a, {b, 5})), kFloats, true},
    {"diff", {real({4, N})}, "a.diff(2, 0)", OP(diff(a, 2, 0))},
    {"diff_last", {real({2, N})}, "a.diff()", OP(diff(a))},
    {"convolve", {real({5}), real({3})}, "F.conv1d(a[None], b.flip(0)[None, None], padding=len(b) - 1)[0]", OP(convolve(a, b)), kFloats},
    {"correlate", {real({5}), real({2})}, "F.conv1d(a[None], b[None, None])[0]", OP(correlate(a, b)), kFloats},
    {"angle", {real({N, 2})}, "a.angle()", OP(angle(a)), kFloats},
  };
}
// clang-format on

}  // namespace ebb::test
