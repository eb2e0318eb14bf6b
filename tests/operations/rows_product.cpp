#include "operations/rows.hpp"

namespace ebb::test {

// clang-format off
std::vector<Operation> product_rows() {
  return {
    {"matmul", {real({N, 4}), real({4, 2})}, "a @ b", OP(matmul(a, b))},
    {"matmul_depth", {real({2, N}), real({N, 4})}, "a @ b", OP(matmul(a, b))},
    {"matmul_vectors", {real({N}), real({N})}, "a @ b", OP(matmul(a, b))},
    {"matmul_matrix_vector", {real({2, N}), real({N})}, "a @ b", OP(matmul(a, b))},
    {"matmul_vector_matrix", {real({2}), real({2, N})}, "a @ b", OP(matmul(a, b))},
    {"matmul_batch_matrix", {real({N, 2, 3}), real({3, 2})}, "a @ b", OP(matmul(a, b))},
    {"matmul_matrix_batch", {real({2, 3}), real({N, 3, 2})}, "a @ b", OP(matmul(a, b))},
    {"matmul_batch_vector", {real({N, 2, 3}), real({3})}, "a @ b", OP(matmul(a, b))},
    {"matmul_vector_batch", {real({3}), real({N, 3, 2})}, "a @ b", OP(matmul(a, b))},
    {"matmul_broadcast", {real({2, 1, 2, 3}), real({N, 3, 2})}, "a @ b", OP(matmul(a, b))},
    {"dot", {real({N}), real({N})}, "torch.dot(a, b)", OP(dot(a, b))},
    {"outer", {real({N}), real({2})}, "torch.outer(a, b)", OP(outer(a, b))},
    {"addmm", {real({4}), real({2, N}), real({N, 4})}, "torch.addmm(a, b, c, beta=2, alpha=3)",
     OP(addmm(a, b, c, {.beta = 2, .alpha = 3}))},
    {"addmm_column", {real({N, 1}), real({N, 2}), real({2, 9})}, "torch.addmm(a, b, c, beta=-0.5, alpha=0.25)",
     OP(addmm(a, b, c, {.beta = -0.5, .alpha = 0.25})), kFloats},
    {"addmm_no_beta", {real({}), real({2, N}), real({N, 2})}, "torch.addmm(a, b, c, beta=0)", OP(addmm(a, b, c, {.beta = 0}))},
    {"addmv", {real({2}), real({2, N}), real({N})}, "torch.addmv(a, b, c, beta=2, alpha=3)",
     OP(addmv(a, b, c, {.beta = 2, .alpha = 3}))},
    {"addr", {real({2}), real({N}), real({2})}, "torch.addr(a, b, c, beta=2, alpha=-0.5)",
     OP(addr(a, b, c, {.beta = 2, .alpha = -0.5})), kFloats},
    {"baddbmm", {real({2, 1}), real({N, 2, 3}), real({N, 3, 2})}, "torch.baddbmm(a, b, c, beta=2, alpha=3)",
     OP(baddbmm(a, b, c, {.beta = 2, .alpha = 3}))},
    {"addbmm", {real({2}), real({N, 2, 3}), real({N, 3, 2})}, "torch.addbmm(a, b, c, beta=2, alpha=3)",
     OP(addbmm(a, b, c, {.beta = 2, .alpha = 3}))},
  };
}
// clang-format on

}  // namespace ebb::test
