#pragma once

// The CPU's kernel for each primitive. A kernel plans the loops and the threads; its innermost loops are in simd/.

#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::cpu {

/// Height, width, in, out: the matrix that the kernel multiplies by.
inline Dims filter_order() { return {2, 3, 1, 0}; }

void run(const Fill& fill, const Operands& operands, Workspace& workspace);
void run(const Copy& copy, const Operands& operands, Workspace& workspace);
void run(const Flip& flip, const Operands& operands, Workspace& workspace);
void run(const Random& random, const Operands& operands, Workspace& workspace);
void run(const Map& map, const Operands& operands, Workspace& workspace);
void run(const Chain& chain, const Operands& operands, Workspace& workspace);
void run(const Gather& gather, const Operands& operands, Workspace& workspace);
void run(const Reduce& reduce, const Operands& operands, Workspace& workspace);
void run(const Sort& sort, const Operands& operands, Workspace& workspace);
void run(const Nonzero& nonzero, const Operands& operands, Workspace& workspace);
void run(const OptimizerStep& step, const Operands& operands, Workspace& workspace);
void run(const Softmax& softmax, const Operands& operands, Workspace& workspace);
void run(const CrossEntropy& loss, const Operands& operands, Workspace& workspace);
void run(const MeanCrossEntropy& loss, const Operands& operands, Workspace& workspace);
void run(const MeanCrossEntropyGrad& grad, const Operands& operands, Workspace& workspace);
void run(const Scatter& scatter, const Operands& operands, Workspace& workspace);
void run(const Scan& scan, const Operands& operands, Workspace& workspace);
void run(const SortedSearch& search, const Operands& operands, Workspace& workspace);
void run(const Norm& norm, const Operands& operands, Workspace& workspace);
void run(const NormGrad& grad, const Operands& operands, Workspace& workspace);
void run(const Recurrent& recurrent, const Operands& operands, Workspace& workspace);
void run(const RecurrentGrad& grad, const Operands& operands, Workspace& workspace);
void run(const Gemm& gemm, const Operands& operands, Workspace& workspace);
void run(const Dequantize& dequantize, const Operands& operands, Workspace& workspace);
void run(const QuantizedLinear& linear, const Operands& operands, Workspace& workspace);
void run(const Conv& conv, const Operands& operands, Workspace& workspace);
void run(const MaxPool& pool, const Operands& operands, Workspace& workspace);
void run(const GatherSum& sum, const Operands& operands, Workspace& workspace);
void run(const Fourier& fourier, const Operands& operands, Workspace& workspace);
void run(const Attention& attention, const Operands& operands, Workspace& workspace);
void run(const AttentionGrad& grad, const Operands& operands, Workspace& workspace);

template <class P>
concept CallsEpilogue = std::same_as<P, Gemm> || std::same_as<P, Conv> || std::same_as<P, Norm> ||
                        std::same_as<P, NormGrad> || std::same_as<P, Scatter>;

/// The primitive is one of those.
void run_with_epilogue(const Job& job, Workspace& workspace);

/// The job's epilogue, and the operands of the primitive itself, which call that.
std::pair<std::unique_ptr<Epilogue>, Operands> split_off_epilogue(const Job& job);
/// Null unless the Gemm is so small that planning it would be a good part of its time.
std::unique_ptr<Kernel> specialize_product(const Job& job);

enum class PackedFormat : uint8_t { panels, transposed_panels, filter_panels, winograd_2, winograd_4 };

/// `pack` is HostCode, from the source to `count` values.
Packing make_packing(Input source, PackedFormat format, DType dtype, int64_t count,
                     std::function<void(const Operands&)> pack, bool in_bf16 = false);
std::optional<Packing> packing_for(const Gemm& gemm, const Operands& operands);
std::optional<Packing> packing_for(const Conv& conv, const Operands& operands);

/// The CPU's passes. None changes a bit of any result.
void optimize(planning::Tape& tape);

/// What Copy does.
void copy(const Array& source, const Array& destination);

}  // namespace ebb::detail::cpu
