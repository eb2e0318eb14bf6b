#pragma once

#include <ebb/tensor/shape.hpp>

namespace ebb::detail::cpu {

/// Squares of pixels, and the planes of [tiles, channels] that they are transformed to or from. There is a vector of
/// channels or more, and they are contiguous on both sides.
template <class T>
struct WinogradTiles {
  int64_t count, channels;
  T* pixels;
  int64_t square_stride, row_stride, pixel_stride;
  T* planes;
  int64_t plane_stride, tile_stride;
};

/// For one size of tile.
template <class T>
struct WinogradKernels {
  void (*spread_input)(const WinogradTiles<T>& tiles);
  void (*spread_filter)(const WinogradTiles<T>& tiles);
  void (*spread_gradient)(const WinogradTiles<T>& tiles);
  void (*gather_filter)(const WinogradTiles<T>& tiles);
  /// Writes only `height` rows, and `width` pixels of all the squares. It sets bit i if tile i is not to be trusted: a
  /// value is not finite, or a pixel is so much smaller than another that it has that one's rounding errors.
  uint64_t (*gather_output)(const WinogradTiles<T>& tiles, const T* bias, int64_t height, int64_t width);
};

/// A tile is 2×2 outputs, or for float 4×4, or for a filter of one row 1×2.
template <class T>
const WinogradKernels<T>& winograd_kernels(Size2d tile);

}  // namespace ebb::detail::cpu
