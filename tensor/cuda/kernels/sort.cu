// A merge sort with a launch for each doubling. Each element finds its own place by a binary search in the other run.

#include <ebb/tensor/core/lines.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>

namespace ebb::detail::cuda {
namespace {

struct MergeArguments {
  Elements values;
  const int64_t* runs;  // positions, sorted within each run; null while a run is one element
  int64_t* merged;
  int64_t count, length, run_length;
  bool descending;
};

template <class V>
EBB_KERNEL merge_runs(const __grid_constant__ MergeArguments task) {
  for_each_position(task.count, [&](int64_t element) {
    const int64_t i = element % task.length;
    const int64_t row = element - i;
    const auto position = [&](int64_t at) { return task.runs != nullptr ? task.runs[row + at] : at; };
    const auto value = [&](int64_t at) { return task.values.load<V>(row + position(at)); };
    const int64_t run = i / task.run_length;
    const bool is_second = run % 2 == 1;
    const int64_t other = std::min((run ^ 1) * task.run_length, task.length);
    const V own = value(i);
    int64_t low = other;
    for (int64_t high = std::min(other + task.run_length, task.length); low < high;) {
      const int64_t middle = (low + high) / 2;
      // Among equals, those of the first run stay first.
      if (is_second ? !precedes(own, value(middle), task.descending) : precedes(value(middle), own, task.descending)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    task.merged[row + i - (is_second ? task.run_length : 0) + low - other] = position(i);
  });
}

}  // namespace

void run(const Sort& sort, const Operands& operands, Workspace& workspace) {
  const Array& source = operands[Sort::source];
  Array merged = reserve_array(workspace, DType::i64, source.shape, {0, 1});
  Array spare = reserve_array(workspace, DType::i64, source.shape, {0, 1});
  MergeArguments task{Elements::of(&source), nullptr, nullptr, source.numel(), source.shape[1], 1, sort.descending};
  do {
    std::swap(merged, spare);
    task.merged = merged.as<int64_t>();
    launch("merge_runs", is_floating_point(source.dtype) ? merge_runs<double> : merge_runs<int64_t>,
           grid_for(task.count), task);
    task.runs = task.merged;
    task.run_length *= 2;
  } while (task.run_length < task.length);
  merged.shape = operands[Sort::positions].shape;
  copy(merged, operands[Sort::positions]);
}

}  // namespace ebb::detail::cuda
