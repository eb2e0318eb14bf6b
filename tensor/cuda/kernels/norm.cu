// Rows take one launch, whose second pass finds them in the cache. Columns take one for the statistics and one more.

#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/norm_parts.cuh>

namespace ebb::detail::cuda {
namespace {

/// The sum of some values' deviations from a pivot, and of their squares. With one of the values as the pivot, a large
/// mean costs no digits.
template <class V>
struct Deviations {
  __device__ void add(V value) {
    const V deviation = value - pivot;
    sum += deviation;
    squares += deviation * deviation;
    largest = std::fmax(largest, std::abs(deviation));
  }

  /// Whether no square has overflowed or lost its digits. If one has, the chunk is taken again in f64.
  __device__ bool is_in_range() const { return std::isfinite(squares) && (largest == 0 || largest > V(0x1p-40)); }

  /// The sums that the `count` values would have with another pivot.
  __device__ Sums about(double origin, int count) const {
    const double shift = pivot - origin;
    return {sum + count * shift, squares + shift * (2.0 * sum + count * shift)};
  }

  V pivot = 0;
  V sum = 0, squares = 0, largest = 0;
};

__device__ Sums deviation_in_f64(double value, double origin) {
  return {value - origin, (value - origin) * (value - origin)};
}

struct RunningArguments {
  static RunningArguments of(const RunningStatistics& update, const Array* mean, const Array* variance,
                             const Array* batches) {
    return {Elements::of(mean), Elements::of(variance), data_or_null<int64_t>(batches), update.momentum,
            update.correction};
  }

  __device__ void update(int64_t column, double new_mean, double new_variance) const {
    if (mean.data == nullptr) return;
    const auto move = [&](const Elements& running, double target) {
      const auto before = running.load<double>(column);
      running.store(column, before + (target - before) * momentum);
    };
    move(mean, new_mean);
    move(variance, new_variance * correction);
    if (column == 0 && batches != nullptr) ++*batches;
  }

  Elements mean, variance;
  int64_t* batches;
  double momentum, correction;
};

template <class V>
struct NormArguments {
  using Fetched = typename Vectors<V>::Fetched;

  NormArguments(const FusedNorm& norm, const Operands& operands)
      : layout(norm, operands[Norm::source], operands[Norm::statistics]),
        source(operands[Norm::source]),
        summand(operands[FusedNorm::summand]),
        sum(operands[FusedNorm::sum]),
        weight(operands[Norm::weight]),
        bias(operands[Norm::bias]),
        residual(operands[FusedNorm::residual]),
        result(operands[Norm::result]),
        dtype(norm.dtype),
        has_relu(norm.has_relu),
        rounds(norm.dim == 1 ? layout.by_rows() : layout.by_columns()) {}

  /// The values that are standardized, once the sum has been written.
  __device__ const Vectors<V>& values() const { return sum.exists() ? sum : source; }

  /// What the sums of a row or column are taken from: its first element.
  __device__ double origin_at(int64_t offset) const {
    const V first = source.load(offset) + (summand.exists() ? summand.load(offset) : 0);
    return layout.centers && std::isfinite(first) ? first : 0;
  }

  /// The mean and the variance.
  __device__ Sums moments(const Sums& sums, double origin, int64_t count) const {
    const double share = 1 / static_cast<double>(count);
    const double shift = layout.centers ? sums.first * share : 0;
    const double variance = sums.second * share - shift * shift;
    return {origin + shift, variance < 0 ? 0 : variance};
  }

  __device__ void finish(Stretch stretch, const Vector<V>& standardized, const Vector<V>& weights,
                         const Vector<V>& biases, const Fetched& fetched_residual) const {
    Vector<V> y = each_lane([&](int lane) { return standardized[lane] * weights[lane] + biases[lane]; });
    if (residual.exists()) {
      const Vector<V> normalized = Vectors<V>::rounded(y, dtype);
      const Vector<V> other = residual.values(fetched_residual);
      y = each_lane([&](int lane) { return normalized[lane] + other[lane]; });
    }
    if (has_relu) y = each_lane([&](int lane) { return y[lane] < 0 ? 0 : y[lane]; });
    result.store(stretch, y);
  }

  NormLayout layout;
  Vectors<V> source, summand, sum, weight, bias, residual, result;
  DType dtype;
  bool has_relu;
  Rounds rounds;
};

template <class V>
__device__ Sums row_deviations(const NormArguments<V>& task, const Share& share, double origin) {
  const NormLayout& layout = task.layout;
  const auto stretch_at = [&](int64_t i) {
    return Stretch::of(i, layout.columns).after(share.result * layout.columns);
  };
  const auto fetch = [&](int64_t i) {
    return std::array{task.source.fetch(stretch_at(i)), task.summand.fetch(stretch_at(i))};
  };
  Sums sums{};
  for_each_chunk(share, layout.vectors, 4, [&](int64_t first, int64_t end) {
    Deviations<V> chunk;
    int count = 0;
    overlapped<2>(first, end, share.step, fetch, [&](int64_t i, const auto& fetched) {
      const Stretch stretch = stretch_at(i);
      Vector<V> x = task.source.values(fetched[0]);
      if (task.summand.exists()) {
        const Vector<V> other = task.summand.values(fetched[1]);
        x = Vectors<V>::rounded(each_lane([&](int lane) { return x[lane] + other[lane]; }), task.sum.dtype());
        task.sum.store(stretch, x);
      }
      if (count == 0 && layout.centers) chunk.pivot = x[0];
      for_lanes(stretch.count, [&](int lane) { chunk.add(x[lane]); });
      count += stretch.count;
    });
    if (chunk.is_in_range()) sums = sums + chunk.about(origin, count);
    for (int64_t i = first; !chunk.is_in_range() && i < end; i += share.step) {
      const Vector<V> x = task.values().load(stretch_at(i));
      for_lanes(stretch_at(i).count, [&](int lane) { sums = sums + deviation_in_f64(x[lane], origin); });
    }
  });
  return sums;
}

template <class V>
EBB_KERNEL normalize_rows(const __grid_constant__ NormArguments<V> task) {
  const NormLayout& layout = task.layout;
  task.rounds.for_each([&](const Share& share) {
    const int64_t start = share.result * layout.columns;
    const double origin = share.exists ? task.origin_at(start) : 0;
    const Sums sums = merge_in_team(task.rounds.teams, row_deviations(task, share, origin), std::plus());
    if (!share.exists) return;
    const Sums moments = task.moments(sums, origin, layout.columns);
    if (share.first == 0) {
      layout.means[share.result] = moments.first;
      layout.variances[share.result] = moments.second;
    }
    const Standardizer<V> standardize(moments.first, moments.second, layout.eps);
    const auto fetch = [&](int64_t i) {
      const Stretch columns = Stretch::of(i, layout.columns);
      return std::array{task.values().fetch(columns.after(start)), task.weight.fetch(columns), task.bias.fetch(columns),
                        task.residual.fetch(columns.after(start))};
    };
    overlapped<1>(share.first, layout.vectors, share.step, fetch, [&](int64_t i, const auto& fetched) {
      const Vector<V> x = task.values().values(fetched[0]);
      task.finish(Stretch::of(i, layout.columns).after(start),
                  each_lane([&](int lane) { return standardize(x[lane]); }), weights_of(task.weight, fetched[1]),
                  task.bias.values(fetched[2]), fetched[3]);
    });
  });
}

template <class V>
struct ColumnStatisticsArguments {
  NormArguments<V> norm;
  RunningArguments running;
  Reduction<Vector<Sums>> reduction;
};

template <class V>
__device__ Vector<Sums> column_deviations(const NormArguments<V>& task, const Share& share) {
  const NormLayout& layout = task.layout;
  const Stretch columns = Stretch::of(share.result, layout.columns);
  const Vector<V> top = task.source.load(columns);
  const Vector<V> origins = each_lane([&](int lane) { return std::isfinite(top[lane]) ? top[lane] : 0; });
  const auto fetch = [&](int64_t row) { return task.source.fetch(columns.after(row * layout.columns)); };
  Vector<Sums> sums{};
  for_each_chunk(share, layout.rows, 32, [&](int64_t first, int64_t end) {
    Vector<Deviations<V>> chunk;
    int count = 0;
    overlapped<4>(first, end, share.step, fetch, [&](int64_t /*row*/, const auto& fetched) {
      const Vector<V> x = task.source.values(fetched);
      if (count++ == 0) for_lanes(kVector, [&](int lane) { chunk[lane].pivot = x[lane]; });
      for_lanes(kVector, [&](int lane) { chunk[lane].add(x[lane]); });
    });
    bool is_in_range = true;
    for_lanes(kVector, [&](int lane) { is_in_range &= chunk[lane].is_in_range(); });
    if (is_in_range)
      sums = add_lanes(sums, each_lane([&](int lane) { return chunk[lane].about(origins[lane], count); }));
    for (int64_t row = first; !is_in_range && row < end; row += share.step) {
      const Vector<V> x = task.source.values(fetch(row));
      sums = add_lanes(sums, each_lane([&](int lane) { return deviation_in_f64(x[lane], origins[lane]); }));
    }
  });
  return sums;
}

template <class V>
EBB_KERNEL column_statistics(const __grid_constant__ ColumnStatisticsArguments<V> task) {
  const NormLayout& layout = task.norm.layout;
  task.reduction.run_by_lanes([&](const Share& share) { return column_deviations(task.norm, share); }, layout.columns,
                              [&](int64_t column, const Sums& sums) {
                                const Sums moments = task.norm.moments(sums, task.norm.origin_at(column), layout.rows);
                                layout.means[column] = moments.first;
                                layout.variances[column] = moments.second;
                                task.running.update(column, moments.first, moments.second);
                              });
}

template <class V>
EBB_KERNEL normalize_columns(const __grid_constant__ NormArguments<V> task) {
  const NormLayout& layout = task.layout;
  task.rounds.for_each([&](const Share& share) {
    if (!share.exists) return;
    const Stretch columns = Stretch::of(share.result, layout.columns);
    const Vector<V> weights = weights_of(task.weight, task.weight.fetch(columns));
    const Vector<V> biases = task.bias.load(columns);
    const Vector<Standardizer<V>> standardize = layout.standardizers<V>(columns);
    const auto fetch = [&](int64_t row) {
      const Stretch stretch = columns.after(row * layout.columns);
      return std::array{task.source.fetch(stretch), task.residual.fetch(stretch)};
    };
    overlapped<2>(share.first, layout.rows, share.step, fetch, [&](int64_t row, const auto& fetched) {
      const Vector<V> x = task.source.values(fetched[0]);
      task.finish(columns.after(row * layout.columns), each_lane([&](int lane) { return standardize[lane](x[lane]); }),
                  weights, biases, fetched[1]);
    });
  });
}

struct RunningUpdateArguments {
  RunningArguments running;
  const double* statistics;
  int64_t columns;
};

EBB_KERNEL update_running_statistics(const __grid_constant__ RunningUpdateArguments task) {
  for_each_position(task.columns, [&](int64_t column) {
    task.running.update(column, task.statistics[column], task.statistics[task.columns + column]);
  });
}

}  // namespace

void run(const FusedNorm& norm, const Operands& operands, Workspace& workspace) {
  visit_compute(norm.dtype, [&]<class V>(V) {
    const NormArguments<V> task(norm, operands);
    if (norm.dim == 1) return launch("normalize_rows", normalize_rows<V>, task.rounds.grid(), task);
    const ColumnStatisticsArguments<V> statistics{
        task,
        RunningArguments::of(norm.running, operands[FusedNorm::running_mean], operands[FusedNorm::running_variance],
                             operands[FusedNorm::batches]),
        task.layout.column_sums(workspace)};
    launch("column_statistics", column_statistics<V>, statistics.reduction.rounds.grid(), statistics);
    launch("normalize_columns", normalize_columns<V>, task.rounds.grid(), task);
  });
}

void run(const Norm& norm, const Operands& operands, Workspace& workspace) {
  run(FusedNorm{norm, operands[Norm::result].dtype}, operands, workspace);
}

void run(const RunningStatistics& update, const Operands& operands, Workspace& /*workspace*/) {
  const Array& mean = operands[RunningStatistics::mean];
  launch("update_running_statistics", update_running_statistics, grid_for(mean.numel()),
         RunningUpdateArguments{RunningArguments::of(update, &mean, &operands[RunningStatistics::variance],
                                                     operands[RunningStatistics::batches]),
                                operands[RunningStatistics::statistics].as<double>(), mean.numel()});
}

}  // namespace ebb::detail::cuda
