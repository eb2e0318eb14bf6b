#pragma once

// Discrete Fourier transforms of any length, with gradients. They compute in f32 or f64, so halves and integers give
// c64.

#include <ebb/tensor/tensor.hpp>

namespace ebb::fft {

/// Which direction is divided by the length. `ortho` divides both by its root.
enum class Norm : uint8_t { backward, ortho, forward };

/// For the four transforms.
struct FftOptions {
  /// The length of the signal. The input is cut or padded with zeros to fit.
  std::optional<int64_t> n{};
  int64_t dim = -1;
  Norm norm = Norm::backward;
};

/// The transform of real or complex lines, and its inverse.
[[nodiscard]] Tensor fft(const Tensor& input, const FftOptions& options = {});
[[nodiscard]] Tensor ifft(const Tensor& input, const FftOptions& options = {});
/// The n / 2 + 1 frequencies from 0 up of real lines.
[[nodiscard]] Tensor rfft(const Tensor& input, const FftOptions& options = {});
/// The real lines with those frequencies. By default their length is even.
[[nodiscard]] Tensor irfft(const Tensor& input, const FftOptions& options = {});

}  // namespace ebb::fft
