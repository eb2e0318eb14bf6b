#pragma once

#include <cstdint>

namespace ebb::detail::cpu {

/// One row of the transformed tiles along a row of tiles: four planes of [tiles, channels]. It comes from the pixels
/// of `first + sign second`, two rows of a channels-last image. A null row, and any pixel past the width, is zeros.
template <class T>
struct WinogradRow {
  const T* first;
  const T* second;
  T sign;
  int64_t x;  // of the first tile's first pixel, which may be negative
  int64_t width, channels, tiles;
  const T* zeros;  // one pixel
  T* planes;
  int64_t plane_stride, tile_stride;
};

/// Two rows of an image from sixteen planes of [tiles, channels].
template <class T>
struct WinogradResult {
  const T* planes;
  int64_t plane_stride, tile_stride;
  int64_t width, channels;  // from the first tile on
  const T* bias;
  T* first;
  T* second;  // may be null
};

/// All need a vector of channels or more.
template <class T>
struct WinogradKernels {
  void (*spread_input)(const WinogradRow<T>& row);
  void (*spread_gradient)(const WinogradRow<T>& row);
  /// False if a value is not finite.
  bool (*gather_output)(const WinogradResult<T>& result);
};

template <class T>
const WinogradKernels<T>& winograd_kernels();

}  // namespace ebb::detail::cpu
