#include "operations/rows.hpp"

namespace ebb::test {
namespace {

/// PyTorch's view_as_real().
Tensor both_parts(const Tensor& a, const Tensor& z) { return rounded_as(a, stack({ebb::real(z), imag(z)}, -1)); }
Tensor joined(const Tensor& a, const Tensor& b) { return complex(wide(a), wide(b)); }
WindowOptions window_for(const Tensor& a, bool periodic) { return {periodic, wide(a * 1.0).dtype(), a.device()}; }

}  // namespace

// clang-format off
std::vector<Operation> spectrum_rows() {
  return {
    {"fft", {real({2, 5}), real({2, 5})}, "torch.view_as_real(torch.fft.fft(torch.complex(a, b)))",
     OP(both_parts(a, fft::fft(joined(a, b)))), kFloats},
    {"ifft", {real({4, 2})}, "torch.view_as_real(torch.fft.ifft(a, 6, 0, 'ortho').resolve_conj())",
     OP(both_parts(a, fft::ifft(a, {6, 0, fft::Norm::ortho}))), kFloats},
    {"rfft", {real({2, 7})}, "torch.fft.rfft(a, 6, norm='forward').abs()",
     OP(rounded_as(a, abs(fft::rfft(a, {.n = 6, .norm = fft::Norm::forward})))), kFloats},
    {"irfft", {real({2, 4}), real({2, 4})}, "torch.fft.irfft(torch.complex(a, b))", OP(rounded_as(a, fft::irfft(joined(a, b)))), kFloats},
    {"filter_by_fft", {real({2, 5}), real({5})}, "torch.fft.irfft(torch.fft.rfft(a, 5) * torch.fft.rfft(b, 5).conj(), 5)",
     OP(rounded_as(a, fft::irfft(fft::rfft(a, {5}) * conj(fft::rfft(b, {5})), {5}))), kFloats},
    {"stft", {real({2, 9}), real({3})}, "torch.view_as_real(torch.stft(a, 6, 4, 3, b, normalized=True, return_complex=True))",
     OP(both_parts(a, stft(a, 6, {.hop_length = 4, .win_length = 3, .window = b, .normalized = true, .onesided = true}))), kFloats},
    {"stft_of_zeros_around", {real({7})}, "torch.stft(a, 4, pad_mode='constant', onesided=False, return_complex=True).real",
     OP(rounded_as(a, ebb::real(stft(a, 4, {.pad_mode = StftOptions::PadMode::constant, .onesided = false})))), kFloats},
    {"windows", {real({5})},
     "a * (torch.hann_window(5, dtype=(a * 1.0).dtype) + torch.hamming_window(5, False, dtype=(a * 1.0).dtype) + 2 * torch.blackman_window(5, dtype=(a * 1.0).dtype))",
     OP(rounded_as(a, wide(a) * (hann_window(5, window_for(a, true)) + hamming_window(5, window_for(a, false)) + 2 * blackman_window(5, window_for(a, true))))), kFloats},
    {"complex_formulas", {real({N, 2}), real({N, 2})}, "torch.view_as_real(((z := torch.complex(a, b)).exp() / z + z.log() * z.sqrt() - z ** 3))",
     WRITES(const Tensor z = joined(a, b); y = both_parts(a, exp(z) / z + log(z) * sqrt(z) - pow(z, 3))), kFloats},
    {"complex_product", {real({2, 3}), real({2, 3}), real({2})}, "((z := torch.complex(a, b)) @ z.flip(0).transpose(0, 1) + c).sum(0).angle()",
     WRITES(const Tensor z = joined(a, b); y = rounded_as(a, angle(sum(matmul(z, flip(z, 0).transpose(0, 1)) + wide(c), 0)))), kFloats},
  };
}
// clang-format on

}  // namespace ebb::test
