#pragma once

// Every kernel takes one struct, and loops until its work is done, whatever the size of the grid.

#include <cuda_runtime.h>

#include <algorithm>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/status.hpp>

/// The bound on a block's threads makes the compiler leave enough registers for it.
#define EBB_KERNEL __global__ void __launch_bounds__(::ebb::detail::cuda::kBlock)

/// For a loop over an array that must stay in registers, and for one whose body is too large to repeat.
#ifdef __CUDA_ARCH__
#define EBB_UNROLL _Pragma("unroll")
#define EBB_NO_UNROLL _Pragma("unroll 1")
#else
#define EBB_UNROLL
#define EBB_NO_UNROLL
#endif

namespace ebb::detail::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlock = 256;

struct Grid {
  int64_t blocks;
  int threads = kBlock;
  int64_t shared_bytes = 0;     // of shared_memory(). A kernel that takes more than 48 KiB has no other
  bool is_cooperative = false;  // if the blocks wait for each other, so that all must run at once
};

extern __shared__ __align__(32) std::byte dynamic_shared_bytes[];  // NOLINT(modernize-avoid-c-arrays)

template <class T>
__device__ T* shared_memory() {
  return reinterpret_cast<T*>(dynamic_shared_bytes);
}

/// A thread for each of `count` positions, as far as that is useful.
inline Grid grid_for(int64_t count) {
  return {std::min(ceil_div(count, kBlock), context().max_blocks()),
          static_cast<int>(std::min<int64_t>(round_up(count, kWarp), kBlock))};
}

template <class Arguments>
cudaError_t try_launch(void (*kernel)(Arguments), const Grid& grid, const Arguments& arguments) {
  static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096);
  if (grid.shared_bytes > int64_t{48} << 10) {
    // Always the most, since a graph may hold an earlier launch that took more than this one.
    EBB_CUDA_CALL(cudaFuncSetAttribute, reinterpret_cast<const void*>(kernel),
                  cudaFuncAttributeMaxDynamicSharedMemorySize, context().limits().shared_bytes);
  }
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(static_cast<unsigned>(grid.threads));
  config.dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes);
  config.stream = context().stream();
  config.attrs = grid.is_cooperative ? &cooperative : nullptr;
  config.numAttrs = grid.is_cooperative ? 1 : 0;
  return cudaLaunchKernelEx(&config, kernel, arguments);
}

template <class Arguments>
void launch(std::string_view name, void (*kernel)(Arguments), const Grid& grid, const Arguments& arguments) {
  check_launch(try_launch(kernel, grid, arguments), name);
}

/// Calls `visit(position)` for this thread's share of [0, count). Neighbouring threads get neighbouring positions.
template <class Visit>
__device__ void for_each_position(int64_t count, const Visit& visit) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t position = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; position < count; position += threads) {
    visit(position);
  }
}

/// Calls `use(i, fetch(i))` for i = first, first + step, ... below `end`. A thread stalls where it first uses a load,
/// so it starts kCount fetches before it uses any.
template <int kCount, class Index, class Fetch, class Use>
__device__ void overlapped(Index first, Index end, Index step, const Fetch& fetch, const Use& use) {
  EBB_NO_UNROLL
  for (; first < end; first += kCount * step) {
    std::array<decltype(fetch(first)), kCount> fetched{};
    EBB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (first + i * step < end) fetched[i] = fetch(first + i * step);
    }
    EBB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (first + i * step < end) use(first + i * step, fetched[i]);
    }
  }
}

/// Whether this block is the last of `count` to call this with the ticket. If so, it sees what all of them have
/// written. Every thread of the block must call this.
__device__ inline bool is_last_to_arrive(unsigned* ticket, int64_t count) {
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    is_last = atomicAdd(ticket, 1U) == count - 1;
    if (is_last) *ticket = 0;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

}  // namespace ebb::detail::cuda
