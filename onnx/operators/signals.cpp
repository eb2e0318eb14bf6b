#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/fft.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/spectrogram.hpp>
#include <numbers>

namespace ebb::detail::onnx {
namespace {

/// ONNX has the parts along a last axis of 1 or 2.
Tensor as_signal(const Tensor& parts) {
  const Tensor x = wide(parts);
  return x.size(-1) == 1 ? x.squeeze(-1) : complex(x.select(-1, 0), x.select(-1, 1));
}

Tensor as_parts(const Tensor& values, DType dtype) {
  return (is_complex(values.dtype()) ? stack({real(values), imag(values)}, -1) : values.unsqueeze(-1)).to(dtype);
}

/// Forward it computes in f64, since ONNX holds each frequency to its own size, however weak it is beside the others.
Values run_dft(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.node().opset < 20 ? call.integer("axis", 1) : call.integer(2, -2);
  const fft::FftOptions options{call.has(1) ? std::optional(call.integer(1)) : std::nullopt, wrapped(axis, x.dim())};
  const auto whole = call.flag("inverse") ? fft::ifft : fft::fft;
  const auto half = call.flag("inverse") ? fft::irfft : fft::rfft;
  return {
      as_parts((call.flag("onesided") ? half : whole)(as_signal(call.flag("inverse") ? x : x.to(DType::f64)), options),
               x.dtype())};
}

Values run_stft(const Call& call) {
  const Tensor x = call[0];
  const Tensor window = wide(call[2]);
  const Tensor signal = x.dim() == 2 ? wide(x) : as_signal(x);
  const Tensor spectra =
      stft(signal, call.integer(3, window.defined() ? window.numel() : signal.size(-1)),
           {.hop_length = call.integer(1), .window = window, .center = false, .onesided = call.flag("onesided", true)});
  return {as_parts(spectra.transpose(1, 2), x.dtype())};
}

Values cosine_window(const Call& call, const std::array<double, 3>& terms) {
  const int64_t size = call.integer(0);
  const Tensor angles =
      arange(size, {DType::f64}) * (2 * std::numbers::pi) / (call.flag("periodic", true) ? size : size - 1);
  return {
      (terms[0] - terms[1] * cos(angles) + terms[2] * cos(2 * angles)).to(call.dtype("output_datatype", DType::f32))};
}

Values run_hamming(const Call& call) {
  const double alpha = call.node().opset < 29 ? 25.0 / 46 : 0.54;
  return cosine_window(call, {call.real("alpha", alpha), call.real("beta", 1 - alpha), 0});
}

}  // namespace

Operators signal_operators() {
  return {
      {"BlackmanWindow", 1, "output_datatype=type periodic",
       [](const Call& c) { return cosine_window(c, {0.42, 0.5, 0.08}); }},
      {"DFT", 1, "axis inverse onesided", run_dft},
      {"HammingWindow", 1, "alpha beta output_datatype=type periodic", run_hamming},
      {"HannWindow", 1, "output_datatype=type periodic", [](const Call& c) { return cosine_window(c, {0.5, 0.5, 0}); }},
      {"STFT", 2, "onesided", run_stft},
  };
}

}  // namespace ebb::detail::onnx
