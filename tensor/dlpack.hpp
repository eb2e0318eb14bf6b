#pragma once

// Sharing elements with other libraries through DLPack, without a copy. The struct is <dlpack/dlpack.h>'s.
// For a CUDA tensor, order the other library's work with cuda::current_stream() or cuda::synchronize().

#include <ebb/tensor/tensor.hpp>

struct DLManagedTensor;

namespace ebb {

/// The elements stay alive until the receiver calls the deleter. No gradient passes.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Calls the deleter once no tensor shares the elements, after it has waited for the GPU's queued work. If it throws,
/// `managed` stays the caller's.
[[nodiscard]] Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace ebb
