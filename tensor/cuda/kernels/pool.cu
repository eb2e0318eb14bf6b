// Not cuDNN's pooling, which gives no positions and promises nothing about ties.

#include <cmath>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>
#include <ebb/tensor/primitives/primitives.hpp>
#include <ebb/tensor/primitives/taps.hpp>

namespace ebb::detail::cuda {
namespace {

// The walk gives the offset of a channel's plane, and where the window starts in the padded image.
enum : uint8_t { kPlane, kTop, kLeft };

template <class T>
struct PoolArguments {
  const T* images;
  T* maxima;
  int32_t* positions;  // may be null
  Window2d window;
  int64_t channels, height, width;
  Walk<3> walk;
};

template <class T>
EBB_KERNEL max_pool(const __grid_constant__ PoolArguments<T> pool) {
  using V = Compute<T>;
  const Window2d& window = pool.window;
  for_each_position(pool.walk.count(), [&](int64_t output) {
    const auto at = pool.walk.at(output);
    const Taps ys =
        taps_inside(at[kTop] - window.padding.height, window.size.height, window.dilation.height, pool.height);
    const Taps xs = taps_inside(at[kLeft] - window.padding.width, window.size.width, window.dilation.width, pool.width);
    V best = -std::numeric_limits<V>::infinity();
    int64_t where = ys.first * pool.width + xs.first;
    for (int64_t y = ys.first; y < ys.end; y += ys.step) {
      for (int64_t position = y * pool.width + xs.first; position < y * pool.width + xs.end; position += xs.step) {
        const V value = convert<V>(pool.images[at[kPlane] + position * pool.channels]);
        if (value > best || std::isnan(value)) {
          best = value;
          where = position;
        }
      }
    }
    pool.maxima[output] = convert<T>(best);
    if (pool.positions != nullptr) pool.positions[output] = static_cast<int32_t>(where);
  });
}

}  // namespace

void run(const MaxPool& pool, const Operands& operands, Workspace& /*workspace*/) {
  const Array& images = operands[MaxPool::input];
  const Array& maxima = operands[MaxPool::maxima];
  const Size2d stride = pool.window.planar().stride;
  const Loop loop(maxima.shape, image_order(),
                  {{images.numel() / images.shape[0], 1, 0, 0}, {0, 0, stride.height, 0}, {0, 0, 0, stride.width}});
  visit_floating(images.dtype, [&]<class T>(T) {
    launch("max_pool", max_pool<T>, grid_for(loop.count()),
           PoolArguments<T>{.images = images.as<T>(),
                            .maxima = maxima.as<T>(),
                            .positions = data_or_null<int32_t>(operands[MaxPool::positions]),
                            .window = pool.window.planar(),
                            .channels = images.shape[1],
                            .height = images.shape[2],
                            .width = images.shape[3],
                            .walk = Walk<3>(loop)});
  });
}

}  // namespace ebb::detail::cuda
