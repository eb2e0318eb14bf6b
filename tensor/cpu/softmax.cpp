#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/softmax.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <numeric>

namespace ebb::detail::cpu {
namespace {

/// Calls `visit(rows, their values, room for their results or null)` for a few rows at a time.
template <class T, class Visit>
void for_each_few_rows(const Array& source, int64_t length, Elements result, Workspace& workspace, const Visit& visit) {
  constexpr int64_t kCachedElements = 4096;
  const int64_t rows = source.numel() / length;
  const int64_t few = std::clamp<int64_t>(kCachedElements / length, 1, kMostSoftmaxRows);
  const int threads = threads_for(rows * (20 + 2 * length), rows);
  const StagedRun<T> values(source, few * length, threads, workspace);
  const StagedRun<T> results(result, few * length, threads, workspace);
  parallel_for(rows, threads, [&](Range range, int thread) {
    for (int64_t first = range.begin; first < range.end; first += few) {
      const Range some{first, std::min(first + few, range.end)};
      const Range stretch{some.begin * length, some.end * length};
      visit(some, values.read(stretch, thread), results.place(stretch.begin, thread));
      results.write(stretch, thread);
    }
  });
}

/// Calls `take(row, its loss, its totals)` for each sample that is not ignored, and writes the slopes unless null.
template <class T, class Take>
void cross_entropy(int64_t ignore_index, const Operands& operands, Elements slopes, Workspace& workspace,
                   const Take& take) {
  const Array& logits = operands[CrossEntropy::logits];
  const int64_t classes = logits.shape[1];
  const int64_t* labels = operands[CrossEntropy::labels].as<int64_t>();
  for (int64_t row = 0; row < logits.shape[0]; ++row) {
    const int64_t label = labels[row];
    if (label != ignore_index && (label < 0 || label >= classes)) fail_label(CrossEntropy::name, label, row, classes);
  }
  if (logits.numel() == 0) return;
  for_each_few_rows<T>(logits, classes, slopes, workspace, [&](Range rows, const T* values, T* results) {
    std::array<LogSumExp<T>, kMostSoftmaxRows> totals;
    softmax_kernels<T>().softmax(values, results, rows.size(), classes, false, totals.data());
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t label = labels[rows.begin + i];
      if (label == ignore_index) {
        if (results != nullptr) std::fill_n(results + i * classes, classes, T{0});
        continue;
      }
      take(rows.begin + i, totals[i].log_sum - (values[i * classes + label] - totals[i].largest), totals[i]);
      if (results != nullptr) results[i * classes + label] -= 1;
    }
  });
}

template <class T>
T* reserve_losses(int64_t count, Workspace& workspace) {
  T* losses = workspace.reserve<T>(count);
  std::fill_n(losses, count, T{0});
  return losses;
}

}  // namespace

void run(const Softmax& softmax, const Operands& operands, Workspace& workspace) {
  const Array& source = operands[Softmax::source];
  if (source.numel() == 0) return;
  const int64_t length = source.rank() == 0 ? 1 : source.shape[-1];
  visit_float(widened(source.dtype), [&]<class T>(T) {
    for_each_few_rows<T>(
        source, length, operands[Softmax::result], workspace, [&](Range rows, const T* values, T* results) {
          std::array<LogSumExp<T>, kMostSoftmaxRows> totals;
          softmax_kernels<T>().softmax(values, results, rows.size(), length, softmax.log, totals.data());
        });
  });
}

void run(const CrossEntropy& loss, const Operands& operands, Workspace& workspace) {
  const Array& result = operands[CrossEntropy::losses];
  visit_float(widened(result.dtype), [&]<class T>(T) {
    T* losses = reserve_losses<T>(result.numel(), workspace);
    cross_entropy<T>(loss.ignore_index, operands, operands[CrossEntropy::slopes], workspace,
                     [&](int64_t row, T value, const LogSumExp<T>& /*totals*/) { losses[row] = value; });
    convert_run(losses, result, result.numel());
  });
}

void run(const MeanCrossEntropy& loss, const Operands& operands, Workspace& workspace) {
  const Array& statistics = operands[MeanCrossEntropy::statistics];
  const std::span<const int64_t> labels(operands[MeanCrossEntropy::labels].as<int64_t>(), statistics.shape[0] - 1);
  visit_float(statistics.dtype, [&]<class T>(T) {
    T* losses = reserve_losses<T>(std::ssize(labels), workspace);
    clear_run(statistics, statistics.numel());
    cross_entropy<T>(loss.ignore_index, operands, {}, workspace, [&](int64_t row, T value, const LogSumExp<T>& totals) {
      losses[row] = value;
      statistics.as<T>()[2 * row] = totals.largest;
      statistics.as<T>()[2 * row + 1] = totals.sum;
    });
    const auto count = static_cast<double>(std::ssize(labels) - std::ranges::count(labels, loss.ignore_index));
    statistics.as<T>()[statistics.numel() - 1] = static_cast<T>(count);
    const double mean = std::accumulate(losses, losses + labels.size(), 0.0) / count;
    convert_run(&mean, operands[MeanCrossEntropy::loss], 1);
  });
}

void run(const MeanCrossEntropyGrad& grad, const Operands& operands, Workspace& workspace) {
  using Grad = MeanCrossEntropyGrad;
  const Array& logits = operands[Grad::logits];
  const int64_t classes = logits.shape[1];
  visit_float(operands[Grad::statistics].dtype, [&]<class T>(T) {
    const T* statistics = operands[Grad::statistics].as<T>();
    T share = 0;
    convert_run(operands[Grad::upstream], &share, 1);
    share /= statistics[2 * logits.shape[0] + 1];
    const auto scaled_exps = softmax_kernels<T>().scaled_exps;
    for_each_few_rows<T>(
        logits, classes, operands[Grad::logits_grad], workspace, [&](Range rows, const T* values, T* results) {
          for (int64_t row = rows.begin; row < rows.end; ++row, values += classes, results += classes) {
            const int64_t label = operands[Grad::labels].as<int64_t>()[row];
            if (label == grad.loss.ignore_index) {
              std::fill_n(results, classes, T{0});
              continue;
            }
            const T largest = statistics[2 * row];
            const T sum = statistics[2 * row + 1];
            const T of_label =
                share * (std::exp(values[label] - largest) / sum - 1);  // the results may replace the values
            scaled_exps(values, largest, share / sum, results, classes);
            results[label] = of_label;
          }
        });
  });
}

}  // namespace ebb::detail::cpu
