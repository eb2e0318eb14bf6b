#pragma once

// The threads of a block work in teams, one to each result: a whole block for a long sum, one thread for a short one.

#include <bit>
#include <ebb/tensor/cuda/kernels/launch.cuh>

namespace ebb::detail::cuda {

/// How a block is divided. All three numbers are powers of two, and the block has whole warps.
struct Teams {
  /// For `results` that have `elements` each. A warp should read neighbours in memory, so the members of a team
  /// follow each other where its elements do, and otherwise the teams take turns.
  static Teams for_work(int64_t results, int64_t elements, bool elements_are_neighbours) {
    constexpr int64_t kElementsPerThread = 4;
    const auto fitted = [](int64_t wanted, int most) {
      return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, most))));
    };
    const int side_by_side = elements_are_neighbours ? 1 : fitted(results, kWarp);
    const int size = fitted(ceil_div(elements, kElementsPerThread), kBlock / side_by_side);
    const int count = std::max(fitted(results, kBlock / size), kWarp / size);
    return {count, size, elements_are_neighbours ? 1 : count};
  }

  /// Into how many parts to cut each result, where there are too few of them to fill a GPU.
  int64_t parts_for(int64_t results, int64_t elements) const {
    constexpr int64_t kEnoughBlocks = 1024;
    constexpr int64_t kElementsPerThreadOfAPart = 32;
    return std::max<int64_t>(
        std::min(elements / (size * kElementsPerThreadOfAPart), kEnoughBlocks / ceil_div(results, count)), 1);
  }

  /// Enough blocks for `rounds` of results, as far as that is useful.
  Grid grid(int64_t rounds) const { return {std::min(rounds, context().max_blocks()), count * size}; }

  /// Which team this thread is in, and which member of it.
  __device__ int index() const { return thread() % spacing + thread() / (spacing * size) * spacing; }
  __device__ int member() const { return thread() / spacing % size; }
  static __device__ int thread() { return static_cast<int>(threadIdx.x); }

  int count;    // of teams in a block
  int size;     // of a team
  int spacing;  // between the threads of a team
};

/// The value of the thread whose number differs in the bit `distance`, within a warp.
template <class T>
__device__ T shuffle(const T& value, int distance) {
  auto words = std::bit_cast<std::array<unsigned, sizeof(T) / sizeof(unsigned)>>(value);
  for (unsigned& word : words) word = __shfl_xor_sync(0xffffffffU, word, distance);
  return std::bit_cast<T>(words);
}

/// The same between warps.
template <class T>
__device__ T exchange(const T& value, int distance) {
  __shared__ std::array<T, kBlock> posted;
  posted[Teams::thread()] = value;
  __syncthreads();
  const T result = posted[Teams::thread() ^ distance];
  __syncthreads();  // before anyone posts again
  return result;
}

/// Gives each member the merge of its team's values. Every thread of the block must call this.
template <class T, class Merge>
__device__ T merge_in_team(const Teams& teams, T value, const Merge& merge) {
  for (int distance = teams.spacing; distance < teams.spacing * teams.size; distance *= 2) {
    value = merge(value, distance < kWarp ? shuffle(value, distance) : exchange(value, distance));
  }
  return value;
}

}  // namespace ebb::detail::cuda
