#include <cmath>

#include "operations/rows.hpp"

namespace ebb::test {

// clang-format off
std::vector<Operation> reduction_rows() {
  return {
    {"sum", {real({N, 4})}, "a.sum()", OP(sum(a))},
    {"sum_dim", {real({N, 9})}, "a.sum(0)", OP(sum(a, 0))},
    {"sum_dims", {real({2, N, 4})}, "a.sum((0, -1), keepdim=True)", OP(sum(a, {0, -1}, {.keepdim = true}))},
    {"sum_scalar", {real({})}, "a.sum(0)", OP(sum(a, 0))},
    {"mean", {real({N, 4})}, "a.mean()", OP(mean(a))},
    {"mean_dims", {real({2, N, 4})}, "a.mean((1, 2))", OP(mean(a, {1, 2}))},
    {"max", {real({N, 4})}, "a.max()", OP(max(a))},
    {"min", {real({N, 4})}, "a.min()", OP(min(a))},
    {"max_values", {real({N, 4})}, "a.max(1).values", OP(max(a, 1).values)},
    {"max_indices", {real({N, 4})}, "a.max(0).indices", OP(max(a, 0).indices)},
    {"min_values", {real({N, 4})}, "a.min(0, keepdim=True).values", OP(min(a, 0, {.keepdim = true}).values)},
    {"amax", {real({2, N, 4})}, "a.amax((0, 2))", OP(amax(a, {0, 2}))},
    {"amin", {real({2, N, 4})}, "a.amin(1, keepdim=True)", OP(amin(a, 1, {.keepdim = true}))},
    {"argmax", {real({N, 4})}, "a.double().argmax()", OP(argmax(a))},
    {"argmax_dims", {real({2, N, 4})}, "a.double().flatten(1, 2).argmax(1)", OP(argmax(a, {1, 2}))},
    {"argmin", {real({N, 4})}, "a.double().argmin(-1, keepdim=True)", OP(argmin(a, -1, {.keepdim = true}))},
    {"asum", {real({N})}, "a.abs().sum()", OP(asum(a))},
    {"softmax", {real({N, 5})}, "a.softmax(-1)", OP(softmax(a, -1))},
    {"softmax_inner", {real({2, N, 2})}, "a.softmax(1)", OP(softmax(a, 1)), kFloats},
    {"softmax_scalar", {real({})}, "a.softmax(0)", OP(softmax(a, 0))},
    {"log_softmax", {real({N, 9})}, "a.log_softmax(1)", OP(log_softmax(a, 1))},
    {"log_softmax_first", {real({N, 2})}, "a.log_softmax(0)", OP(log_softmax(a, 0))},
    {"cumsum", {real({2, N, 4})}, "a.cumsum(1)", OP(cumsum(a, 1))},
    {"cumprod", {real({N, 3})}, "a.cumprod(-1)", OP(cumprod(a, -1))},
    {"cumprod_zeros", {real({5, N})}, "a.relu().cumprod(0)", OP(cumprod(relu(a), 0))},
    {"prod", {real({N, 2})}, "a.prod()", OP(prod(a))},
    {"prod_dim", {real({N, 3})}, "a.prod(0, keepdim=True)", OP(prod(a, 0, {.keepdim = true}))},
    {"prod_zeros", {real({4, 2})}, "a.relu().prod(1)", OP(prod(relu(a), 1))},
    {"var", {real({N, 4})}, "a.var(-1)", OP(var(a, -1))},
    {"var_biased", {real({2, N, 4})}, "a.var((0, 2), correction=0, keepdim=True)", OP(var(a, {0, 2}, {0, true}))},
    {"std", {real({3, N})}, "a.std(0)", OP(ebb::std(a, 0)), kFloats},
    {"norm", {real({N, 3})}, "torch.linalg.vector_norm(a)", OP(norm(a))},
    {"norm_one", {real({N, 3})}, "torch.linalg.vector_norm(a, 1, -1)", OP(norm(a, 1, -1))},
    {"norm_three", {real({N, 3})}, "torch.linalg.vector_norm(a, 3, -1)", OP(norm(a, 3, -1))},
    {"norm_negative", {real({N, 3})}, "torch.linalg.vector_norm(a, -1, -1)", OP(norm(a, -1, -1))},
    {"norm_infinite", {real({N, 3})}, "torch.linalg.vector_norm(a, float('inf'), -1)", OP(norm(a, INFINITY, -1))},
    {"logsumexp", {real({2, N, 4})}, "a.logsumexp((0, 1))", OP(logsumexp(a, {0, 1}))},
    {"any", {real({N, 3})}, "(a > 1).any(0)", OP(any(a > 1, 0))},
    {"all", {real({N, 3})}, "a.bool().all(-1, keepdim=True)", OP(all(a, -1, {.keepdim = true}))},
  };
}
// clang-format on

}  // namespace ebb::test
