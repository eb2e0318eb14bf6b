#pragma once

#include <ebb/tensor/cpu/gemm/panels.hpp>
#include <ebb/tensor/cpu/simd/winograd.hpp>
#include <ebb/tensor/primitives/window.hpp>

namespace ebb::detail::cpu::winograd {

/// Neighbouring tiles within one row of tiles.
struct Run {
  int64_t image, y, x;  // of the first pixel of the output
  int64_t tiles;
  int64_t place;  // within the block
};

/// Evenly spaced rows or columns of an image.
struct Spaced {
  /// Which of them lie within [0, extent).
  Range inside(int64_t extent) const {
    const int64_t begin = std::min(ceil_div(std::max<int64_t>(-first, 0), step), count);
    return {begin, std::clamp(ceil_div(std::max<int64_t>(extent - first, 0), step), begin, count)};
  }

  int64_t first, count, step;
};

/// The tiles of a batch of outputs. With a dilation, a tile's pixels lie that far apart, and tiles interleave.
class Tiling {
 public:
  Tiling(const Shape& output, const Window2d& window, Size2d tile)
      : window_(window),
        tile_(tile),
        across_(ceil_div(output[3], tile.width * window.dilation.width)),
        down_(ceil_div(output[2], tile.height * window.dilation.height) * window.dilation.height),
        count_(output[0] * down_ * window.dilation.width * across_),
        longest_run_(std::min<int64_t>(tile.height == 1 ? 32 : 8, across_)) {}

  Size2d tile() const { return tile_; }
  int64_t planes() const { return (tile_.height + window_.size.height - 1) * (tile_.width + 2); }
  int64_t count() const { return count_; }

  Spaced rows_of(const Run& run) const { return {run.y, tile_.height, window_.dilation.height}; }
  Spaced columns_of(const Run& run) const { return {run.x, run.tiles * tile_.width, window_.dilation.width}; }
  Spaced input_rows_of(const Run& run) const {
    return {run.y - window_.padding.height, tile_.height + window_.size.height - 1, window_.dilation.height};
  }
  Spaced input_columns_of(const Run& run) const {
    return {run.x - window_.padding.width, run.tiles * tile_.width + 2, window_.dilation.width};
  }

  /// What read_pixels() needs for any run.
  int64_t room_for(int64_t channels) const {
    return input_rows_of({}).count * spread_stride<float>((longest_run_ * tile_.width + 2) * channels + 32);
  }

  template <class Visit>
  void for_each_run(Range tiles, const Visit& visit) const {
    const auto [down, across] = window_.dilation;
    for (int64_t tile = tiles.begin; tile < tiles.end;) {
      const int64_t line = tile / across_;
      const int64_t row = line / across % down_;
      const int64_t length = std::min({(line + 1) * across_, tiles.end, tile + longest_run_}) - tile;
      visit(Run{line / across / down_, row / down * tile_.height * down + row % down,
                tile % across_ * tile_.width * across + line % across, length, tile - tiles.begin});
      tile += length;
    }
  }

 private:
  Window2d window_;
  Size2d tile_;
  int64_t across_, down_, count_, longest_run_;
};

/// Rows of pixels, each with contiguous channels.
template <class T>
struct Pixels {
  T* data;
  int64_t row_stride, pixel_stride;
};

/// Matrices of [tiles, channels], one after the other.
template <class T>
struct Planes {
  Planes(int64_t tiles, int64_t channels)
      : tile_stride(channels > 64 ? spread_stride<T>(channels) : round_up(channels, 16)),
        stride(spread_stride<T>(tiles * tile_stride)) {}
  T* operator[](int64_t plane) const { return data + plane * stride; }
  Planes at(T* first) const {
    Planes moved = *this;
    moved.data = first;
    return moved;
  }
  WinogradTiles<T> of_run(const Run& run, int64_t side, int64_t channels, const Pixels<T>& pixels) const {
    return {run.tiles,
            channels,
            pixels.data,
            side * pixels.pixel_stride,
            pixels.row_stride,
            pixels.pixel_stride,
            data + run.place * tile_stride,
            stride,
            tile_stride};
  }

  int64_t tile_stride, stride;
  T* data = nullptr;
};

inline Elements pixel_at(const Array& images, int64_t image, int64_t y, int64_t x) {
  return Elements(images) + ((image * images.shape[2] + y) * images.shape[3] + x) * images.shape[1];
}

/// Some channels of some pixels of an image, as T, with zeros outside it. They are copied to `room` if need be.
template <class T>
Pixels<T> read_pixels(const Array& images, int64_t image, Spaced ys, Spaced xs, Range channels, T* room) {
  const int64_t pixel_stride = xs.step * images.shape[1];
  const Range rows = ys.inside(images.shape[2]);
  const Range inside = xs.inside(images.shape[3]);
  const auto row_at = [&](int64_t y) {
    return pixel_at(images, image, ys.first + y * ys.step, xs.first + inside.begin * xs.step) + channels.begin;
  };
  if (images.dtype == dtype_of<T>() && rows.size() == ys.count && inside.size() == xs.count)
    return {row_at(0).template as<T>(), ys.step * images.shape[3] * images.shape[1], pixel_stride};
  const Pixels<T> copy{room, spread_stride<T>(xs.count * channels.size()), channels.size()};
  for (int64_t y = 0; y < ys.count; ++y, room += copy.row_stride) {
    const auto at = [&](int64_t x) { return room + x * channels.size(); };
    if (y < rows.begin || y >= rows.end || inside.size() == 0) {
      std::fill(room, at(xs.count), T{0});
      continue;
    }
    std::fill(room, at(inside.begin), T{0});
    read_block({row_at(y), inside.size(), channels.size(), pixel_stride}, at(inside.begin), dtype_of<T>());
    std::fill(at(inside.end), at(xs.count), T{0});
  }
  return copy;
}

/// The input of a run.
template <class T>
Pixels<T> read_windows(const Array& input, const Tiling& tiling, const Run& run, Range channels, T* room) {
  return read_pixels(input, run.image, tiling.input_rows_of(run), tiling.input_columns_of(run), channels, room);
}

}  // namespace ebb::detail::cpu::winograd
