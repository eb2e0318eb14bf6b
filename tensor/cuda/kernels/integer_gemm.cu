#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>

namespace ebb::detail::cuda {
namespace {

template <class T>
struct ProductArguments {
  const T* a;
  const T* b;
  T* result;
  int64_t alpha, beta;
  int64_t depth, a_step, b_step;
  Walk<3> walk;
};

/// A thread to each result. The sums are unsigned, so that they wrap around.
template <class T>
EBB_KERNEL integer_product(const __grid_constant__ ProductArguments<T> task) {
  const auto wide = [](auto value) { return static_cast<uint64_t>(value); };
  for_each_position(task.walk.count(), [&](int64_t position) {
    const auto offsets = task.walk.at(position);
    uint64_t sum = 0;
    for (int64_t k = 0; k < task.depth; ++k) {
      sum += wide(task.a[offsets[0] + k * task.a_step]) * wide(task.b[offsets[1] + k * task.b_step]);
    }
    T& result = task.result[offsets[2]];
    result = static_cast<T>(wide(task.alpha) * sum + (task.beta != 0 ? wide(task.beta) * wide(result) : 0));
  });
}

/// The strides over the result of a factor whose dimension `dim` is summed over.
Strides strides_over(const Array& result, Array factor, int64_t dim) {
  factor.shape[dim] = 1;
  factor.strides[dim] = 0;
  return factor.strides_for(result.shape);
}

}  // namespace

void multiply_integers(const Array& a, const Array& b, const Array& result, int64_t alpha, int64_t beta) {
  const Loop loop(result.shape, result.order(),
                  {strides_over(result, a, -1), strides_over(result, b, -2), result.strides});
  visit_dtype(result.dtype, [&]<class T>(T) {
    if constexpr (std::integral<T> && !std::same_as<T, bool>) {
      launch("integer_product", integer_product<T>, grid_for(loop.count()),
             ProductArguments<T>{a.as<T>(), b.as<T>(), result.as<T>(), alpha, beta, a.shape[-1], a.strides[-1],
                                 b.strides[-2], Walk<3>(loop)});
    }
  });
}

}  // namespace ebb::detail::cuda
