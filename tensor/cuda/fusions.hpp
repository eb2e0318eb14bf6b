#pragma once

// What the passes make of several steps. Each has the operands of its first primitive, and some more after them.

#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::cuda {

/// result = relu(norm(source + summand) + residual), with each part optional. Every value is rounded to `dtype` as if
/// it had been stored. The operands may be narrower than that.
struct FusedNorm : Norm {
  static constexpr OptionalInput summand{3}, residual{4};
  static constexpr OptionalOutput sum{2};  // of the source and the summand, which only rows may have
  /// Those of `running`, which only columns may have. They are the last inputs too.
  static constexpr OptionalOutput running_mean{3}, running_variance{4}, batches{5};

  DType dtype;
  bool has_relu = false;
  RunningStatistics running{};
};

/// The upstream gradient first passes the derivative of a ReLU, and the source's gradient gets an addend.
struct FusedNormGrad : NormGrad {
  static constexpr OptionalInput gate{4};       // the ReLU's result
  static constexpr OptionalInput addend{5};     // which may be the source's gradient itself
  static constexpr OptionalOutput gated{3};     // the upstream gradient after the ReLU's derivative
  static constexpr OptionalOutput narrowed{4};  // the source's gradient once more, in halves

  DType dtype;
};

/// A product of two matrices, and what cublasLt can do in the same launch.
struct FusedGemm : Gemm {
  enum class Tail : uint8_t {
    none,
    relu,
    gelu,       // in its tanh form. The second output, if there is one, gets its argument
    gelu_grad,  // of `argument`, with the product as the upstream gradient
    sum_a,      // the second output gets that factor's sum over the inner dimension
    sum_b,
  };

  static constexpr OptionalInput argument{4};
  static constexpr OptionalOutput second{1};

  Tail tail = Tail::none;
};

struct FusedConv : Conv {
  bool has_relu = false;
};

/// Copies that do not depend on each other. The result of each has the place among the outputs that its source has
/// among the inputs. An absent source stands for zeros.
struct CopyBatch {
  static constexpr size_t kMaxCopies = 40;  // as many as fit in a kernel's 4 KiB of arguments

  static bool admits(const Array* source, const Array& result);
};

void run(const FusedNorm& norm, const Operands& operands, Workspace& workspace);
void run(const FusedNormGrad& grad, const Operands& operands, Workspace& workspace);
void run(const FusedGemm& gemm, const Operands& operands, Workspace& workspace);
void run(const FusedConv& conv, const Operands& operands, Workspace& workspace);
/// What that does, giving cuDNN no tensor of more than `max_elements`.
void convolve_in_pieces(const FusedConv& conv, const Operands& operands, int64_t max_elements, Workspace& workspace);
void run(const CopyBatch& batch, const Operands& operands, Workspace& workspace);

/// The limits of a Chain on the GPU, which computes in f32.
inline constexpr size_t kMaxChainSources = 6;
inline constexpr size_t kMaxChainLinks = 6;

}  // namespace ebb::detail::cuda
