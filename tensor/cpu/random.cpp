#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/parallel.hpp>
#include <ebb/tensor/detail/philox.hpp>

namespace ebb::detail::cpu {
namespace {

template <class T>
std::array<T, 2> sample(const Random& random, std::array<uint64_t, 2> words) {
  if constexpr (std::same_as<T, int64_t>) {
    return {integer_from(words[0], random.low, random.high), integer_from(words[1], random.low, random.high)};
  } else {
    if (random.distribution == Distribution::normal) return normals_from<T>(words);
    return {uniform_from<T>(words[0]), uniform_from<T>(words[1])};
  }
}

}  // namespace

void run(const Random& random, const Operands& operands, Workspace& /*workspace*/) {
  constexpr int64_t kCyclesPerPair = 50;
  const Array& result = *operands.out[0];
  auto* generator = operands.out[1]->as<int64_t>();
  const auto seed = static_cast<uint64_t>(generator[0]);
  const int64_t first_counter = generator[1];
  const int64_t count = result.numel();
  const int64_t pairs = ceil_div(count, 2);
  generator[1] += pairs;

  visit_dtype(result.dtype, [&]<class T>(T) {
    if constexpr (std::same_as<T, int64_t> || is_floating_point(dtype_of<T>())) {
      parallel_for(pairs, threads_for(pairs * kCyclesPerPair, pairs), [&](Range range, int) {
        for (int64_t pair = range.begin; pair < range.end; ++pair) {
          const auto values = sample<T>(random, philox(seed, static_cast<uint64_t>(first_counter + pair)));
          result.as<T>()[2 * pair] = values[0];
          if (2 * pair + 1 < count) result.as<T>()[2 * pair + 1] = values[1];
        }
      });
    }
  });
}

}  // namespace ebb::detail::cpu
