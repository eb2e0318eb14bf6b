#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/primitives/philox.hpp>

namespace ebb::detail::cuda {
namespace {

template <class T>
struct RandomArguments {
  Random random;
  Draw draw;
  const int64_t* generator;  // in a graph, where the draw has only its size
  T* result;
  int64_t count;
};

template <class T>
EBB_KERNEL draw_pairs(const __grid_constant__ RandomArguments<T> task) {
  const uint64_t seed = task.generator != nullptr ? static_cast<uint64_t>(task.generator[0]) : task.draw.seed;
  const int64_t first_counter = task.generator != nullptr ? task.generator[1] : task.draw.first_counter;
  for_each_position(task.draw.pairs, [&](int64_t pair) {
    const auto values = sample<T>(task.random, seed, first_counter + pair);
    task.result[2 * pair] = values[0];
    if (2 * pair + 1 < task.count) task.result[2 * pair + 1] = values[1];
  });
}

}  // namespace

void run(const Random& random, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = operands[Random::result];
  const int64_t* generator = data_or_null<int64_t>(operands[Random::start]);
  const Draw draw = generator != nullptr ? Draw{0, 0, ceil_div(result.numel(), 2)}
                                         : begin_draw(operands[Random::generator].as<int64_t>(), result.numel());
  visit_dtype(result.dtype, [&]<class T>(T) {
    if constexpr (std::same_as<T, int64_t> || !std::integral<T>) {
      launch("draw_pairs", draw_pairs<T>, grid_for(draw.pairs),
             RandomArguments<T>{random, draw, generator, result.as<T>(), result.numel()});
    }
  });
}

}  // namespace ebb::detail::cuda
