#include <algorithm>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>

namespace ebb::detail::cuda {
namespace {

template <class T>
struct GatherSumArguments {
  const int64_t *bounds, *positions;
  const T *source, *weights;
  T* result;
  int64_t count, outer, inputs, outputs, inner, entries;
};

/// Nobody has read the bounds, so they may be anything.
template <class T>
EBB_KERNEL sum_gathered(const __grid_constant__ GatherSumArguments<T> task) {
  for_each_position(task.count, [&](int64_t place) {
    const int64_t output = place / task.inner % task.outputs;
    const int64_t plane = place / task.inner / task.outputs;
    const int64_t table = plane / task.outer * task.entries;
    const T* line = task.source + plane * task.inputs * task.inner + place % task.inner;
    const int64_t end = std::min(task.bounds[output + 1], task.entries);
    T total = 0;
    for (int64_t entry = std::max<int64_t>(task.bounds[output], 0); entry < end; ++entry) {
      const int64_t position = task.positions[table + entry];
      if (position < 0 || position >= task.inputs) continue;
      total += line[position * task.inner] * (task.weights != nullptr ? task.weights[table + entry] : T{1});
    }
    task.result[place] = total;
  });
}

}  // namespace

void run(const GatherSum& /*sum*/, const Operands& operands, Workspace& /*workspace*/) {
  const Array& source = *operands[GatherSum::source];
  const Array& positions = operands[GatherSum::positions];
  const Array& result = operands[GatherSum::result];
  visit_float(result.dtype, [&]<class T>(T) {
    launch(
        "sum_gathered", sum_gathered<T>, grid_for(result.numel()),
        GatherSumArguments<T>{operands[GatherSum::bounds].as<int64_t>(), positions.as<int64_t>(), source.as<T>(),
                              data_or_null<T>(operands[GatherSum::weights]), result.as<T>(), result.numel(),
                              source.shape[1], source.shape[2], result.shape[2], source.shape[3], positions.shape[1]});
  });
}

}  // namespace ebb::detail::cuda
