#include <cmath>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/fft.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/spectrogram.hpp>
#include <numbers>

namespace ebb {

using namespace detail;

namespace {

Tensor as_asked(std::string_view op, const Tensor& values, const auto& options) {
  check_floating_point(op, options.dtype.value_or(DType::f32));
  return values.to(options.dtype.value_or(DType::f32)).to(options.device.value_or(Device::cpu));
}

Tensor cosine_window(std::string_view op, int64_t length, const std::array<double, 3>& terms,
                     const WindowOptions& options) {
  check(length >= 0, op, "the length must not be negative, got ", length);
  if (length <= 1) return as_asked(op, ones({length}), options);
  const Tensor angles = arange(length, {DType::f64}) *
                        (2 * std::numbers::pi / static_cast<double>(options.periodic ? length : length - 1));
  return as_asked(op, terms[0] - terms[1] * cos(angles) + terms[2] * cos(2 * angles), options);
}

Tensor centred(const Tensor& signal, int64_t margin, StftOptions::PadMode mode) {
  if (mode == StftOptions::PadMode::constant) {
    Shape shape = signal.shape();
    shape[-1] = margin;
    const Tensor blank = zeros(shape, {signal.dtype(), signal.device()});
    return cat({blank, signal, blank}, -1);
  }
  check(margin < signal.size(-1), "stft", "a signal of ", signal.size(-1), " samples is too short to be mirrored by ",
        margin);
  return cat({flip(signal.slice(-1, 1, margin + 1), -1), signal, flip(signal.slice(-1, -margin - 1, -1), -1)}, -1);
}

/// [..., count, width]. A frame is a few hops in a row, so each of those is one strided copy for all frames.
Tensor frames_of(const Tensor& signal, int64_t count, int64_t width, int64_t hop) {
  constexpr int64_t kMostHops = 16;
  const int64_t hops = ceil_div(width, hop);
  if (hops > kMostHops || hop > width) {
    const TensorOptions options{.device = signal.device()};
    const Tensor positions = arange(count, options).unsqueeze(1) * hop + arange(width, options);
    return select_slices("stft", signal, -1, positions.flatten()).unflatten(-1, {count, width});
  }
  Shape shape = signal.shape();
  shape[-1] = (count + hops - 1) * hop;
  const Tensor used = signal.slice(-1, 0, shape[-1]);
  const Tensor rows = unslice(used, {signal.dim() - 1, 0, used.size(-1), 1}, shape, row_major_order(signal.dim()))
                          .unflatten(-1, {count + hops - 1, hop});
  Tensors parts;
  for (int64_t i = 0; i < hops; ++i) parts.push_back(rows.slice(-2, i, i + count).slice(-1, 0, width - i * hop));
  return cat(parts, -1);
}

// Slaney's scale is linear up to a knee at 1 kHz, and then takes 27 mels for a factor of 6.4.
constexpr double kKneeHertz = 1000;
constexpr double kKneeMels = 15;
double slaney_step() { return std::log(6.4) / 27; }

double to_mels(double hertz, MelOptions::Scale scale) {
  if (scale == MelOptions::Scale::htk) return 2595 * std::log10(1 + hertz / 700);
  return hertz < kKneeHertz ? hertz * kKneeMels / kKneeHertz : kKneeMels + std::log(hertz / kKneeHertz) / slaney_step();
}

Tensor to_hertz(const Tensor& mels, MelOptions::Scale scale) {
  if (scale == MelOptions::Scale::htk) return 700 * (pow(10, mels / 2595) - 1);
  return where(mels < kKneeMels, mels * kKneeHertz / kKneeMels, kKneeHertz * exp((mels - kKneeMels) * slaney_step()));
}

}  // namespace

Tensor hann_window(int64_t window_length, const WindowOptions& options) {
  return cosine_window("hann_window", window_length, {0.5, 0.5, 0}, options);
}

Tensor hamming_window(int64_t window_length, const WindowOptions& options) {
  return cosine_window("hamming_window", window_length, {0.54, 0.46, 0}, options);
}

Tensor blackman_window(int64_t window_length, const WindowOptions& options) {
  return cosine_window("blackman_window", window_length, {0.42, 0.5, 0.08}, options);
}

Tensor stft(const Tensor& input, int64_t n_fft, const StftOptions& options) {
  constexpr std::string_view kName = "stft";
  check((input.dim() == 1 || input.dim() == 2) && !is_integral(input.dtype()), kName,
        "expected [batch, samples] or [samples] of real or complex numbers, got ", input.dtype(), input.shape());
  const int64_t hop = options.hop_length.value_or(n_fft / 4);
  const int64_t width = options.win_length.value_or(options.window.defined() ? options.window.numel() : n_fft);
  check(hop > 0 && width > 0 && width <= n_fft, kName,
        "hop_length must be positive, and win_length from 1 to n_fft, got ", hop, ", ", width, " and ", n_fft);
  Tensor signal = input.to(widened(input.dtype()));
  const Tensor taper = options.window.defined() ? options.window : ones({width}, {signal.dtype(), signal.device()});
  check(taper.shape() == Shape{width}, kName, "the window must have shape [", width, "], got ", taper.shape());
  if (options.center) signal = centred(signal, n_fft / 2, options.pad_mode);
  check(n_fft <= signal.size(-1), kName, "n_fft is ", n_fft, ", but the signal has ", signal.size(-1), " samples");

  const int64_t count = (signal.size(-1) - n_fft) / hop + 1;
  const int64_t left = (n_fft - width) / 2;
  const Tensor window = unslice(taper.to(signal.device()), {0, left, left + width, 1}, {n_fft}, 0);
  const Tensor frames = frames_of(signal, count, n_fft, hop) * window;
  const bool is_one_sided = options.onesided.value_or(!is_complex(frames.dtype()));
  check(!is_one_sided || !is_complex(frames.dtype()), kName, "a complex signal has no one-sided transform");
  return (is_one_sided ? fft::rfft : fft::fft)(frames,
                                               {.norm = options.normalized ? fft::Norm::ortho : fft::Norm::backward})
      .transpose(-2, -1);
}

Tensor melscale_fbanks(int64_t n_freqs, double f_min, double f_max, int64_t n_mels, double sample_rate,
                       const MelOptions& options) {
  constexpr std::string_view kName = "melscale_fbanks";
  check(n_freqs > 0 && n_mels > 0 && sample_rate > 0, kName, "n_freqs, n_mels and sample_rate must be positive");
  check(f_min >= 0 && f_min < f_max, kName, "expected 0 <= f_min < f_max, got ", f_min, " and ", f_max);
  const Tensor mels =
      linspace(to_mels(f_min, options.mel_scale), to_mels(f_max, options.mel_scale), n_mels + 2, {DType::f64});
  const Tensor corners = to_hertz(mels, options.mel_scale);
  const Tensor low = corners.slice(0, 0, -2);
  const Tensor peak = corners.slice(0, 1, -1);
  const Tensor high = corners.slice(0, 2);
  const Tensor hertz = linspace(0, std::floor(sample_rate / 2), n_freqs, {DType::f64}).unsqueeze(1);
  const Tensor filters = relu(minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)));
  return as_asked(kName, options.norm == MelOptions::Norm::slaney ? filters * 2 / (high - low) : filters, options);
}

}  // namespace ebb
