#pragma once

#include <ebb/tensor/cuda/fusions.hpp>

namespace ebb::detail::cuda {

/// A product, its bias and its tail in one call of cublasLt. The factors are as they are multiplied, and suit cuBLAS.
/// False, with nothing queued, if cublasLt does not take it.
bool multiply_with_epilogue(const FusedGemm& gemm, const Operands& operands, bool allows_tf32);

}  // namespace ebb::detail::cuda
