#pragma once

// The parts of a spectrogram: `matmul(melscale_fbanks(...).transpose(0, 1), pow(abs(stft(wave, ...)), 2))`.

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// For the windows.
struct WindowOptions {
  /// Leaves out the last point of a symmetric window, as suits stft().
  bool periodic = true;
  /// Defaults to f32.
  std::optional<DType> dtype{};
  std::optional<Device> device{};
};

/// Sums of cosines that fall towards both ends.
[[nodiscard]] Tensor hann_window(int64_t window_length, const WindowOptions& options = {});
[[nodiscard]] Tensor hamming_window(int64_t window_length, const WindowOptions& options = {});
[[nodiscard]] Tensor blackman_window(int64_t window_length, const WindowOptions& options = {});

/// For stft().
struct StftOptions {
  enum class PadMode : uint8_t { reflect, constant };

  /// Defaults to n_fft / 4.
  std::optional<int64_t> hop_length{};
  /// Defaults to the window's length, or else to n_fft. A shorter window lies in the middle of the frame.
  std::optional<int64_t> win_length{};
  /// Defaults to ones.
  Tensor window{};
  /// Pads by n_fft / 2 on both sides, so that frame t has its middle at t × hop_length.
  bool center = true;
  PadMode pad_mode = PadMode::reflect;
  /// Divides by the root of n_fft.
  bool normalized = false;
  /// Gives only the frequencies from 0 up. That is the default for a real signal.
  std::optional<bool> onesided{};
};

/// The short-time Fourier transform of [batch, samples] or [samples], as complex [batch, frequencies, frames].
[[nodiscard]] Tensor stft(const Tensor& input, int64_t n_fft, const StftOptions& options = {});

/// For melscale_fbanks().
struct MelOptions {
  enum class Norm : uint8_t { none, slaney };
  enum class Scale : uint8_t { htk, slaney };

  /// `slaney` gives each filter an area of 1.
  Norm norm = Norm::none;
  /// `slaney` is linear below 1 kHz. librosa and Whisper use it, and its norm.
  Scale mel_scale = Scale::htk;
  /// Defaults to f32.
  std::optional<DType> dtype{};
  std::optional<Device> device{};
};

/// Triangular filters [n_freqs, n_mels], evenly spaced in mels, for frequencies from 0 to half of the sample rate. As
/// in torchaudio.
[[nodiscard]] Tensor melscale_fbanks(int64_t n_freqs, double f_min, double f_max, int64_t n_mels, double sample_rate,
                                     const MelOptions& options = {});

}  // namespace ebb
