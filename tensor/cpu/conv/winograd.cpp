// Winograd's F(2×2, 3×3), after Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". Its factors are
// 1 and 1/2 alone, so it rounds about as well as the direct sum. Larger tiles would save more, and lose digits.

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/conv/conv_methods.hpp>
#include <ebb/tensor/cpu/gemm/small_product.hpp>
#include <ebb/tensor/cpu/simd/folds.hpp>
#include <ebb/tensor/cpu/simd/winograd.hpp>

namespace ebb::detail::cpu::winograd {
namespace {

constexpr int64_t kPlanes = 16;
/// G, which turns three taps into four.
constexpr std::array<std::array<double, 3>, 4> kTapShares{{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};

/// Which two rows of a tile make one transformed row, as first + sign second. -1 stands for zeros.
struct RowRule {
  int64_t first, second;
  int sign;
};
constexpr std::array<RowRule, 4> kInputRows{{{0, 2, -1}, {1, 2, 1}, {2, 1, -1}, {1, 3, -1}}};
constexpr std::array<RowRule, 4> kGradientRows{{{0, -1, 1}, {0, 1, 1}, {0, 1, -1}, {-1, 1, -1}}};

/// Neighbouring tiles within one row of tiles.
struct Run {
  int64_t image, y, x;  // of the first pixel of the output
  int64_t tiles;
  int64_t place;  // within the block
};

/// The 2×2 tiles of a batch of outputs, in row-major order.
class Tiling {
 public:
  explicit Tiling(const Shape& output)
      : across_(ceil_div(output[3], 2)), down_(ceil_div(output[2], 2)), count_(output[0] * down_ * across_) {}

  int64_t count() const { return count_; }

  template <class Visit>
  void for_each_run(Range tiles, const Visit& visit) const {
    for (int64_t tile = tiles.begin; tile < tiles.end;) {
      const int64_t row = tile / across_;
      const int64_t length = std::min((row + 1) * across_, tiles.end) - tile;
      visit(Run{row / down_, row % down_ * 2, tile % across_ * 2, length, tile - tiles.begin});
      tile += length;
    }
  }

 private:
  int64_t across_, down_, count_;
};

template <class T>
T* row_of(const Array& images, int64_t image, int64_t y) {
  const Shape& shape = images.shape;
  return y >= 0 && y < shape[2] ? images.as<T>() + (image * shape[2] + y) * shape[3] * shape[1] : nullptr;
}

/// Matrices of [tiles, channels], one after the other.
template <class T>
struct Planes {
  Planes(int64_t tiles, int64_t channels)
      : tile_stride(channels > 64 ? spread_stride<T>(channels) : channels),
        stride(spread_stride<T>(tiles * tile_stride)) {}
  T* operator[](int64_t plane) const { return data + plane * stride; }

  int64_t tile_stride, stride;
  T* data = nullptr;
};

template <class T>
WinogradRow<T> row_for(const Array& images, Size2d padding, const Run& run, RowRule rule, const T* zeros,
                       const Planes<T>& planes) {
  const auto row = [&](int64_t index) {
    return index >= 0 ? row_of<T>(images, run.image, run.y - padding.height + index) : nullptr;
  };
  return {row(rule.first),
          row(rule.second),
          static_cast<T>(rule.sign),
          run.x - padding.width,
          images.shape[3],
          images.shape[1],
          run.tiles,
          zeros,
          planes.data + run.place * planes.tile_stride,
          planes.stride,
          planes.tile_stride};
}

template <class T>
T* reserve_zeros(int64_t count, Workspace& workspace) {
  T* zeros = workspace.reserve<T>(count);
  std::fill_n(zeros, count, T{0});
  return zeros;
}

template <class T>
void add_multiple(const T* terms, double factor, int64_t count, T* sums) {
  const auto share = static_cast<T>(factor);
  if (share == 0) return;
  for (int64_t i = 0; i < count; ++i) sums[i] += share * terms[i];
}

/// G w Gᵀ, as sixteen packed matrices. Going back, the filter is turned around and transposed.
template <class T>
class Filters {
 public:
  Filters(const Shape& weight, bool goes_back)
      : inputs_(weight[1]), outputs_(weight[0]), goes_back_(goes_back), panels_(goes_back ? inputs_ : outputs_) {}

  int64_t plane_size() const { return panels_.width() * (goes_back_ ? outputs_ : inputs_); }

  /// Of the planes, and of the scratch memory that follows them.
  int64_t size() const { return kPlanes * plane_size() + threads_ * inputs_ * outputs_; }

  void transform(const T* weight, T* packed) const {
    const int64_t size = inputs_ * outputs_;
    T* scratch = packed + kPlanes * plane_size();
    parallel_for(kPlanes, threads_, [&](Range planes, int thread) {
      T* sums = scratch + thread * size;
      for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
        std::fill_n(sums, size, T{0});
        for (int64_t tap = 0; tap < 9; ++tap) {
          add_multiple(weight + (goes_back_ ? 8 - tap : tap) * size,
                       kTapShares[plane / 4][tap / 3] * kTapShares[plane % 4][tap % 3], size, sums);
        }
        const StridedBlock matrix = goes_back_ ? StridedBlock{sums, 1, outputs_} : StridedBlock{sums, outputs_, 1};
        panels_.pack(matrix, goes_back_ ? outputs_ : inputs_, packed + plane * plane_size());
      }
    });
  }

 private:
  int64_t inputs_, outputs_;
  bool goes_back_;
  Panels<T> panels_;
  int threads_ = threads_for(kPlanes * inputs_ * outputs_, kPlanes);
};

/// The plain sums of products. The transforms subtract, so they turn an infinity into NaN, and may overflow early.
template <class T>
struct DirectSums {
  void compute(int64_t image, int64_t y, int64_t x, T* pixel) const {
    std::copy_n(bias, columns, pixel);
    for (int64_t tap = 0; tap < 9; ++tap) {
      const T* row = row_of<T>(input, image, y - padding.height + tap / 3);
      const int64_t column = x - padding.width + tap % 3;
      const T* values = row != nullptr && column >= 0 && column < input.shape[3] ? row + column * depth : nullptr;
      if (!goes_back) add_tap(values != nullptr ? values : zeros, weight + tap * depth * columns, pixel);
      if (goes_back && values != nullptr) add_turned_tap(values, weight + (8 - tap) * depth * columns, pixel);
    }
  }

  void add_tap(const T* values, const T* factors, T* pixel) const {
    for (int64_t i = 0; i < depth; ++i, factors += columns) {
      const T value = values[i];
      for (int64_t c = 0; c < columns; ++c) pixel[c] += value * factors[c];
    }
  }

  void add_turned_tap(const T* values, const T* factors, T* pixel) const {
    for (int64_t c = 0; c < columns; ++c, factors += depth) {
      T sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t i = 0; i < depth; ++i) sum += values[i] * factors[i];
      pixel[c] += sum;
    }
  }

  const Array& input;
  const T *weight, *bias, *zeros;
  Size2d padding;
  bool goes_back;
  int64_t depth, columns;
};

template <class T>
void store_run(const Run& run, const Planes<T>& products, const DirectSums<T>& direct, const Array& output,
               const Epilogue* epilogue) {
  const int64_t channels = output.shape[1];
  const int64_t width = std::min(2 * run.tiles, output.shape[3] - run.x);
  std::array rows{row_of<T>(output, run.image, run.y), row_of<T>(output, run.image, run.y + 1)};
  for (T*& row : rows) row = row != nullptr ? row + run.x * channels : nullptr;
  const bool is_finite =
      winograd_kernels<T>().gather_output({products.data + run.place * products.tile_stride, products.stride,
                                           products.tile_stride, width, channels, direct.bias, rows[0], rows[1]});
  for (int64_t y = 0; y < 2 && rows[y] != nullptr; ++y) {
    for (int64_t x = 0; x < width && !is_finite; ++x) {
      T* pixel = rows[y] + x * channels;
      if (!are_finite(pixel, channels)) direct.compute(run.image, run.y + y, run.x + x, pixel);
    }
    const int64_t start = rows[y] - output.as<T>();
    if (epilogue != nullptr) epilogue->run({start, start + width * channels});
  }
}

/// The input's gradient is a convolution too, with the other padding.
template <class T>
void convolve(const Conv& conv, const Operands& operands, Workspace& workspace) {
  const bool goes_back = conv.pass == ConvPass::input_grad;
  const Array& input = operands[goes_back ? Conv::upstream : Conv::input];
  const Array& output = operands[Conv::result];
  const Size2d own = conv.window.planar().padding;
  const Size2d padding = goes_back ? Size2d(2 - own.height, 2 - own.width) : own;
  const int64_t depth = input.shape[1];
  const int64_t columns = output.shape[1];

  const Filters<T> filters(operands[Conv::weight].shape, goes_back);
  const Array* prepared = operands[Conv::packed];
  T* packed = prepared != nullptr ? prepared->as<T>() : workspace.reserve<T>(filters.size());
  if (prepared == nullptr) filters.transform(operands[Conv::weight].as<T>(), packed);
  const T* zeros = reserve_zeros<T>(depth, workspace);
  T* bias = reserve_zeros<T>(columns, workspace);
  if (const Array* given = operands[Conv::bias])
    copy(*given, {reinterpret_cast<std::byte*>(bias), given->dtype, {columns}, {1}});
  const DirectSums<T> direct{input, operands[Conv::weight].as<T>(), bias, zeros, padding, goes_back, depth, columns};

  // Filters that come from the level-3 cache need more tiles to pay for the trip.
  const Tiling tiling(output.shape);
  const int64_t blocks = ceil_div(tiling.count(), depth * columns > 20'000 ? 48 : 24);
  const int64_t block_tiles = round_up(ceil_div(tiling.count(), blocks), 4);
  const Planes<T> tiles_layout(block_tiles, depth);
  const Planes<T> products_layout(block_tiles, columns);
  const int64_t scratch_size = 4 * tiles_layout.stride + kPlanes * products_layout.stride;
  const int threads = threads_for(tiling.count() * depth * columns, blocks);
  T* scratch = workspace.reserve<T>(threads * scratch_size);
  balanced_for(blocks, threads, 1, [&](Range range, int thread) {
    Planes<T> tiles = tiles_layout;
    Planes<T> products = products_layout;
    tiles.data = scratch + thread * scratch_size;
    products.data = tiles[4];
    for (int64_t block = range.begin; block < range.end; ++block) {
      const Range own{block * block_tiles, std::min((block + 1) * block_tiles, tiling.count())};
      for (int64_t row = 0; row < 4; ++row) {
        tiling.for_each_run(own, [&](const Run& run) {
          winograd_kernels<T>().spread_input(row_for(input, padding, run, kInputRows[row], zeros, tiles));
        });
        for (int64_t plane = 4 * row; plane < 4 * row + 4; ++plane) {
          multiply<T>({.size = {own.size(), columns, depth},
                       .a = {tiles[plane % 4], tiles.tile_stride, 1},
                       .b = {packed + plane * filters.plane_size(), kPacked},
                       .c = {products[plane], products.tile_stride}});
        }
      }
      tiling.for_each_run(own, [&](const Run& run) { store_run(run, products, direct, output, operands.epilogue); });
    }
  });
}

/// Gᵀ s G, of the sum s of `parts` times sixteen matrices of `size`.
template <class T>
void finish_filter(T* sums, int64_t parts, int64_t size, T* result) {
  constexpr int64_t kStretch = 512;
  const int64_t stretches = ceil_div(size, kStretch);
  parallel_for(stretches, threads_for((parts + 2) * kPlanes * size / 4, stretches), [&](Range range, int) {
    for (int64_t at = range.begin * kStretch; at < std::min(range.end * kStretch, size); at += kStretch) {
      const int64_t count = std::min(kStretch, size - at);
      for (int64_t tap = 0; tap < 9; ++tap) std::fill_n(result + tap * size + at, count, T{0});
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        T* total = sums + plane * size + at;
        for (int64_t part = 1; part < parts; ++part) add_multiple(total + part * kPlanes * size, 1, count, total);
        for (int64_t tap = 0; tap < 9; ++tap) {
          add_multiple(total, kTapShares[plane / 4][tap / 3] * kTapShares[plane % 4][tap % 3], count,
                       result + tap * size + at);
        }
      }
    }
  });
}

/// A task sums one row of the planes over one part of the tiles. The parts depend on the shapes alone.
template <class T>
void weight_gradient(const Conv& conv, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kBlockTiles = 128;
  const Array& input = operands[Conv::input];
  const Array& upstream = operands[Conv::upstream];
  const int64_t inputs = input.shape[1];
  const int64_t outputs = upstream.shape[1];
  const int64_t size = inputs * outputs;
  const Tiling tiling(upstream.shape);
  const int64_t parts =
      std::clamp<int64_t>(tiling.count() / std::max<int64_t>(512, 4 * std::max(inputs, outputs)), 1, 8);
  T* sums = workspace.reserve<T>(parts * kPlanes * size);
  const T* zeros = reserve_zeros<T>(std::max(inputs, outputs), workspace);

  const Planes<T> tiles_layout(kBlockTiles, inputs);
  const Planes<T> gradients_layout(kBlockTiles, outputs);
  const int64_t scratch_size = 4 * (tiles_layout.stride + gradients_layout.stride);
  const int threads = threads_for(tiling.count() * size, 4 * parts);
  T* scratch = workspace.reserve<T>(threads * scratch_size);
  balanced_for(4 * parts, threads, 1, [&](Range tasks, int thread) {
    Planes<T> tiles = tiles_layout;
    Planes<T> gradients = gradients_layout;
    tiles.data = scratch + thread * scratch_size;
    gradients.data = tiles[4];
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const Range part = share_of(tiling.count(), parts, task / 4);
      for (int64_t first = part.begin; first < part.end; first += kBlockTiles) {
        const Range own{first, std::min(first + kBlockTiles, part.end)};
        tiling.for_each_run(own, [&](const Run& run) {
          winograd_kernels<T>().spread_input(
              row_for(input, conv.window.planar().padding, run, kInputRows[task % 4], zeros, tiles));
          winograd_kernels<T>().spread_gradient(row_for(upstream, 0, run, kGradientRows[task % 4], zeros, gradients));
        });
        for (int64_t plane = 0; plane < 4; ++plane) {
          multiply<T>({.size = {inputs, outputs, own.size()},
                       .a = {tiles[plane], 1, tiles.tile_stride},
                       .b = {gradients[plane], gradients.tile_stride},
                       .c = {sums + (4 * task + plane) * size, outputs},
                       .finish = {.accumulate = first != part.begin}});
        }
      }
    }
  });
  finish_filter(sums, parts, size, operands[Conv::result].as<T>());
}

}  // namespace

bool suits(const Conv& conv, const ConvShapes& shapes) {
  constexpr int64_t kFewestChannels = 16;  // the lanes of the widest vector
  constexpr int64_t kFewestTiles = 48;     // that pay for transforming the filter
  const auto is = [](Size2d size, int64_t both) { return size.height == both && size.width == both; };
  const auto& [size, stride, padding, dilation] = conv.window.planar();
  return conv.groups == 1 && is(size, 3) && is(stride, 1) && is(dilation, 1) &&
         std::max(padding.height, padding.width) <= 2 &&
         std::min(shapes.weight[0], shapes.weight[1]) >= kFewestChannels &&
         std::min(shapes.output[2], shapes.output[3]) >= 4 && Tiling(shapes.output).count() >= kFewestTiles;
}

void run(const Conv& conv, const Operands& operands, Workspace& workspace) {
  visit_float(operands[Conv::result].dtype, [&]<class T>(T) {
    conv.pass == ConvPass::weight_grad ? weight_gradient<T>(conv, operands, workspace)
                                       : convolve<T>(conv, operands, workspace);
  });
}

Packing packing_for(const Array& weight) {
  return visit_float(weight.dtype, [&]<class T>(T) {
    const Filters<T> filters(weight.shape, false);
    const auto pack = [filters](const Operands& operands) {
      filters.transform(operands[HostCode::source].as<T>(), operands[HostCode::result].as<T>());
    };
    return make_packing(Conv::weight, PackedFormat::winograd, dtype_of<T>(), filters.size(), pack);
  });
}

}  // namespace ebb::detail::cpu::winograd
