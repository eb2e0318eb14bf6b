#pragma once

// Stands in for the toolkit's header of this name, so that a C++ compiler can build the kernels. The host API keeps
// the toolkit's own declarations.

#include <cuda_runtime_api.h>

#include <functional>
#include <utility>

// NOLINTBEGIN(bugprone-macro-parentheses)
#undef __global__
#undef __device__
#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
#undef __align__
#define __global__
#define __device__
#define __shared__ thread_local  // blocks run one at a time, and each finds what the last one left
#define __grid_constant__
#define __launch_bounds__(threads)
#define __align__(bytes)
// NOLINTEND(bugprone-macro-parentheses)

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

void __syncthreads();
void __syncwarp();
unsigned __shfl_xor_sync(unsigned mask, unsigned value, int lane_mask);

// A thread is interrupted only at a barrier or a shuffle.
inline void __threadfence() {}

template <class T>
T atomicAdd(T* address, T value) {
  return std::exchange(*address, *address + value);
}

template <class T>
T atomicCAS(T* address, T expected, T value) {
  return std::exchange(*address, *address == expected ? value : *address);
}

inline unsigned atomicExch(unsigned* address, unsigned value) { return std::exchange(*address, value); }

cudaError_t emulate_launch(const cudaLaunchConfig_t& config, const void* kernel, std::function<void()> thread);

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return emulate_launch(*config, reinterpret_cast<const void*>(kernel), [=] { kernel(arguments...); });
}
