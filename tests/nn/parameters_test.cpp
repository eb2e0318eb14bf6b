#include <cmath>
#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct Tied : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(500, 3));
  nn::ModuleList<nn::Linear>& mixers = add("mixers", nn::ModuleList<nn::Linear>(2, [] { return nn::Linear(3, 3); }));
  nn::Linear& head = add("head", nn::Linear(3, 500, {.bias = false}));
  Tied() { tie_parameter("head.weight", embed.weight); }

  Tensor operator()(const Tensor& tokens) const {
    Tensor x = embed(tokens);
    for (const nn::Linear& mixer : mixers) x = mixer(x);
    return head(x);
  }
};

TEST(Parameters, TiedOnesAreOneTensorAndFrozenOnesStay) {
  Tied model;
  optim::AdamW optimizer(model.parameters(), {.lr = 0.1});
  model.to(DType::f64);
  const auto step = [&] {
    const Tensor before = model.mixers[0].weight.detach().clone();
    sum(model(tensor({1, 2}))).backward();
    optimizer.step();
    return !equal(model.mixers[0].weight, before);
  };
  EXPECT_TRUE(step());
  model.mixers[0].set_requires_grad(false);
  EXPECT_FALSE(step());
  EXPECT_EQ(model.get_parameter("head.weight").data_ptr(), model.embed.weight.data_ptr());
  EXPECT_EQ(model.named_modules().at(3).second, &*model.mixers.begin());
  EXPECT_EQ(to_string(model), R"(layer     type        parameters  own shapes
(model)   Tied             1,524
embed     Embedding        1,500  weight [500, 3]
mixers    ModuleList          24
mixers.0  Linear              12  weight [3, 3] frozen, bias [3] frozen
mixers.1  Linear              12  weight [3, 3], bias [3]
head      Linear           1,500  weight [500, 3] tied
1,512 trainable and 12 frozen parameters)");
  model.set_requires_grad(true);
  EXPECT_TRUE(step());
  EXPECT_REFUSED(model.tie_parameter("head.bias", model.embed.weight), "no parameter \"head.bias\"");
  EXPECT_REFUSED(model.tie_parameter("mixers.0.bias", model.embed.weight), "mixers.0.bias is f64[3]");
}

TEST(Initializers, HaveTheirVariances) {
  using namespace nn::init;
  manual_seed(1);
  const Tensor weight = variable(empty({200, 50, 2}));  // fans of 100 in and 400 out
  const auto expect_variance = [](const Tensor& values, double variance, bool is_uniform) {
    EXPECT_NEAR(mean(values * values).item<double>() / variance, 1, 0.04);
    EXPECT_EQ(max(abs(values)).item<double>() < std::sqrt(3.001 * variance), is_uniform);
  };
  expect_variance(kaiming_uniform_(weight), 2.0 / 100, true);
  expect_variance(kaiming_normal_(weight, {0.5, FanMode::fan_out}), 1.6 / 400, false);
  expect_variance(xavier_uniform_(weight, {calculate_gain(nn::Nonlinearity::tanh)}), 25.0 / 9 / 250, true);
  expect_variance(xavier_normal_(weight), 1.0 / 250, false);
  expect_variance(lecun_uniform_(weight), 0.01, true);
  expect_variance(lecun_normal_(weight), 0.01, false);
  EXPECT_REFUSED(xavier_normal_(empty({3})), "two dimensions or more");

  const Tensor tall = orthogonal_(weight, {2}).flatten(1);
  EXPECT_MATCHES(matmul(tall.transpose(0, 1), tall), 4 * eye(100), 1e-5);
  const Tensor wide = orthogonal_(empty({3, 7}, {DType::f64}));
  EXPECT_MATCHES(matmul(wide, wide.transpose(0, 1)), eye(3, {DType::f64}), 1e-14);
}

}  // namespace
}  // namespace ebb::test
