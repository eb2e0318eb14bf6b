#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/primitives/philox.hpp>

namespace ebb::detail::cpu {

void run(const Random& random, const Operands& operands, Workspace& /*workspace*/) {
  constexpr int64_t kCyclesPerPair = 50;
  const Array& result = operands[Random::result];
  const int64_t count = result.numel();
  const Draw draw = begin_draw(operands[Random::generator].as<int64_t>(), count);

  visit_dtype(result.dtype, [&]<class T>(T) {
    if constexpr (std::same_as<T, int64_t> || is_floating_point(dtype_of<T>())) {
      parallel_for(draw.pairs, threads_for(draw.pairs * kCyclesPerPair, draw.pairs), [&](Range range, int) {
        for (int64_t pair = range.begin; pair < range.end; ++pair) {
          const auto values = sample<T>(random, draw.seed, draw.first_counter + pair);
          result.as<T>()[2 * pair] = values[0];
          if (2 * pair + 1 < count) result.as<T>()[2 * pair + 1] = values[1];
        }
      });
    }
  });
}

}  // namespace ebb::detail::cpu
