// The table of operations compares short transforms with PyTorch's. These are the long ones.

#include <ebb/ebb.hpp>
#include <numbers>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Fft, EveryKindOfLengthFollowsTheDefinition) {
  manual_seed(1);
  for (const int64_t n : {1, 2, 65, 67, 400, 521, 1042, 4096, 37 * 41}) {
    SCOPED_TRACE(n);
    const Tensor z = complex(randn({2, n}, {DType::f64}), randn({2, n}, {DType::f64}));
    const Tensor bins = randint(0, n, {9});
    const Tensor turns = remainder(arange(n).unsqueeze(1) * bins, n).to(DType::f64) / n;
    const Tensor waves = polar(ones_like(turns), -2 * std::numbers::pi * turns);
    EXPECT_MATCHES(index_select(fft::fft(z), 1, bins), matmul(z, waves), 1e-11);
    EXPECT_MATCHES(fft::ifft(fft::fft(z)), z, 1e-12);
    const Tensor x = real(z).to(DType::f32);
    const Autocast autocast;
    EXPECT_MATCHES(fft::irfft(fft::rfft(x), {n}), x, 1e-5);
  }
  EXPECT_REFUSED(fft::fft(ones({2, 0})), "cannot transform 0 points");
}

TEST(Fft, TheMagnitudeOfSilenceHasAGradientOfZero) {
  const Tensor x = variable(zeros({8}));
  sum(abs(stft(x, 4))).backward();
  EXPECT_MATCHES(x.grad(), zeros({8}));
}

/// The corners follow from the scales' definitions: 1000 Hz is 15 of Slaney's mels and 6400 Hz is 42, and HTK's mels
/// are even in the logarithm of 700 + f.
TEST(MelFilters, HaveTheirCornersAndAreas) {
  const auto peaks = [](const Tensor& filters) { return argmax(filters, 0).to(DType::i32); };
  EXPECT_MATCHES(peaks(melscale_fbanks(8001, 0, 4900, 2, 16000)), tensor({700, 2100}));
  const Tensor slaney =
      melscale_fbanks(8001, 0, 6400, 13, 16000, {MelOptions::Norm::slaney, MelOptions::Scale::slaney});
  EXPECT_MATCHES(peaks(slaney).slice(0, 0, 6), tensor({200, 400, 600, 800, 1000, 1229}));
  EXPECT_MATCHES(sum(slaney, 0), ones({13}), 1e-4);
  EXPECT_REFUSED(melscale_fbanks(9, 500, 100, 2, 16000), "f_min < f_max");
}

}  // namespace
}  // namespace ebb::test
