// The kernels that take halves as they are, with each of the processor's ways to multiply them.

#include <ebb/ebb.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#include "amx_model.hpp"
#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

using detail::cpu::current_extensions;
using detail::cpu::Extensions;
using Function = std::function<Tensor(const Tensors&)>;

class Pretended {
 public:
  explicit Pretended(Extensions extensions) { detail::cpu::pretend_extensions(extensions); }
  ~Pretended() { detail::cpu::pretend_extensions({}); }
  Pretended(const Pretended&) = delete;
  Pretended& operator=(const Pretended&) = delete;
};

/// The result and all gradients, as f64.
Tensors outcome(const Function& f, const Tensors& values, DType dtype, const Tensor& upstream) {
  Tensors x;
  for (const Tensor& operand : values) x.push_back(variable(operand.to(dtype)));
  const Tensor result = f(x);
  Tensors all = grad(result, x, {.grad_outputs = {upstream}});
  all.push_back(result.detach());
  for (Tensor& tensor : all) tensor = tensor.to(DType::f64);
  return all;
}

/// Sums of small whole numbers are exact in f32, so the halves must be the exact result, rounded once.
void expect_rounded_once(const Function& f, const std::vector<Shape>& shapes, DType dtype, Dice& dice) {
  Tensors values;
  for (const Shape& shape : shapes) values.push_back(dice.any_layout(randint(-3, 4, shape, {DType::f64})));
  SCOPED_TRACE(to_string(shapes[0]) + to_string(shapes[1]));
  const Tensor upstream = randint(-3, 4, f(values).shape(), {DType::f64});
  const Tensors exact = outcome(f, values, DType::f64, upstream);
  const Tensors got = outcome(f, values, dtype, upstream);
  for (size_t i = 0; i < got.size(); ++i) EXPECT_MATCHES(got[i], exact[i].to(dtype).to(DType::f64)) << "tensor " << i;
}

/// Each tensor's error is within so many roundings of its own size.
void expect_close(const Function& f, const std::vector<Shape>& shapes, DType dtype, double roundings) {
  const auto drawn = [&](const Shape& shape) { return (randn(shape) / 2).to(dtype).to(DType::f64); };
  Tensors values;
  for (const Shape& shape : shapes) values.push_back(drawn(shape));
  const Tensor upstream = drawn(f(values).shape());
  const Tensors exact = outcome(f, values, DType::f64, upstream);
  const Tensors got = outcome(f, values, dtype, upstream);
  const double rounding = std::ldexp(1, -detail::info(dtype).digits);
  for (size_t i = 0; i < got.size(); ++i) {
    EXPECT_LE((norm(got[i] - exact[i]) / norm(exact[i])).item<double>(), roundings * rounding)
        << "tensor " << i << " with " << shapes[0] << " in " << dtype;
  }
}

void check_products(DType dtype, int trials) {
  manual_seed(1);
  Dice dice(1);
  const Function linear = [](const Tensors& x) { return nn::linear(x[0], x[1], x[2]); };
  for (int trial = 0; trial < trials; ++trial) {
    const int64_t m = dice.between(1, trial == 0 ? 500 : 70);
    const int64_t n = dice.between(1, 90);
    const int64_t k = trial == 1 ? 1100 : dice.between(1, 70);
    expect_rounded_once(linear, {{m, k}, {n, k}, {n}}, dtype, dice);
    const int64_t groups = dice.between(1, 2);
    const int64_t inputs = dice.between(1, 20);
    const int64_t outputs = groups * dice.between(1, 36);
    const nn::Conv2dFuncOptions options{dice.between(1, 2), dice.between(0, 1), dice.between(1, 2), groups};
    expect_rounded_once(
        [&](const Tensors& x) { return nn::conv2d(x[0], x[1], x[2], options); },
        {{2, groups * inputs, 6, dice.between(5, 9)}, {outputs, inputs, 3, dice.between(1, 3)}, {outputs}}, dtype,
        dice);
  }
  if (trials > 8)
    expect_rounded_once(linear, {{400, 1060}, {300, 1060}, {300}}, dtype, dice);  // whose sums wait for a second block
}

Tensor lstm_of(const Tensors& x) {
  nn::LSTM lstm(x[0].size(2), x[1].size(1), {.bias = false});
  lstm.to(x[0].dtype());
  lstm.tie_parameter("weight_hh_l0", x[1].requires_grad() ? x[1] : variable(x[1]));
  lstm.tie_parameter("weight_ih_l0", x[2].requires_grad() ? x[2] : variable(x[2]));
  return lstm(x[0]).output;
}

void check_sequences(DType dtype) {
  manual_seed(2);
  for (const bool is_causal : {false, true}) {
    const Function attend = [&](const Tensors& x) {
      return nn::scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = is_causal});
    };
    expect_close(attend, {{1, 2, 70, 32}, {1, 2, 70, 32}, {1, 2, 70, 32}}, dtype, 1);
    expect_close(attend, {{2, 1, 35, 7}, {2, 1, 41, 7}, {2, 1, 41, 19}}, dtype, 1);
  }
  expect_close(lstm_of, {{5, 9, 6}, {84, 21}, {84, 6}}, dtype, 2);
  expect_close(lstm_of, {{3, 1, 6}, {84, 21}, {84, 6}}, dtype, 2);
}

TEST(Halves, AreWidenedOnAnyInstructionSet) {
  const Pretended none({});
  const Threads threads(3);
  for_each_instruction_set([] {
    for (const DType dtype : {DType::bf16, DType::f16}) {
      check_products(dtype, 12);
      check_sequences(dtype);
    }
  });
}

TEST(Halves, AreMultipliedInPairs) {
  if (!current_extensions().bf16_dots) GTEST_SKIP() << "the processor has no dot products of bf16";
  const Pretended without_amx({.bf16_dots = true});
  const Threads threads(3);
  check_products(DType::bf16, 40);
  check_sequences(DType::bf16);
}

TEST(Halves, AreMultipliedByAmx) {
  if (!detail::cpu::may_use_amx()) GTEST_SKIP() << "the processor has no AMX";
  const Threads threads(3);
  check_products(DType::bf16, 40);
  check_sequences(DType::bf16);
}

#ifdef __x86_64__
TEST(Halves, AreMultipliedByAModelOfAmx) {
  if (current_extensions().amx || get_instruction_set() != "avx512") GTEST_SKIP() << "it needs AVX-512 without AMX";
  const Pretended with_amx({.amx = true});
  const AmxModel model;
  const Threads threads(1);
  check_sequences(DType::bf16);
  EXPECT_GT(AmxModel::products(), 0);
  check_products(DType::bf16, 8);
  EXPECT_TRUE(AmxModel::is_released());
}
#endif

TEST(Halves, NormsAndLossesRoundOnce) {
  manual_seed(3);
  const Tensor labels = randint(0, 700, {20});
  const auto channels_last = [](const Tensor& x) { return x.permute({0, 3, 1, 2}); };
  for (const DType dtype : {DType::bf16, DType::f16, DType::f32}) {
    const double roundings = dtype == DType::f32 ? 8 : 0.6;
    expect_close([](const Tensors& x) { return nn::layer_norm(x[0], {300}, x[1], x[2]); }, {{50, 300}, {300}, {300}},
                 dtype, roundings);
    expect_close([](const Tensors& x) { return nn::batch_norm(x[0], {}, {}, x[1], x[2], {.training = true}); },
                 {{500, 37}, {37}, {37}}, dtype, roundings);
    for (const int64_t groups : {1, 4, 36}) {
      expect_close([&](const Tensors& x) { return nn::group_norm(channels_last(x[0]), groups, x[1], x[2]); },
                   {{3, 13, 17, 36}, {36}, {36}}, dtype, roundings);
    }
    expect_close([&](const Tensors& x) { return nn::cross_entropy(x[0], labels); }, {{20, 700}}, dtype, 2 * roundings);
  }
}

TEST(Halves, MeetF32AsTheirCopiesWould) {
  manual_seed(5);
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const Tensors x{variable(randn({37, 50}, {dtype})), variable(randn({50})), variable(randn({37, 1}, {dtype}))};
    const auto f = [](const Tensor& a, const Tensor& b, const Tensor& c) { return addcmul(b, a, b * c) + (b - c); };
    const Tensor mixed = f(x[0], x[1], x[2]);
    const Tensor wide = f(x[0].to(DType::f32), x[1], x[2].to(DType::f32));
    EXPECT_MATCHES(mixed, wide);
    const Tensors actual = grad({sum(mixed * mixed)}, {x[0], x[1]});
    const Tensors expected = grad({sum(wide * wide)}, {x[0], x[1]});
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_MATCHES(actual[i], expected[i]);

    const NoGrad no_grad;
    const Tensor variance = x[1] * x[1];
    const auto normalized = [&](const Tensor& input) { return nn::batch_norm(input, x[1], variance); };
    EXPECT_MATCHES(normalized(x[0]), normalized(x[0].to(DType::f32)).to(dtype));
  }
}

TEST(Halves, ACapturedChainRoundsLikeEagerCode) {
  manual_seed(4);
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const Tensor weight = randn({40, 30}, {dtype});
    const auto step = [&](const Tensor& x) {
      const Tensor y = nn::linear((x * 3).to(dtype), weight);
      return (tanh(relu(y) * 0.3 + y) * y).to(DType::f32) / 7;
    };
    const auto captured = capture(step);
    for (int call = 0; call < 4; ++call) {
      const Tensor x = randn({50, 30});
      EXPECT_MATCHES(captured(x), step(x));
    }
  }
}

TEST(Halves, AutocastRoundsAWeightAsItReadsIt) {
  manual_seed(5);
  for_each_instruction_set([] {
    for (const int64_t rows : {1, 20, 300}) {
      // Beside each whole number is a fraction that bf16 has no digits for.
      const Tensor whole = randint(1, 4, {70, 45}, {DType::f32});
      const Tensor weight = variable(whole + 1e-3);
      const Tensor x = variable(randint(-3, 4, {rows, 45}, {DType::f32}));
      const Tensor y = [&] {
        const Autocast autocast;
        return nn::linear(x, weight);
      }();
      EXPECT_MATCHES(y, nn::linear(x, whole).to(DType::bf16));
      const Tensor upstream = randint(-3, 4, y.shape(), {DType::f32});
      y.backward(upstream);
      EXPECT_MATCHES(weight.grad(), matmul(upstream.transpose(0, 1), x).to(DType::bf16).to(DType::f32));
      EXPECT_MATCHES(x.grad(), matmul(upstream, whole).to(DType::bf16).to(DType::f32));
    }
  });
}

}  // namespace
}  // namespace ebb::test
