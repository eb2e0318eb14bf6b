#pragma once

// Every kernel takes one struct, and loops until its work is done, whatever the size of the grid.

#include <cuda_runtime.h>

#include <algorithm>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/status.hpp>

/// The bound on a block's threads makes the compiler leave enough registers for it.
#define EBB_KERNEL __global__ void __launch_bounds__(::ebb::detail::cuda::kBlock)

namespace ebb::detail::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlock = 256;

struct Grid {
  int64_t blocks;
  int threads = kBlock;
};

/// A thread for each of `count` positions, as far as that is useful.
inline Grid grid_for(int64_t count) {
  return {std::min(ceil_div(count, kBlock), context().max_blocks()),
          static_cast<int>(std::min<int64_t>(round_up(count, kWarp), kBlock))};
}

template <class Arguments>
void launch(std::string_view name, void (*kernel)(Arguments), Grid grid, const Arguments& arguments) {
  static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(static_cast<unsigned>(grid.threads));
  config.stream = context().stream();
  check_launch(cudaLaunchKernelEx(&config, kernel, arguments), name);
}

/// Calls `visit(position)` for this thread's share of [0, count). Neighbouring threads get neighbouring positions.
template <class Visit>
__device__ void for_each_position(int64_t count, const Visit& visit) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t position = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; position < count; position += threads) {
    visit(position);
  }
}

}  // namespace ebb::detail::cuda
