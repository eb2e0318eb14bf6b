#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/detail/philox.hpp>

namespace ebb::detail::cuda {
namespace {

template <class T>
struct RandomArguments {
  Random random;
  Draw draw;
  T* result;
  int64_t count;
};

template <class T>
EBB_KERNEL draw_pairs(const __grid_constant__ RandomArguments<T> task) {
  for_each_position(task.draw.pairs, [&](int64_t pair) {
    const auto values = sample<T>(task.random, task.draw.seed, task.draw.first_counter + pair);
    task.result[2 * pair] = values[0];
    if (2 * pair + 1 < task.count) task.result[2 * pair + 1] = values[1];
  });
}

}  // namespace

void run(const Random& random, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = *operands.out[0];
  const Draw draw = begin_draw(operands.out[1]->as<int64_t>(), result.numel());
  visit_dtype(result.dtype, [&]<class T>(T) {
    if constexpr (std::same_as<T, int64_t> || !std::integral<T>) {
      launch("draw_pairs", draw_pairs<T>, grid_for(draw.pairs),
             RandomArguments<T>{random, draw, result.as<T>(), result.numel()});
    }
  });
}

}  // namespace ebb::detail::cuda
