// Results that fit their dtype are right, even where their squares or sums do not. All on the tested device.

#include <cmath>
#include <ebb/ebb.hpp>

#include "operations/here.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct Scale {
  DType dtype;
  double factor, tolerance;
};

/// Powers of two, so that scaling loses no digits.
constexpr std::array kScales{Scale{DType::f32, 0x1p66, 1e-5},   Scale{DType::f32, 0x1p-83, 1e-5},
                             Scale{DType::f64, 0x1p700, 1e-12}, Scale{DType::f64, 0x1p-700, 1e-12},
                             Scale{DType::bf16, 0x1p66, 2e-2},  Scale{DType::f16, 0x1p10, 3e-3}};

/// That f(s x) = s^degree f(x), and so for its gradient.
void expect_homogeneous(const char* name, int degree, const std::function<Tensor(const Tensor&)>& f) {
  for (const auto& [dtype, factor, tolerance] : kScales) {
    manual_seed(0);
    const Tensor values = here(randn({9, 40}).to(dtype));
    const Tensor x = variable(values.to(DType::f64).clone());
    const Tensor scaled = variable((x.detach() * factor).to(dtype));
    const Tensor expected = f(x);
    const Tensor actual = f(scaled);
    const Tensor upstream = rand_like(actual);
    expected.backward(upstream);
    actual.backward(upstream);
    EXPECT_MATCHES(actual.to(DType::f64) / std::pow(factor, degree), expected, tolerance) << name << ' ' << factor;
    EXPECT_MATCHES(scaled.grad().to(DType::f64) / std::pow(factor, degree - 1), x.grad(), tolerance)
        << name << ' ' << factor;
  }
}

TEST(Range, OfANorm) {
  const Tensor x = variable(here(tensor({3e19F, 4e19F})));
  const Tensor length = norm(x);
  length.backward();
  EXPECT_MATCHES(length, tensor(5e19F), 1e-7);
  EXPECT_MATCHES(x.grad(), tensor({0.6F, 0.8F}), 1e-7);

  expect_homogeneous("all", 1, [](const Tensor& v) { return norm(v); });
  expect_homogeneous("columns", 1, [](const Tensor& v) { return norm(v, 2, 0); });
  expect_homogeneous("p = 3", 1, [](const Tensor& v) { return norm(v, 3, 1, {.keepdim = true}); });
  expect_homogeneous("p = -3", 1, [](const Tensor& v) { return norm(v, -3, 1); });
  EXPECT_MATCHES(norm(here(tensor({3.F, 4.F})), 1000), tensor(4.F));
}

TEST(Range, OfAMeanAndASpread) {
  expect_homogeneous("std", 1, [](const Tensor& v) { return ebb::std(v, 1); });
  const Tensor outlier = zeros({1000});
  outlier[0] = 1e20;
  EXPECT_MATCHES(var(here(outlier)), tensor(1e37F), 1e-6);
  for (const int64_t dim : {0, 1}) EXPECT_MATCHES(mean(here(full({70, 70}, 3e38)), dim), full({70}, 3e38), 1e-6);
}

TEST(Range, OfTheNormalizations) {
  expect_homogeneous("layer", 0, [](const Tensor& v) { return nn::layer_norm(v, 40, {}, {}, {.eps = 0}); });
  expect_homogeneous("rms", 0, [](const Tensor& v) { return nn::rms_norm(v, 40, {}, {.eps = 0}); });
  expect_homogeneous("group", 0, [](const Tensor& v) { return nn::group_norm(v, 2, {}, {}, {.eps = 0}); });
  expect_homogeneous("batch", 0,
                     [](const Tensor& v) { return nn::batch_norm(v, {}, {}, {}, {}, {.training = true, .eps = 0}); });
  for (const Tensor& large : {tensor({1e20F, 3e20F}), tensor({1e200, 3e200})}) {
    const Tensor x = variable(here(large));
    const Tensor y = nn::layer_norm(x, 2);
    EXPECT_MATCHES(y, tensor({-1, 1}).to(x.dtype()), 1e-6);
    EXPECT_TRUE(all(isfinite(grad(y[0], {x}, {.create_graph = true})[0])).item<bool>());
  }
}

TEST(Range, OfTheLosses) {
  for (const auto& [dtype, error] : {std::pair(DType::f32, 0x1p66), {DType::f16, 0x1p9}, {DType::f64, 0x1p513}}) {
    const Tensor values = zeros({64}, {dtype});
    values[0] = error;
    const Tensor x = variable(here(values));
    const Tensor loss = nn::mse_loss(x, zeros_like(x));
    loss.backward();
    EXPECT_MATCHES(loss, full({}, error / 64 * error, {dtype}));
    EXPECT_MATCHES(x.grad(), values / 32);
  }
  const Tensor far = here(tensor({6e4, 0.0, 0.0, 0.0}, {DType::f16}));
  EXPECT_MATCHES(nn::l1_loss(far, -far), tensor(3e4, {DType::f16}));
  EXPECT_MATCHES(nn::huber_loss(far, -far), tensor(3e4, {DType::f16}));
  const Tensor logits = here(zeros({1, 20'000}, {DType::f16}));
  EXPECT_MATCHES(nn::cross_entropy(logits, here(tensor({0})), {.label_smoothing = 0.1}),
                 tensor(std::log(2e4), {DType::f16}), 2e-3);
}

TEST(Range, OfClipping) {
  for (const double size : {1e19, 8e37}) {  // the norm of the second is itself past f32
    const Tensors parameters{variable(here(zeros({1}))), variable(here(zeros({1})))};
    parameters[0].set_grad(here(full({1}, 3 * size)));
    parameters[1].set_grad(here(full({1}, 4 * size)));
    EXPECT_MATCHES(optim::clip_grad_norm_(parameters, 10), tensor(5 * size, {DType::f32}), 1e-6);
    EXPECT_MATCHES(cat({parameters[0].grad(), parameters[1].grad()}), tensor({6.F, 8.F}), 1e-6);
  }
}

TEST(Range, OfSlopesThatSquareTheirArgument) {
  expect_homogeneous("atan2", 0, [](const Tensor& v) { return atan2(v[0], v[1]); });
  const Tensor x = variable(here(tensor(1e20F)));
  for (const Tensor& y : {asinh(x), acosh(x)}) EXPECT_MATCHES(grad(y, {x})[0] * 1e20, tensor(1.F), 1e-6);
  EXPECT_MATCHES(grad(nn::gelu(x, {nn::GELUOptions::Approximate::tanh}), {x})[0], tensor(1.F));
}

TEST(Range, OfAUniformDraw) {
  manual_seed(0);
  for (const auto& [dtype, low, high] : {std::tuple(DType::bf16, 0.0, 3.0),
                                         {DType::bf16, 0.7, 0.9},
                                         {DType::f16, -3.0, 0.0},
                                         {DType::f32, 1e6, 1e6 + 1}}) {
    const Tensor draws = nn::init::uniform_(
        empty({tested_device() == Device::cpu ? 1'000'000 : 10'000}, {dtype, tested_device()}), low, high);
    EXPECT_GE(min(draws).item<double>(), low);
    EXPECT_LT(max(draws).item<double>(), high);
    EXPECT_NEAR(mean(draws.to(DType::f64)).item<double>(), (low + high) / 2, (high - low) / 50);
  }
  EXPECT_REFUSED(nn::init::uniform_(empty({1}, {DType::f16}), 0, 1e5), "too large for f16");
}

}  // namespace
}  // namespace ebb::test
