#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/softmax.hpp>

namespace ebb::detail::cpu {
namespace {

template <class Visit>
void for_each_row(int64_t rows, int64_t length, const Visit& visit) {
  parallel_for(rows, threads_for(rows * (100 + 2 * length), rows), [&](Range range, int) {
    for (int64_t row = range.begin; row < range.end; ++row) visit(row);
  });
}

template <class T>
void cross_entropy(int64_t ignore_index, const Operands& operands) {
  const Array& logits = operands[CrossEntropy::logits];
  const int64_t classes = logits.shape[1];
  const SoftmaxRow<T> kernel = softmax_kernel<T>();
  for_each_row(logits.shape[0], classes, [&](int64_t row) {
    const int64_t label = operands[CrossEntropy::labels].as<int64_t>()[row];
    const T* values = logits.as<T>() + row * classes;
    T& loss = operands[CrossEntropy::losses].as<T>()[row];
    T* slopes =
        operands[CrossEntropy::slopes] != nullptr ? operands[CrossEntropy::slopes]->as<T>() + row * classes : nullptr;
    if (label == ignore_index) {
      loss = 0;
      if (slopes != nullptr) std::fill_n(slopes, classes, T{0});
      return;
    }
    if (label < 0 || label >= classes) fail_label(CrossEntropy::name, label, row, classes);
    const auto [largest, log_sum] = kernel(values, slopes, classes, false);
    loss = log_sum - (values[label] - largest);
    if (slopes != nullptr) slopes[label] -= 1;
  });
}

}  // namespace

void run(const Softmax& softmax, const Operands& operands, Workspace& /*workspace*/) {
  const Array& source = operands[Softmax::source];
  if (source.numel() == 0) return;
  const int64_t length = source.rank() == 0 ? 1 : source.shape[-1];
  visit_float(source.dtype, [&]<class T>(T) {
    const SoftmaxRow<T> kernel = softmax_kernel<T>();
    for_each_row(source.numel() / length, length, [&](int64_t row) {
      kernel(source.as<T>() + row * length, operands[Softmax::result].as<T>() + row * length, length, softmax.log);
    });
  });
}

void run(const CrossEntropy& loss, const Operands& operands, Workspace& /*workspace*/) {
  visit_float(operands[CrossEntropy::logits].dtype, [&]<class T>(T) { cross_entropy<T>(loss.ignore_index, operands); });
}

}  // namespace ebb::detail::cpu
