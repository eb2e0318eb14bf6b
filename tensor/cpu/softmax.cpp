#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/softmax.hpp>

namespace ebb::detail::cpu {
namespace {

/// Calls `visit(rows, their totals)` after each few rows.
template <class T, class Visit>
void take_softmax(const Array& source, int64_t length, T* result, bool log, const Visit& visit) {
  const int64_t rows = source.numel() / length;
  const SoftmaxRows<T> kernel = softmax_kernel<T>();
  parallel_for(rows, threads_for(rows * (20 + 2 * length), rows), [&](Range range, int) {
    std::array<LogSumExp<T>, kMostSoftmaxRows> totals;
    for (int64_t first = range.begin; first < range.end; first += kMostSoftmaxRows) {
      const Range some{first, std::min(first + kMostSoftmaxRows, range.end)};
      kernel(source.as<T>() + first * length, result != nullptr ? result + first * length : nullptr, some.size(),
             length, log, totals.data());
      visit(some, totals.data());
    }
  });
}

template <class T>
void cross_entropy(int64_t ignore_index, const Operands& operands) {
  const Array& logits = operands[CrossEntropy::logits];
  const int64_t classes = logits.shape[1];
  T* slopes = data_or_null<T>(operands[CrossEntropy::slopes]);
  T* losses = operands[CrossEntropy::losses].as<T>();
  const auto finish = [&](Range rows, const LogSumExp<T>* totals) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t label = operands[CrossEntropy::labels].as<int64_t>()[row];
      if (label == ignore_index) {
        losses[row] = 0;
        if (slopes != nullptr) std::fill_n(slopes + row * classes, classes, T{0});
        continue;
      }
      if (label < 0 || label >= classes) fail_label(CrossEntropy::name, label, row, classes);
      const auto [largest, log_sum] = totals[row - rows.begin];
      losses[row] = log_sum - (logits.as<T>()[row * classes + label] - largest);
      if (slopes != nullptr) slopes[row * classes + label] -= 1;
    }
  };
  classes > 0 ? take_softmax(logits, classes, slopes, false, finish) : finish({0, logits.shape[0]}, nullptr);
}

}  // namespace

void run(const Softmax& softmax, const Operands& operands, Workspace& /*workspace*/) {
  const Array& source = operands[Softmax::source];
  if (source.numel() == 0) return;
  const int64_t length = source.rank() == 0 ? 1 : source.shape[-1];
  visit_float(source.dtype, [&]<class T>(T) {
    take_softmax(source, length, operands[Softmax::result].as<T>(), softmax.log, [](Range, const LogSumExp<T>*) {});
  });
}

void run(const CrossEntropy& loss, const Operands& operands, Workspace& /*workspace*/) {
  visit_float(operands[CrossEntropy::logits].dtype, [&]<class T>(T) { cross_entropy<T>(loss.ignore_index, operands); });
}

}  // namespace ebb::detail::cpu
