// Winograd's F(2, 3), F(2×2, 3×3) and F(4×4, 3×3), after Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks". Halves are widened run by run, since rounding the transformed values to halves would lose digits.

#include <ebb/tensor/cpu/conv/conv_methods.hpp>
#include <ebb/tensor/cpu/conv/winograd_tiling.hpp>
#include <ebb/tensor/cpu/gemm/multipliers.hpp>
#include <ebb/tensor/cpu/gemm/small_product.hpp>

namespace ebb::detail::cpu::winograd {
namespace {

/// G w Gᵀ, as a packed matrix for each plane and group.
template <class T>
class Filters {
 public:
  Filters(const Shape& weight, int64_t groups, Size2d tile)
      : taps_(weight[2] * weight[3]),
        inputs_(weight[1]),
        outputs_(weight[0]),
        groups_(groups),
        tile_(tile),
        panels_(outputs_ / groups) {}

  int64_t group_size() const { return panels_.width() * inputs_; }
  int64_t plane_size() const { return spread_stride<T>(groups_ * group_size()); }
  int64_t size() const { return (tile_.height + taps_ / 3 - 1) * (tile_.width + 2) * plane_size(); }

  void transform(const Array& weight, T* packed) const {
    const int64_t steps = ceil_div(inputs_, kRows);
    const int64_t tasks = steps * panels_.count() * groups_;
    parallel_for(tasks, threads_for(size() / 4, tasks), [&](Range range, int) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        const int64_t first = task % steps * kRows;
        const int64_t group = task / steps / panels_.count();
        transform_part(weight, group * (outputs_ / groups_), {first, std::min(first + kRows, inputs_)},
                       task / steps % panels_.count(), packed + group * group_size());
      }
    });
  }

 private:
  static constexpr int64_t kRows = 8, kWidth = 256 / sizeof(T);

  void transform_part(const Array& weight, int64_t first_output, Range rows, int64_t panel, T* packed) const {
    alignas(64) std::array<T, 9 * kRows * kWidth> taps;
    const Range columns = panels_.columns_of(panel);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const Block matrix = tap_of(weight, tap).part({0, inputs_}, {first_output, outputs_});
      read_rows(matrix.part(rows, columns), taps.data() + tap * kRows * kWidth, kWidth);
    }
    const int64_t width = panels_.width_of(panel);
    winograd_kernels<T>(tile_).spread_filter({rows.size(), columns.size(), taps.data(), kWidth, 3 * kRows * kWidth,
                                              kRows * kWidth, packed + columns.begin * inputs_ + rows.begin * width,
                                              plane_size(), width});
  }

  int64_t taps_, inputs_, outputs_, groups_;
  Size2d tile_;
  Panels<T> panels_;
};

template <class T>
class Forward {
 public:
  Forward(const Conv& conv, Size2d tile, const Operands& operands)
      : operands_(operands), window_(conv.window.planar()), groups_(conv.groups), tile_(tile) {}

  void run(Workspace& workspace) {
    const Array* prepared = operands_[Conv::packed];
    packed_ = prepared != nullptr ? prepared->as<T>() : workspace.reserve<T>(filters_.size());
    if (prepared == nullptr) filters_.transform(operands_[Conv::weight], packed_);
    bias_ = workspace.reserve<T>(columns_);
    std::fill_n(bias_, columns_, T{0});
    if (const Array* given = operands_[Conv::bias])
      read_block({*given, 1, columns_, 0, given->strides[0]}, bias_, dtype_of<T>());

    // Filters that come from the level-3 cache need more tiles to pay for the trip.
    constexpr int64_t kCachedFilters = 160'000;
    const int64_t tiles_in_cache = tile_.height == 1 ? 48 : 24;
    const int64_t blocks =
        ceil_div(tiling_.count(), filters_.size() > kCachedFilters ? 3 * tiles_in_cache / 2 : tiles_in_cache);
    const int64_t block_tiles = round_up(ceil_div(tiling_.count(), blocks), 4);
    const Planes<T> layout(block_tiles, std::max(depth_, columns_));
    const int64_t planes_size = (tiling_.planes() + 1) * layout.stride;
    const int64_t direct_size =
        scratch_size_for(direct_product({nullptr, 0, depth_}, {nullptr, 0, columns_}, tile_, 0)) / int64_t{sizeof(T)};
    const int64_t size = planes_size + tiling_.room_for(depth_) + tiling_.room_for(columns_) + direct_size;
    const int threads = threads_for(tiling_.count() * tiling_.planes() * depth_ * columns_ / 16, blocks);
    T* memory = workspace.reserve<T>(threads * size);
    balanced_for(ceil_div(tiling_.count(), block_tiles), threads, 1, [&](Range range, int thread) {
      T* own = memory + thread * size;
      T* outputs = own + planes_size + tiling_.room_for(depth_);
      const Scratch scratch{layout.at(own), own + planes_size, outputs, outputs + tiling_.room_for(columns_)};
      for (int64_t block = range.begin; block < range.end; ++block)
        run_block({block * block_tiles, std::min((block + 1) * block_tiles, tiling_.count())}, scratch);
    });
    if (operands_.epilogue != nullptr && !finishes_rows()) operands_.epilogue->run_all();
  }

 private:
  struct Scratch {
    Planes<T> planes;
    T *inputs, *outputs, *direct;
  };

  /// Each plane's product takes the place of the plane before it, which is still in the cache.
  void run_block(Range tiles, const Scratch& scratch) const {
    const Planes<T>& products = scratch.planes;
    const Planes<T> inputs = products.at(products[1]);
    tiling_.for_each_run(tiles, [&](const Run& run) {
      const Pixels<T> pixels = read_windows(input_, tiling_, run, {0, depth_}, scratch.inputs);
      kernels_.spread_input(inputs.of_run(run, tile_.width, depth_, pixels));
    });
    SmallProduct<T> product{.size = {tiles.size(), columns_ / groups_, depth_ / groups_},
                            .a = {inputs[0], inputs.tile_stride, 1},
                            .b = {packed_, kPacked},
                            .c = {products[0], products.tile_stride}};
    const SmallMultiplier<T> multiplier(product);
    for (int64_t plane = 0; plane < tiling_.planes(); ++plane) {
      for (int64_t group = 0; group < groups_; ++group) {
        product.a.data = inputs[plane] + group * product.size.depth;
        product.b.data = packed_ + plane * filters_.plane_size() + group * filters_.group_size();
        product.c.data = products[plane] + group * product.size.columns;
        multiplier.run(product);
      }
    }
    tiling_.for_each_run(tiles, [&](const Run& run) { store(run, scratch); });
  }

  void store(const Run& run, const Scratch& scratch) const {
    const int64_t height = tiling_.rows_of(run).inside(output_.shape[2]).size();
    const int64_t width = tiling_.columns_of(run).inside(output_.shape[3]).size();
    if (height == 0 || width == 0) return;
    const int64_t row_stride = window_.dilation.height * output_.shape[3] * columns_;
    const Block row{pixel_at(output_, run.image, run.y, run.x), width, columns_, window_.dilation.width * columns_};
    const Pixels<T> pixels = row.are<T>() ? Pixels<T>{row.as<T>(), row_stride, row.row_stride}
                                          : Pixels<T>{scratch.outputs, spread_stride<T>(width * columns_), columns_};
    const uint64_t doubts =
        kernels_.gather_output(scratch.planes.of_run(run, tile_.width, columns_, pixels), bias_, height, width);
    for (int64_t x = 0; x < width && doubts != 0; x += tile_.width) {
      if ((doubts >> static_cast<uint64_t>(x / tile_.width) & 1U) == 0) continue;
      const Run one{run.image, run.y, run.x + x * window_.dilation.width, 1, 0};
      const Pixels<T> results{pixels.data + x * pixels.pixel_stride, pixels.row_stride, pixels.pixel_stride};
      const Pixels<T> windows = read_windows(input_, tiling_, one, {0, depth_}, scratch.inputs);
      for (int64_t tap = 0; tap < 3 * window_.size.height; ++tap) {
        multiply_here(direct_product(windows, results, {height, std::min(tile_.width, width - x)}, tap),
                      reinterpret_cast<std::byte*>(scratch.direct));
      }
    }
    const int64_t start = (row.data - output_.data()) / element_size(row.dtype);
    for (int64_t y = 0; y < height; ++y) {
      if (!row.are<T>())
        write_block(pixels.data + y * pixels.row_stride, dtype_of<T>(),
                    {row + y * row_stride, width, columns_, row.row_stride});
      if (finishes_rows()) operands_.epilogue->run({start + y * row_stride, start + y * row_stride + row.count()});
    }
  }

  bool finishes_rows() const { return operands_.epilogue != nullptr && window_.dilation.width == 1; }

  /// One tap's part of the plain sums of a tile. The transforms subtract, so they turn an infinity into NaN, and may
  /// overflow early.
  Product<T> direct_product(const Pixels<T>& from, const Pixels<T>& to, Size2d size, int64_t tap) const {
    const Block weight = tap_of(operands_[Conv::weight], tap);
    const int64_t columns = columns_ / groups_;
    return {.a = from.data + (tap / 3 * from.row_stride + tap % 3 * from.pixel_stride),
            .a_rows = Loop(size.width, from.pixel_stride).nest(size.height, {from.row_stride}),
            .a_depth = Loop(depth_ / groups_, 1),
            .b = weight,
            .columns = columns,
            .b_depth_stride = weight.row_stride,
            .b_column_stride = weight.column_stride,
            .c = to.data,
            .c_rows = Loop(size.width, to.pixel_stride).nest(size.height, {to.row_stride}),
            .c_column_stride = 1,
            .addend = bias_,
            .finish = {.accumulate = tap > 0, .addend_column_stride = 1},
            .batch = Loop().nest(groups_, {depth_ / groups_, columns * weight.column_stride, columns, columns})};
  }

  const Operands& operands_;
  Window2d window_;
  int64_t groups_;
  Size2d tile_;
  const Array &input_ = operands_[Conv::input], &output_ = operands_[Conv::result];
  int64_t depth_ = input_.shape[1], columns_ = output_.shape[1];
  Tiling tiling_{output_.shape, window_, tile_};
  Filters<T> filters_{operands_[Conv::weight].shape, groups_, tile_};
  const WinogradKernels<T>& kernels_ = winograd_kernels<T>(tile_);
  T *packed_ = nullptr, *bias_ = nullptr;
};

}  // namespace

std::optional<Size2d> tile_for(const Conv& conv, const ConvShapes& shapes, DType dtype) {
  constexpr int64_t kFewestChannels = 16;  // the lanes of the widest vector
  const Window2d window = conv.window.planar();
  const Packer<float> packer(dtype == DType::bf16);
  if (window.size.width != 3 || (window.size.height != 1 && window.size.height != 3) || window.stride.height != 1 ||
      window.stride.width != 1 || packer.needs_packed_left() ||
      std::min(shapes.weight[0] / conv.groups, shapes.weight[1]) < kFewestChannels) {
    return {};
  }
  // In cycles, roughly. Many weights are transformed beyond the cache.
  const auto channels = static_cast<double>(shapes.output[1] + shapes.input[1]);
  const auto weights = static_cast<double>(shapes.weight[0] * shapes.weight[1]);
  const double filter_cycles = weights * (weights > 40'000 ? 2 : 0.8);
  const int64_t terms = product(shapes.output) * shapes.weight[1] * 3 * window.size.height;
  double least = static_cast<double>(terms) / (packer.in_pairs() ? 56 : 32);
  std::optional<Size2d> best;
  // A sequence gets no tiles of 4, in which an output would see the rounding errors of later steps.
  for (int64_t side = 2; side <= (dtype == DType::f64 || window.size.height == 1 ? 2 : 4); side += 2) {
    const Tiling tiling(shapes.output, window, {window.size.height == 1 ? 1 : side, side});
    const double cycles = static_cast<double>(tiling.planes()) *
                          (static_cast<double>(tiling.count()) * (weights / 32 + channels / 5) + filter_cycles);
    if (cycles >= least) continue;
    least = cycles;
    best = tiling.tile();
  }
  return best;
}

void forward(const Conv& conv, Size2d tile, const Operands& operands, Workspace& workspace) {
  visit_float(widened(operands[Conv::result].dtype),
              [&]<class T>(T) { Forward<T>(conv, tile, operands).run(workspace); });
}

Packing packing_for(const Array& weight, Size2d tile) {
  return visit_float(widened(weight.dtype), [&]<class T>(T) {
    const Filters<T> filters(weight.shape, 1, tile);
    const auto pack = [filters](const Operands& operands) {
      filters.transform(operands[HostCode::source], operands[HostCode::result].as<T>());
    };
    Packing packing = make_packing(Conv::weight, tile.width == 2 ? PackedFormat::winograd_2 : PackedFormat::winograd_4,
                                   dtype_of<T>(), filters.size(), pack);
    packing.takes_any_layout = weight.dtype == dtype_of<T>();
    return packing;
  });
}

}  // namespace ebb::detail::cpu::winograd
