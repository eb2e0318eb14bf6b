// Sums of f32 and halves, along neighbours in memory or across them, with wide loads.

#include <cmath>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/team.cuh>
#include <ebb/tensor/cuda/kernels/vectors.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>
#include <ebb/tensor/primitives/reduce_plan.hpp>

namespace ebb::detail::cuda {
namespace {

/// A sum in f32 that keeps its rounding errors, by Knuth's two-sum. It is nearly as exact as one in f64, which most
/// GPUs compute 64 times more slowly.
struct CompensatedSum {
  __device__ void add(float value, bool squares) {
    const float term = squares ? value * value : value;
    const float sum = high + term;
    const float share = sum - high;
    low += (high - (sum - share)) + (term - share);
    high = sum;
    largest = std::fmax(largest, std::abs(value));
  }

  /// Whether nothing has overflowed, and no square has lost its digits.
  __device__ bool is_in_range(bool squares) const {
    return std::isfinite(low) && (!squares || largest == 0 || largest > 0x1p-40F);
  }
  __device__ double total() const { return double{high} + low; }

  float high = 0, low = 0;
  float largest = 0;
};

template <class State>
struct VectorSumArguments {
  Vectors<float> source;
  Elements result;
  Walk<2> kept;
  Walk<1> reduced;
  bool squares;
  double divisor;
  Reduction<State> reduction;

  __device__ double term(float value) const { return squares ? double{value} * value : value; }
  __device__ void store(int64_t position, double total) const {
    result.store(kept.at(position)[ReducePlan::kResult], total / divisor);
  }
};

EBB_KERNEL sum_along(const __grid_constant__ VectorSumArguments<double> task) {
  const int64_t length = task.reduced.count();
  const int64_t vectors = ceil_div(length, kVector);
  const auto fold = [&](const Share& share) {
    const int64_t start = task.kept.at(share.result)[ReducePlan::kSource];
    const auto fetch = [&](int64_t i) {
      return task.source.fetch({start + task.reduced.at(i * kVector)[0], Stretch::of(i, length).count});
    };
    CompensatedSum sum;
    overlapped<4>(share.first, vectors, share.step, fetch, [&](int64_t /*i*/, const auto& fetched) {
      const Vector<float> values = task.source.values(fetched);
      for_lanes(kVector, [&](int lane) { sum.add(values[lane], task.squares); });
    });
    if (sum.is_in_range(task.squares)) return sum.total();
    double total = 0;
    overlapped<1>(share.first, vectors, share.step, fetch, [&](int64_t /*i*/, const auto& fetched) {
      const Vector<float> values = task.source.values(fetched);
      for_lanes(kVector, [&](int lane) { total += task.term(values[lane]); });
    });
    return total;
  };
  task.reduction.run(0.0, fold, std::plus(), [&](int64_t result, double total) {
    if (task.reduction.rounds.teams.member() == 0) task.store(result, total);
  });
}

/// Each of a vector's lanes belongs to another result.
EBB_KERNEL sum_across(const __grid_constant__ VectorSumArguments<Vector<double>> task) {
  const int64_t length = task.reduced.count();
  const auto fold = [&](const Share& share) {
    const Stretch results = Stretch::of(share.result, task.kept.count());
    const Stretch top{task.kept.at(results.first)[ReducePlan::kSource], results.count};
    const auto fetch = [&](int64_t i) { return task.source.fetch(top.after(task.reduced.at(i)[0])); };
    Vector<CompensatedSum> sums;
    overlapped<4>(share.first, length, share.step, fetch, [&](int64_t /*i*/, const auto& fetched) {
      const Vector<float> values = task.source.values(fetched);
      for_lanes(kVector, [&](int lane) { sums[lane].add(values[lane], task.squares); });
    });
    bool is_in_range = true;
    for_lanes(kVector, [&](int lane) { is_in_range &= sums[lane].is_in_range(task.squares); });
    if (is_in_range) return each_lane([&](int lane) { return sums[lane].total(); });
    Vector<double> totals{};
    overlapped<1>(share.first, length, share.step, fetch, [&](int64_t /*i*/, const auto& fetched) {
      const Vector<float> values = task.source.values(fetched);
      for_lanes(kVector, [&](int lane) { totals[lane] += task.term(values[lane]); });
    });
    return totals;
  };
  task.reduction.run_by_lanes(fold, task.kept.count(),
                              [&](int64_t result, double total) { task.store(result, total); });
}

/// Whether every kVector positions of the loop are neighbours in the source.
bool comes_in_vectors(const Loop& loop) {
  return loop.strides(0)[ReducePlan::kSource] == 1 && (loop.depth() == 1 || loop.size(0) % kVector == 0);
}

}  // namespace

bool add_up_vectors(const Reduce& reduce, const Array& source, const Array& result, Workspace& workspace) {
  if (!reduce.adds() || widened(source.dtype) != DType::f32 || source.numel() == 0) return false;
  const ReducePlan plan(reduce, source);
  const int64_t results = plan.kept.count();
  const int64_t length = plan.reduced.count();
  const bool is_along = length > 1 && comes_in_vectors(plan.reduced);
  if (!takes(FastPath::wide_loads, is_along || (results > 1 && comes_in_vectors(plan.kept)))) return false;

  const auto queue = [&]<class State>(void (*kernel)(VectorSumArguments<State>), const Teams& teams, int64_t count,
                                      int64_t elements) {
    const VectorSumArguments<State> task{Vectors<float>(source),
                                         Elements::of(&result),
                                         Walk<2>(plan.kept),
                                         Walk<1>(plan.reduced),
                                         reduce.squares(),
                                         reduce.averages() ? static_cast<double>(length) : 1,
                                         {teams, count, elements, 4, workspace}};
    launch("sum_vectors", kernel, task.reduction.rounds.grid(), task);
  };
  const int64_t vectors = ceil_div(is_along ? length : results, kVector);
  if (is_along) {
    queue(sum_along, Teams::for_rows(results, vectors), results, vectors);
  } else {
    queue(sum_across, Teams::for_columns(vectors, length), vectors, length);
  }
  return true;
}

}  // namespace ebb::detail::cuda
