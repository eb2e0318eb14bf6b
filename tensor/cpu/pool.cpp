#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/pool.hpp>

namespace ebb::detail::cpu {

void run(const MaxPool& pool, const Operands& operands, Workspace& /*workspace*/) {
  const Window2d window = pool.window.planar();
  const Array& input = operands[MaxPool::input];
  const Array& maxima = operands[MaxPool::maxima];
  const Array* positions = operands[MaxPool::positions];
  const int64_t channels = input.shape[1];
  const Size2d size{input.shape[2], input.shape[3]};
  const int64_t output_height = maxima.shape[2];
  const int64_t output_width = maxima.shape[3];
  const int64_t rows = maxima.shape[0] * output_height;

  visit_floating(input.dtype, [&]<class T>(T) {
    const PoolRun<T> kernel = max_pool_kernel<T>();
    parallel_for(rows, threads_for(input.numel() / 2, rows), [&](Range range, int) {
      for (int64_t row = range.begin; row < range.end; ++row) {
        const int64_t offset = row * output_width * channels;
        kernel({.window = window,
                .image = input.as<T>() + row / output_height * size.height * size.width * channels,
                .image_size = size,
                .channels = channels,
                .row = row % output_height,
                .width = output_width,
                .maxima = maxima.as<T>() + offset,
                .positions = positions != nullptr ? positions->as<int32_t>() + offset : nullptr});
      }
    });
  });
}

}  // namespace ebb::detail::cpu
