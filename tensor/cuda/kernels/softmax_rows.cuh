#pragma once

// A team takes a row of logits in one pass, which finds its largest value and its sum of exponentials together.

#include <cmath>
#include <ebb/tensor/cuda/kernels/team.cuh>
#include <ebb/tensor/cuda/kernels/vectors.cuh>

namespace ebb::detail::cuda {

template <class V>
struct Exponentials {
  /// What is subtracted before exp(). -inf would make NaN of a part of the row that holds only -inf.
  static __device__ V base(V largest) { return largest == -std::numeric_limits<V>::infinity() ? 0 : largest; }

  __device__ V sum_from(V other_largest) const { return sum * std::exp(largest - base(other_largest)); }
  __device__ V probability(V logit) const { return std::exp(logit - largest) * (1 / sum); }

  V largest;  // may pass over a NaN, which then spreads through the sum
  V sum;      // of exp(logit - largest)
};

template <class V>
struct Rows {
  Rows(const Array& array, int64_t count, int64_t row_length)
      : logits(array), length(row_length), rounds{Teams::for_rows(count, ceil_div(length, kVector)), count} {}

  /// Calls `visit(columns, values)` for a thread's share of a row.
  template <class Visit>
  __device__ void for_each_vector(const Share& share, const Visit& visit) const {
    const int64_t start = share.exists ? share.result * length : 0;
    const AlignedRun run(logits, start, share.exists ? length : 0);
    overlapped<2>(
        share.first, run.vectors(), share.step, [&](int64_t i) { return logits.fetch(run[i].after(start)); },
        [&](int64_t i, const auto& fetched) { visit(run[i], logits.values(fetched)); });
  }

  /// Every thread of the block must call this.
  __device__ Exponentials<V> exponentials(const Share& share) const {
    Exponentials<V> own{-std::numeric_limits<V>::infinity(), 0};
    for_each_vector(share, [&](Stretch columns, const Vector<V>& values) {
      V largest = own.largest;
      for_lanes(columns.count, [&](int lane) { largest = std::fmax(largest, values[lane]); });
      own = {largest, own.sum_from(largest)};
      for_lanes(columns.count, [&](int lane) { own.sum += std::exp(values[lane] - Exponentials<V>::base(largest)); });
    });
    const V largest = merge_in_team(rounds.teams, own.largest, [](V a, V b) { return std::fmax(a, b); });
    return {largest, merge_in_team(rounds.teams, own.sum_from(largest), std::plus())};
  }

  /// Writes `f(column, logit)` for a thread's share of a row.
  template <class F>
  __device__ void write(const Share& share, const Vectors<V>& result, const F& f) const {
    for_each_vector(share, [&](Stretch columns, const Vector<V>& values) {
      result.store(columns.after(share.result * length),
                   each_lane([&](int lane) { return f(columns.first + lane, values[lane]); }));
    });
  }

  Vectors<V> logits;
  int64_t length;
  Rounds rounds;
};

}  // namespace ebb::detail::cuda
