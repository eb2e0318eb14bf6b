// Packed and converted weights are made once, shared, and never out of date.

#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct PreparedWeights : testing::Test {
  PreparedWeights() { empty_cache(); }

  /// With gradients on, no prepared weight takes part.
  Tensor plain(const Tensor& input) const {
    const GradMode recording(true);
    return model(input).detach();
  }

  /// Eager, captured and frozen, each often enough to use what has been prepared.
  void expect_current() const {
    const Tensor expected = plain(x);
    const NoGrad no_grad;
    for (int i = 0; i < 20; ++i) {
      EXPECT_MATCHES(model(x), expected);
      EXPECT_MATCHES(captured(x), expected);
      EXPECT_MATCHES(frozen(x), expected);
    }
  }

  nn::Sequential model{nn::Conv2d(16, 32, 3), nn::Conv2d(32, 40, 1), nn::Linear(40, 100)};
  Tensor x = randn({1, 16, 8, 42});
  Captured<std::reference_wrapper<nn::Sequential>> captured{std::ref(model)};
  Captured<std::reference_wrapper<nn::Sequential>> frozen{std::ref(model), {.frozen = true}};
};

TEST_F(PreparedWeights, AreSharedByEagerInferenceAndAllPlans) {
  const NoGrad no_grad;
  for (const int64_t height : {8, 8, 8, 10, 10, 10})
    model(randn({1, 16, height, 42}));  // with Winograd's tiles of both sizes
  const int64_t bytes = prepared_weights_bytes();
  EXPECT_GT(bytes, 4 * (16 * 32 * 9 + 32 * 40));
  for (int64_t height = 8; height < 14; ++height) {
    const Tensor taller = randn({1, 16, height, 42});
    for (int i = 0; i < 3; ++i) EXPECT_MATCHES(captured(taller), frozen(taller));
  }
  EXPECT_EQ(prepared_weights_bytes(), bytes);
}

TEST_F(PreparedWeights, GoWhenTheWeightChangesOrEnds) {
  const NoGrad no_grad;
  for (int i = 0; i < 3; ++i) captured(x);
  EXPECT_GT(prepared_weights_bytes(), 0);
  for (const Tensor& parameter : model.parameters()) parameter *= 2;
  EXPECT_EQ(prepared_weights_bytes(), 0);
  for (int i = 0; i < 3; ++i) model(x);
  model.to(DType::f64);
  EXPECT_EQ(prepared_weights_bytes(), 0);
}

TEST_F(PreparedWeights, FollowEveryKindOfWrite) {
  optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  const auto train = [&] {
    optimizer.zero_grad();
    mean(model(x)).backward();
    optimizer.step();
  };
  const auto captured_training = capture(train);
  const auto frozen_training = capture(train, {.frozen = true});
  for (int i = 0; i < 2; ++i) {
    expect_current();
    train();
    expect_current();
    captured_training();
    expect_current();
    frozen_training();
  }
  for (const Tensor& parameter : model.parameters()) {
    const std::span<float> values = parameter.data<float>();
    expect_current();
    values[0] += 1;
  }
  expect_current();
}

TEST_F(PreparedWeights, FollowAWriteWithinTheCall) {
  const NoGrad no_grad;
  const auto step = capture([&] {
    const Tensor before = model(x);
    for (const Tensor& parameter : model.parameters()) parameter *= 0.5;
    return std::pair(before, model(x));
  });
  for (int i = 0; i < 3; ++i) {
    expect_current();
    const Tensor expected = plain(x);
    const auto [before, after] = step();
    EXPECT_MATCHES(before, expected);
    EXPECT_MATCHES(after, plain(x));
  }
}

TEST_F(PreparedWeights, FollowAutocastAndTheInstructionSet) {
  for_each_instruction_set([&] { expect_current(); });
  const Autocast autocast;
  frozen.reset();
  expect_current();
}

TEST_F(PreparedWeights, StayWithinTheirLimit) {
  const NoGrad no_grad;
  const int64_t usual = get_prepared_weights_limit();
  for (const int64_t limit : {20'000, 0}) {
    set_prepared_weights_limit(limit);
    for (int i = 0; i < 20; ++i) EXPECT_MATCHES(captured(x), model(x));
    EXPECT_LE(prepared_weights_bytes(), limit);
    EXPECT_EQ(prepared_weights_bytes() > 0, limit > 0);
  }
  EXPECT_REFUSED(set_prepared_weights_limit(-1), "negative");
  set_prepared_weights_limit(usual);
}

TEST_F(PreparedWeights, OfConvolutionsAreOneCopyOrNone) {
  const NoGrad no_grad;
  const int64_t usual = get_prepared_weights_limit();
  // By products, with few outputs too, and by Winograd's method, whose tile with the infinity is summed plainly.
  for (const auto& [outputs, size, stride] : {std::array{80, 1, 1}, {80, 3, 2}, {5, 2, 1}, {32, 3, 1}}) {
    const nn::Conv2d conv(32, outputs, size, {.stride = stride});
    const Tensor images = randn({2, 32, 20, 20});
    images[1][3][7][7] = std::numeric_limits<float>::infinity();
    const Tensor expected = nn::conv2d(images, conv.weight.clone(), conv.bias, {.stride = stride});
    for (const int64_t limit : {usual, int64_t{0}}) {
      set_prepared_weights_limit(limit);
      const auto step = capture(std::cref(conv));
      for (int i = 0; i < 4; ++i) EXPECT_MATCHES(step(images), expected) << outputs << ' ' << size << ' ' << limit;
      EXPECT_EQ(step.plan().find("copy -> f32[" + std::to_string(outputs)), std::string::npos) << step.plan();
      empty_cache();
    }
  }
  set_prepared_weights_limit(usual);
}

TEST_F(PreparedWeights, ThatSaveLittleTakeLittleMemory) {
  const NoGrad no_grad;
  const Tensor weight = variable(randn({64, 200'000}));
  const auto step = capture([&](const Tensor& rows) { return matmul(rows, weight); });
  for (const int64_t rows : {96, 60}) {
    const Tensor input = randn({rows, 64});
    const Tensor first = step(input);
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(equal(step(input), first));
    EXPECT_EQ(prepared_weights_bytes() > 0, rows < 96);
  }
}

TEST_F(PreparedWeights, AreNotKeptByTraining) {
  const auto accumulate = [&] { mean(model(x)).backward(); };
  const auto step = capture(accumulate);
  for (int i = 0; i < 30; ++i) accumulate(), step();
  EXPECT_EQ(prepared_weights_bytes(), 0);
}

TEST_F(PreparedWeights, AreNotMadeOfData) {
  const Tensor data = randn({64, 64});
  const auto step = capture([&](const Tensor& query) { return matmul(query, data.transpose(0, 1)); });
  for (int i = 0; i < 5; ++i) step(randn({64, 64}));
  EXPECT_EQ(prepared_weights_bytes(), 0);
}

TEST_F(PreparedWeights, DoNotHideTheNudgesOfGradcheck) {
  const Tensor images = randn({1, 2, 4, 4}, {DType::f64});
  const auto f = [&](const Tensors& inputs) { return nn::conv2d(images, inputs[0]); };
  EXPECT_NO_THROW(gradcheck(f, {variable(randn({3, 2, 2, 2}, {DType::f64}))}));
}

}  // namespace
}  // namespace ebb::test
