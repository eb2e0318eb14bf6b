// That the passes do their work, and that they change no bit.

#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

template <class F, class... Arguments>
std::string plan_of(F f, const Arguments&... arguments) {
  const auto step = capture(f);
  const auto frozen = capture(f, {.frozen = true});
  const NoGrad no_grad;
  const Tensor expected = f(arguments...);
  for (int i = 0; i < 3; ++i) EXPECT_MATCHES(step(arguments...), expected);
  for (int i = 0; i < 3; ++i) EXPECT_MATCHES(frozen(arguments...), expected);
  return step.plan();
}

TEST(Plan, DropsDeadWorkAndCopiesAndFusesTheRest) {
  const auto f = [](const Tensor& x, const Tensor& w) {
    static_cast<void>(softmax(x, 1));
    const Tensor h = relu(matmul(x.clone(), w) * 2);
    const Tensor is_large = h > 1;
    return where(is_large, h, tanh(h) + x[0]).clone();
  };
  EXPECT_EQ(plan_of(f, randn({16, 16}), randn({16, 16})),
            "1 steps from 10 recorded, 1 of them fused\n"
            "arena: 0 bytes on cpu\n"
            "on each call:\n"
            "  matmul + mul + relu + gt + tanh + add + where -> f32[16, 16]\n");
}

TEST(Plan, PreparesConstantWeightsOnce) {
  nn::Sequential model(nn::Conv2d(16, 16, 3, {.padding = 1}), nn::BatchNorm2d(16), nn::ReLU(), nn::Conv2d(16, 40, 1));
  model.eval();
  const std::string plan =
      plan_of([&](const Tensor& x) { return model(x); }, randn({2, 12, 12, 16}).permute({0, 3, 1, 2}));
  EXPECT_NE(plan.find("pack"), std::string::npos) << plan;
  EXPECT_EQ(plan.substr(plan.find("on each call")),
            "on each call:\n"
            "  add + rsqrt + mul -> f32[16]\n"
            "  neg + mul + add -> f32[16]\n"
            "  convolution + addcmul + relu -> f32[2, 16, 12, 12]\n"
            "  convolution -> f32[2, 40, 12, 12]\n");
}

TEST(Plan, PackedFactorsKeepEveryBit) {
  const Threads threads(3);
  Dice dice(1);
  int packed = 0;
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t depth = dice.between(1, trial % 10 == 0 ? 2500 : 300);
    const TensorOptions options{dice.coin() ? DType::f32 : DType::f64};
    const Tensor weight = variable(dice.any_layout(randn({depth, dice.between(1, 120)}, options)));
    const Tensor x = dice.any_layout(randn({dice.between(1, 120), depth}, options));
    const auto f = [&, is_flipped = dice.coin()](const Tensor& given) {
      return relu(is_flipped ? matmul(weight.transpose(0, 1), given.transpose(0, 1)) : matmul(given, weight));
    };
    packed += plan_of(f, x).find("pack") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(packed, 10);  // or this would test little
}

TEST(Plan, TemporariesShareTheArena) {
  const auto deep = [](Tensor x) {
    for (int i = 0; i < 50; ++i) x = softmax(x, 0);
    return x;
  };
  EXPECT_NE(plan_of(deep, randn({1008})).find("arena: 8064 bytes"), std::string::npos);
}

/// A random program over matrices of one shape, full of views, broadcasts and writes in place.
Tensors run_program(uint32_t seed, int64_t side, Tensors values) {
  Dice dice(seed);
  const auto pick = [&] {
    const auto count = std::ssize(values);
    return values[dice.between(dice.coin() ? count - 2 : 0, count - 1)];
  };
  const auto any_view = [&]() -> Tensor {
    const Tensor base = pick();
    const std::array views{
        base, base, base, base.transpose(0, 1), base[dice.between(0, side - 1)], base.slice(1, 0, 1), base[-1][0]};
    return views[dice.between(0, std::ssize(views) - 1)];
  };
  for (int i = 0; i < 24; ++i) {
    const Tensor a = pick();
    const Tensor b = any_view();
    switch (dice.between(0, 15)) {
      case 0: values.push_back(tanh(matmul(a, pick().transpose(0, dice.coin() ? 1 : 0)))); break;
      case 1: values.push_back(addmm(b, a, pick()) / side); break;
      case 2: values.push_back(a * b); break;
      case 3: values.push_back(b - a.transpose(0, 1)); break;
      case 4: values.push_back(where(a < b, a, 0.5)); break;
      case 5: values.push_back(a.clone()); break;
      case 6: values.push_back(nn::layer_norm(a, side)); break;
      case 7: values.push_back((a > 0).to(a.dtype()) *= 2); break;
      case 8: values.push_back(cat({a.slice(0, 1), sigmoid(pick()[0]).unsqueeze(0)})); break;
      case 9: a += b; break;
      case 10: b *= 0.5; break;
      case 11: a.copy_(relu(b)); break;
      case 12: a -= matmul(pick(), pick()) / side; break;
      case 13: values.push_back(index_add(a, dice.between(0, 1), arange(side) * 0, pick()) / side); break;
      case 14: {
        const Tensor x = variable(a.clone());
        values.push_back(tanh(grad(nn::layer_norm(x, side), {x}, {.grad_outputs = {pick()}})[0] + b));
        break;
      }
      default: values.push_back(a.transpose(0, 1).contiguous()); break;
    }
  }
  return {values.back(), any_view(), pick()};
}

TEST(Plan, RandomProgramsKeepEveryBit) {
  const Threads threads(3);
  for (uint32_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const int64_t side = seed % 20 == 0 ? 150 : 1 + seed % 23;
    const auto outcome = [&](bool is_captured) {
      manual_seed(seed);
      const auto draw = [&] { return randn({side, side}, {seed % 2 == 0 ? DType::f32 : DType::f64}); };
      const Tensors closed{draw(), draw(), draw()};
      const auto f = [&](const Tensor& a, const Tensor& b) {
        return run_program(seed, side, {closed[0], closed[1], closed[2], a, b});
      };
      const auto captured = capture(f, {.frozen = seed % 3 != 0});
      Tensors seen = closed;
      for (int call = 0; call < 4; ++call) {
        const Tensors given{draw(), draw()};
        for (const Tensor& result : is_captured ? captured(given[0], given[1]) : f(given[0], given[1]))
          seen.push_back(result.clone());
        seen.insert(seen.end(), given.begin(), given.end());
        closed[call % 3].copy_(draw());
      }
      EXPECT_EQ(captured.stats().replays, is_captured ? 3 : 0);
      return seen;
    };
    const Tensors expected = outcome(false);
    const Tensors actual = outcome(true);
    for (size_t i = 0; i < actual.size(); ++i) ASSERT_TRUE(matches(actual[i], expected[i])) << "tensor " << i;
  }
}

}  // namespace
}  // namespace ebb::test
