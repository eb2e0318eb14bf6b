#pragma once

// The threads of a block work in teams, one to each result: a whole block for a long sum, one thread for a short one.

#include <bit>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/cuda/kernels/launch.cuh>

namespace ebb::detail::cuda {

/// How a block is divided. All three numbers are powers of two, and the block has whole warps.
struct Teams {
  /// For `results` that have `elements` each. A warp should read neighbours in memory, so the members of a team
  /// follow each other where its elements do, and otherwise up to `abreast` teams take turns.
  static Teams for_work(int64_t results, int64_t elements, bool elements_are_neighbours, int abreast = kWarp) {
    constexpr int64_t kElementsPerThread = 4;
    const auto fitted = [](int64_t wanted, int most) {
      return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, most))));
    };
    const int side_by_side = elements_are_neighbours ? 1 : fitted(results, abreast);
    const int size = fitted(ceil_div(elements, kElementsPerThread), kBlock / side_by_side);
    const int count = std::max(fitted(results, kBlock / size), kWarp / size);
    return {count, size, elements_are_neighbours ? 1 : count};
  }

  /// For rows of `vectors`. A thread gets only one where there are too few to fill a GPU.
  static Teams for_rows(int64_t rows, int64_t vectors) {
    constexpr int64_t kEnoughThreads = int64_t{1} << 17;
    return for_work(rows, rows * vectors <= kEnoughThreads ? 4 * vectors : vectors, true);
  }

  /// For columns of `vectors`. Eight of them side by side are a cache line of halves.
  static Teams for_columns(int64_t vectors, int64_t rows) { return for_work(vectors, rows, false, 8); }

  /// Into how many parts to cut each result, where there are too few of them to fill a GPU. A thread of a part gets at
  /// least `least` elements.
  int64_t parts_for(int64_t results, int64_t elements, int64_t least) const {
    constexpr int64_t kEnoughBlocks = 2 * Context::kTickets;
    return std::max<int64_t>(std::min(elements / (size * least), kEnoughBlocks / ceil_div(results, count)), 1);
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
  EBB_UNROLL
  for (unsigned& word : words) word = __shfl_xor_sync(0xffffffffU, word, distance);
  return std::bit_cast<T>(words);
}

/// The same between warps.
template <class T>
__device__ T swap_between_warps(const T& value, int distance) {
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
    value = merge(value, distance < kWarp ? shuffle(value, distance) : swap_between_warps(value, distance));
  }
  return value;
}

/// A thread's share of one result: the elements `first`, `first + step`, ...
struct Share {
  int64_t result;
  int64_t first, step;
  bool exists;  // a team without a result still takes part in the merges
};

/// Results that teams take in rounds. Each may be dealt into several parts, for as many teams.
struct Rounds {
  Grid grid() const { return teams.grid(ceil_div(results, teams.count) * parts); }

  /// Calls `visit(share, group, part)` in every thread of the block. A group is the results of one round.
  template <class Visit>
  __device__ void for_each_part(const Visit& visit) const {
    const int64_t rounds = ceil_div(results, teams.count) * parts;
    for (int64_t round = blockIdx.x; round < rounds; round += gridDim.x) {
      // With several parts there are few rounds.
      const int64_t group = parts == 1 ? round : static_cast<unsigned>(round) / static_cast<unsigned>(parts);
      const int64_t part = round - group * parts;
      const int64_t result = group * teams.count + teams.index();
      visit(Share{result, part * teams.size + teams.member(), parts * teams.size, result < results}, group, part);
    }
  }

  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
    for_each_part([&](const Share& share, int64_t /*group*/, int64_t /*part*/) { visit(share); });
  }

  Teams teams;
  int64_t results;
  int64_t parts = 1;
};

/// Folds the elements of each result into a State, in one launch: the block that finishes a result's last part merges
/// them all. The order depends on the shapes alone, so it is the same on every run and GPU.
template <class State>
struct Reduction {
  Reduction(const Teams& teams, int64_t results, int64_t elements, int64_t least_per_thread, Workspace& workspace)
      : rounds{teams, results, teams.parts_for(results, elements, least_per_thread)},
        partials(rounds.parts > 1 ? workspace.reserve<State>(results * rounds.parts) : nullptr),
        tickets(context().tickets()) {}

  /// `fold(share)` gives a thread's State. Every member of the team that has the whole calls `finish(result, state)`.
  template <class Fold, class Merge, class Finish>
  __device__ void run(const State& identity, const Fold& fold, const Merge& merge, const Finish& finish) const {
    const Teams& teams = rounds.teams;
    const int64_t parts = rounds.parts;
    rounds.for_each_part([&](const Share& share, int64_t group, int64_t part) {
      State state = merge_in_team(teams, share.exists ? fold(share) : identity, merge);
      if (parts > 1) {
        if (share.exists && teams.member() == 0) partials[share.result * parts + part] = state;
        if (!is_last_to_arrive(tickets + group, parts)) return;
        state = identity;
        for (int64_t other = teams.member(); share.exists && other < parts; other += teams.size)
          state = merge(state, partials[share.result * parts + other]);
        state = merge_in_team(teams, state, merge);
      }
      if (share.exists) finish(share.result, state);
    });
  }

  /// For a State that is an array of sums, each for another of `count` results. The members deal those out, and call
  /// `finish(result, sum)`.
  template <class Fold, class Finish>
  __device__ void run_by_lanes(const Fold& fold, int64_t count, const Finish& finish) const {
    constexpr int kCount = std::tuple_size_v<State>;
    const auto merge = [](State a, const State& b) {
      EBB_UNROLL
      for (int lane = 0; lane < kCount; ++lane) a[lane] = a[lane] + b[lane];
      return a;
    };
    run({}, fold, merge, [&](int64_t vector, const State& sums) {
      for (int own = rounds.teams.member(); own < kCount && vector * kCount + own < count; own += rounds.teams.size) {
        auto sum = sums[0];
        EBB_UNROLL
        for (int lane = 1; lane < kCount; ++lane)
          sum = lane == own ? sums[lane] : sum;  // an index would leave the registers
        finish(vector * kCount + own, sum);
      }
    });
  }

  Rounds rounds;
  State* partials;  // [result][part], where there are several
  unsigned* tickets;
};

}  // namespace ebb::detail::cuda
