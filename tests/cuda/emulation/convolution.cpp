#include "cuda/emulation/convolution.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "cuda/emulation/numbers.hpp"

namespace ebb::emulation {
namespace {

/// Calls `visit(indices)` for each product of an input element and a weight in one row of the output.
template <class Visit>
void for_each_product(const Convolution& conv, int64_t n, int64_t row, const Visit& visit) {
  const auto& [input, weight, output] = conv.tensors;
  const auto& [padding, stride, dilation, mode, compute_type, math, groups] = conv.settings;
  const auto [filters, channels, height, width] = weight.sizes;
  const bool flips = mode == CUDNN_CONVOLUTION;
  for (int64_t column = 0; column < output.sizes[3]; ++column) {
    for (int64_t tap = 0; tap < height * width; ++tap) {
      const int64_t y = row * stride[0] - padding[0] + tap / width * dilation[0];
      const int64_t x = column * stride[1] - padding[1] + tap % width * dilation[1];
      if (y < 0 || y >= input.sizes[2] || x < 0 || x >= input.sizes[3]) continue;
      const int64_t stored = flips ? height * width - 1 - tap : tap;
      for (int64_t k = 0; k < filters; ++k) {
        const int64_t first_channel = k / (filters / groups) * channels;
        for (int64_t c = 0; c < channels; ++c) {
          visit(std::array{input.index(n, first_channel + c, y, x), weight.index(k, c, stored / width, stored % width),
                           output.index(n, k, row, column)});
        }
      }
    }
  }
}

Precision precision_of(const Convolution& conv) {
  const DType dtype = conv.tensors[kInput].dtype;
  if (dtype == DType::f64) return Precision::f64;
  return dtype == DType::f32 && conv.settings.math != CUDNN_FMA_MATH ? Precision::tf32 : Precision::f32;
}

}  // namespace

cudnnStatus_t Convolution::validate() const {
  const auto& [input, weight, output] = tensors;
  bool agrees = input.dtype == weight.dtype && input.dtype == output.dtype && input.sizes[0] == output.sizes[0] &&
                input.sizes[1] == weight.sizes[1] * settings.groups && output.sizes[1] == weight.sizes[0] &&
                weight.sizes[0] % settings.groups == 0;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t reach = (weight.sizes[axis + 2] - 1) * settings.dilation[axis] + 1;
    const int64_t room = input.sizes[axis + 2] + 2 * settings.padding[axis] - reach;
    agrees = agrees && room >= 0 && output.sizes[axis + 2] == room / settings.stride[axis] + 1;
  }
  if (!agrees) return CUDNN_STATUS_BAD_PARAM;
  const bool is_f64 = input.dtype == DType::f64;
  const bool is_supported = settings.compute_type == (is_f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT) &&
                            input.format == weight.format && input.format == output.format &&
                            (!is_f64 || input.format == CUDNN_TENSOR_NCHW);
  return is_supported ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

void Convolution::compute(const std::array<const void*, 3>& data, double alpha, double beta, bool keeps_order) const {
  const DType dtype = tensors[kInput].dtype;
  std::array<std::vector<double>, 3> values;
  for (size_t role = 0; role < values.size(); ++role) {
    for (int64_t i = 0; i < tensors[role].count(); ++i) {
      values[role].push_back(role == written ? 0 : numbers(data[role], dtype).get(i));
    }
  }

  const int64_t height = tensors[kOutput].sizes[2];
  std::vector<int64_t> rows(static_cast<size_t>(tensors[kOutput].sizes[0] * height));
  std::iota(rows.begin(), rows.end(), 0);
  if (!keeps_order) std::ranges::shuffle(rows, dice());
  const size_t first = (written + 1U) % 3;
  const size_t second = (written + 2U) % 3;
  const double* a = values[first].data();
  const double* b = values[second].data();
  double* sums = values[written].data();
  const Precision precision = precision_of(*this);
  for (const int64_t row : rows) {
    for_each_product(*this, row / height, row % height, [&](const std::array<int64_t, 3>& at) {
      sums[at[written]] = multiply_add(a[at[first]], b[at[second]], sums[at[written]], precision);
    });
  }
  for (int64_t i = 0; i < tensors[written].count(); ++i) numbers(data[written], dtype).blend(i, alpha * sums[i], beta);
}

}  // namespace ebb::emulation
