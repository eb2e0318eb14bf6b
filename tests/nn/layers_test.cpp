#include <cmath>
#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Layers, StartUniformWithinPyTorchsBound) {
  manual_seed(1);
  const nn::Linear linear(100, 400);
  const nn::Conv2d conv(8, 400, 5, {.groups = 2});
  EXPECT_EQ(conv.weight.shape(), (Shape{400, 4, 5, 5}));
  for (const Tensor& values : {linear.weight, linear.bias, conv.weight, conv.bias}) {
    EXPECT_NEAR(max(values).item<double>(), 0.098, 0.002);
    EXPECT_NEAR(min(values).item<double>(), -0.098, 0.002);
    EXPECT_NEAR(mean(abs(values)).item<double>(), 0.05, 0.005);
  }
}

TEST(Layers, ApplyTheirFunctions) {
  const Tensor x = randn({2, 2, 5, 5});
  nn::Sequential model(nn::Identity(), nn::Sigmoid(), nn::Softmax(1));
  const nn::Conv2d& conv =
      model.append(nn::Conv2d(2, 4, {1, 2}, {.stride = {1, 2}, .padding = 1, .dilation = 2, .groups = 2}));
  model.append(nn::Sequential(nn::MaxPool2d(2, {.stride = 1}), nn::Flatten({.start_dim = 2}), nn::LogSoftmax(-1)));
  const Tensor features = nn::conv2d(softmax(sigmoid(x), 1), conv.weight, conv.bias, {{1, 2}, 1, 2, 2});
  EXPECT_MATCHES(model(x), log_softmax(nn::max_pool2d(features, 2, {.stride = 1}).flatten(2), -1));
}

TEST(Layers, WritesThroughAFlattenedWeightReachIt) {
  const nn::Conv2d conv(2, 3, 2);
  sum(conv(ones({2, 2, 2}))).backward();
  const NoGrad no_grad;
  conv.weight.flatten() = 7;
  conv.weight.grad().flatten() = 7;
  EXPECT_MATCHES(conv.weight + conv.weight.grad(), full({3, 2, 2, 2}, 14.0));
}

TEST(Layers, SequentialGivesItsLayersBack) {
  const nn::Sequential model(nn::ReLU(), nn::Linear(2, 3));
  EXPECT_EQ(model.at<nn::Linear>(1).weight.data_ptr(), model.parameters()[0].data_ptr());
  EXPECT_TRUE(model.at(0).parameters().empty());
  EXPECT_REFUSED(model.at<nn::Linear>(0), "no layer of that type at index 0");
  EXPECT_REFUSED(model.at(model.size()), "at index 2");
}

TEST(Layers, LinearNamesAMismatch) {
  const nn::Linear linear(3, 2);
  EXPECT_REFUSED(linear(ones({5, 4})),
                 "linear: a weight of shape [2, 3] takes 3 features, but the input has shape [5, 4]");
  EXPECT_REFUSED(linear(ones({3}, {DType::f64})), "got f64 and f32");
  EXPECT_REFUSED(nn::linear(ones({3}), linear.weight, ones({3})), "a bias of shape [3]");
}

TEST(Dropout, KeepsTheMeanAndActsOnlyInTraining) {
  manual_seed(1);
  nn::Dropout layer(0.2);
  const Tensor x = variable(ones({20'000}));
  const Tensor y = layer(x);
  sum(y).backward();
  EXPECT_NEAR(mean(y).item<double>(), 1, 0.015);
  EXPECT_TRUE(all((y == 0) | (y == 1.25)).item<bool>());
  EXPECT_MATCHES(x.grad(), y);
  EXPECT_MATCHES(nn::dropout(x, {1}), zeros_like(x));
  layer.eval();
  EXPECT_MATCHES(layer(x), x);
  EXPECT_REFUSED(nn::Dropout(1.5), "must be in [0, 1]");

  nn::GRU gru(2, 8, {.num_layers = 2, .dropout = 0.5});
  EXPECT_FALSE(equal(gru(ones({3, 2})).output, gru(ones({3, 2})).output));
  gru.eval();
  EXPECT_TRUE(equal(gru(ones({3, 2})).output, gru(ones({3, 2})).output));
}

TEST(TransformerEncoderLayer, TakesGeluByName) {
  const nn::TransformerEncoderLayerOptions options{.activation = nn::gelu};
  EXPECT_MATCHES(options.activation(ones({1})), nn::gelu(ones({1})));
}

TEST(Embedding, ItsPaddingRowStartsAtZeroAndABadIndexIsNamed) {
  const nn::Embedding layer(3, 2, {.padding_idx = 1});
  EXPECT_MATCHES(layer(tensor(1)), zeros({2}));
  EXPECT_REFUSED(layer(tensor({3})), "embedding: index 3 is out of range");
  EXPECT_REFUSED(nn::one_hot(tensor({0, 4}), 4), "one_hot: index 4 is out of range");
}

TEST(Layers, ActivationsApplyTheirFunctions) {
  const Tensor x = linspace(-2, 2, 5);
  EXPECT_MATCHES(nn::SiLU()(x), nn::silu(x));
  EXPECT_MATCHES(nn::LeakyReLU({0.5})(x), where(x > 0, x, x / 2));
}

}  // namespace
}  // namespace ebb::test
