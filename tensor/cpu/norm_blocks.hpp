#pragma once

// What the norms over rows and over columns share. Variances come from values that have been centred, so a large mean
// cancels nothing.

#include <cmath>
#include <ebb/tensor/cpu/simd/norm.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {

/// The operands of a Norm or a NormGrad. The result is the source's gradient if there is an upstream.
struct NormOperands {
  bool are_bf16() const {
    return source.dtype == DType::bf16 && result.dtype == source.dtype &&
           (upstream == nullptr || upstream->dtype == source.dtype);
  }

  const Array& source;
  const Array *weight, *bias, *upstream;
  const Array &statistics, &result;
  const Epilogue* epilogue;
};

/// Goes through a norm's rows in blocks that stay in the cache, and shows them as T.
template <class T>
class NormBlocks {
 public:
  static constexpr int64_t kBlockElements = 4096;

  NormBlocks(const Norm& own, const NormOperands& operands, Workspace& memory)
      : norm(own),
        workspace(memory),
        kernels(norm_kernels<T>(norm.dim == 0 && operands.are_bf16())),
        rows(operands.source.shape[0]),
        columns(operands.source.shape[1]),
        weight(per_column(operands.weight, 1)),
        bias(operands.upstream == nullptr ? per_column(operands.bias, 0) : nullptr),
        means(operands.statistics.as<double>()),
        variances(means + operands.statistics.shape[1]),
        source(operands.source),
        epilogue_(operands.epilogue),
        stays_in_bf16_(norm.dim == 0 && operands.are_bf16()),
        x_(source, block_rows_ * columns, threads_, workspace, stays_in_bf16_),
        g_(operands.upstream, block_rows_ * columns, threads_, workspace, stays_in_bf16_),
        y_(operands.result, block_rows_ * columns, threads_, workspace, stays_in_bf16_) {}

  /// Some rows, on one thread.
  struct Own {
    Range rows;
    int thread;
  };

  NormRows<T> read(Own own) const { return {x_.read(stretch(own), own.thread), own.rows.size(), columns, weight}; }
  const T* read_upstream(Own own) const { return g_.read(stretch(own), own.thread); }
  T* place(Own own) const { return y_.place(stretch(own).begin, own.thread); }
  void write(Own own) const {
    y_.write(stretch(own), own.thread);
    if (epilogue_ != nullptr) epilogue_->run(stretch(own));
  }

  /// Calls `visit(block)` for all rows. No block crosses from one sample into the next.
  template <class Visit>
  void for_each_block(const Visit& visit) const {
    parallel_for(rows, threads_, [&](Range range, int thread) { blocks_of(range, thread, visit); });
  }

  /// For each sample, two totals of each column, to which `add(block, room for three values a column, totals)` adds.
  /// The parts depend on the shape alone.
  template <class Add>
  double* sum_over_blocks(const Add& add) const {
    const int64_t each = sample_rows();
    const int64_t parts =
        std::clamp<int64_t>(std::min(each / 16, each * columns / kBlockElements), 1, ceil_div(16, norm.samples));
    const int64_t stride = round_up(3 * columns, 16);
    auto* totals = workspace.reserve<double>(parts * norm.samples * totals_stride());
    auto* room = workspace.reserve<T>(threads_ * (stride + kStageBytes));
    const auto totals_of = [&](int64_t sample, int64_t part) {
      return totals + (part * norm.samples + sample) * totals_stride();
    };
    parallel_for(norm.samples * parts, static_cast<int>(std::min<int64_t>(threads_, norm.samples * parts)),
                 [&](Range tasks, int thread) {
                   // Backwards, to begin with what the last kernel has left in the cache, and to end with what the next
                   // needs first.
                   for (int64_t task = tasks.end - 1; task >= tasks.begin; --task) {
                     const int64_t sample = task / parts;
                     const Range part = share_of(each, parts, task % parts);
                     double* own = totals_of(sample, task % parts);
                     std::fill_n(own, 2 * columns, 0);
                     blocks_of({sample * each + part.begin, sample * each + part.end}, thread,
                               [&](Own block) { add(block, room + thread * (stride + kStageBytes), own); });
                   }
                 });
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t sample = 0; sample < norm.samples; ++sample) add_sums(totals_of(sample, part), totals_of(sample, 0));
    }
    return totals;
  }

  template <class Sum>
  void add_sums(const Sum* sums, double* totals) const {
    for (int64_t i = 0; i < 2 * columns; ++i) totals[i] += sums[i];
  }

  int64_t sample_rows() const { return rows / norm.samples; }
  int64_t totals_stride() const { return round_up(2 * columns, 16); }

  Standard<T> standard_of(int64_t index) const {
    const auto head = static_cast<T>(means[index]);
    return {head, static_cast<T>(means[index] - head), static_cast<T>(1 / std::sqrt(variances[index] + norm.eps))};
  }

  /// Where squares may have left the range of T, this takes the statistics of that part of the source again in double.
  void remeasure_if_extreme(int64_t index, Range own_rows, Range own_columns) const {
    constexpr double kLeastSafe = 1e-30;
    if (std::isfinite(variances[index]) && variances[index] + norm.eps > kLeastSafe) return;
    const Block part = Block{source, rows, columns, columns}.part(own_rows, own_columns);
    const auto mean_of = [&](const auto& term) {
      double sum = 0;
      for_each_part(part, 1, 256, [&](Range row, Range some) {
        std::array<double, 256> values;
        read_block(part.part(row, some), values.data(), DType::f64);
        for (int64_t i = 0; i < some.size(); ++i) sum += term(values[i]);
      });
      return sum / static_cast<double>(part.count());
    };
    const double mean = means[index] = norm.centers ? mean_of([](double x) { return x; }) : 0;
    variances[index] = mean_of([&](double x) { return (x - mean) * (x - mean); });
  }

  const Norm& norm;
  Workspace& workspace;
  const NormKernels<T>& kernels;
  int64_t rows, columns;
  const T *weight, *bias;
  double *means, *variances;
  Elements source;

 private:
  Range stretch(Own own) const { return {own.rows.begin * columns, own.rows.end * columns}; }

  const T* per_column(const Array* array, T otherwise) const {
    if (array != nullptr && array->dtype == dtype_of<T>()) return array->as<T>();
    T* values = workspace.reserve<T>(columns);
    array != nullptr ? convert_run(*array, values, columns) : void(std::fill_n(values, columns, otherwise));
    return values;
  }

  template <class Visit>
  void blocks_of(Range range, int thread, const Visit& visit) const {
    const int64_t each = sample_rows();
    for (int64_t row = range.begin, end = 0; row < range.end; row = end) {
      end = std::min({row + block_rows_, range.end, (row / each + 1) * each});
      visit(Own{{row, end}, thread});
    }
  }

  const Epilogue* epilogue_;
  bool stays_in_bf16_;
  int threads_ = threads_for(rows * columns, rows);
  int64_t block_rows_ = std::min(std::clamp<int64_t>(kBlockElements / columns, norm.dim == 0 ? 8 : 1, 64), rows);
  StagedRun<T> x_, g_, y_;
};

}  // namespace ebb::detail::cpu
