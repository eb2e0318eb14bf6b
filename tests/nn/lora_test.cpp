#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct Adaptable : nn::Module {
  nn::Linear& first = add("first", nn::Linear(40, 33, {.transposed = true}));
  nn::Sequential& rest = add("rest", nn::Sequential(nn::Tanh(), nn::Linear(33, 3, {.bias = false})));
  Tensor operator()(const Tensor& x) const { return rest(first(x)); }
};

std::vector<std::string> trained_names(const nn::Module& model) {
  std::vector<std::string> names;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.requires_grad()) names.push_back(name);
  }
  return names;
}

TEST(Lora, TrainsOverAnyPrecisionAndMerges) {
  for (const auto& [dtype, bits, tolerance] :
       {std::tuple(DType::f32, 0, 1e-5), {DType::bf16, 0, 0.03}, {DType::f32, 4, 0.02}, {DType::bf16, 8, 0.03}}) {
    manual_seed(0);
    Adaptable model;
    model.to(dtype);
    if (bits > 0) nn::quantize(model, {.bits = bits});
    const Tensor x = randn({2, 4, 40}).to(dtype);
    const Tensor y = randn({2, 4, 3}).to(dtype);
    const Tensor before = model(x).detach();
    nn::add_lora(model, {.r = 4});
    EXPECT_MATCHES(model(x).detach(), before);
    optim::Adam optimizer(model.parameters(), {.lr = 1e-2});
    for (int step = 0; step < 40; ++step) {
      optimizer.zero_grad();
      nn::mse_loss(model(x), y).backward();
      optimizer.step();
    }
    const Tensor trained = model(x).detach();
    EXPECT_LT(nn::mse_loss(trained, y).item<double>(), nn::mse_loss(before, y).item<double>() / 5);
    nn::merge_lora(model);
    EXPECT_MATCHES(model(x), trained, tolerance);
    Adaptable plain;
    plain.to(dtype);
    plain.load_state_dict(model.state_dict());
    EXPECT_MATCHES(plain(x).detach(), model(x));
  }
}

TEST(Lora, TrainsOnlyWhatIsNamed) {
  Adaptable model;
  EXPECT_REFUSED(nn::add_lora(model, {.target_modules = {"first", "irst"}}), "no nn::Linear \"irst\"");
  EXPECT_REFUSED(nn::add_lora(model, {.r = 0}), "r must be positive");
  EXPECT_REFUSED(nn::merge_lora(model), "no adapters");
  EXPECT_EQ(trained_names(model).size(), 3U);
  nn::add_lora(model, {.modules_to_save = {"rest"}});
  EXPECT_EQ(trained_names(model),
            (std::vector<std::string>{"first.lora_A.weight", "first.lora_B.weight", "rest.1.weight"}));
  EXPECT_EQ(nn::lora_state_dict(model).size(), 3U);
  EXPECT_REFUSED(nn::add_lora(model), "already has adapters");
  nn::quantize(model, {.exclude = {"rest"}});
  EXPECT_EQ(trained_names(model).size(), 3U);
}

TEST(Lora, RemovingGivesTheSavedModulesTheirWeightsBack) {
  for (const int bits : {0, 4}) {
    Adaptable model;
    if (bits > 0) nn::quantize(model, {.bits = bits});
    const StateDict before = model.state_dict();
    nn::add_lora(model, {.modules_to_save = {"first"}});
    const Tensor x = randn({3, 40});
    sum(model(x)).backward();
    optim::SGD(model.parameters(), {.lr = 1}).step();
    model.to(DType::f64);
    nn::remove_lora(model);
    EXPECT_EQ(model(x.to(DType::f64)).dtype(), DType::f64);
    EXPECT_EQ(model.state_dict().size(), before.size());
    for (const auto& [name, values] : before)
      EXPECT_MATCHES(model.state_dict().at(name).to(values.dtype()), values) << name;
  }
}

TEST(Lora, HasTheGradientOfItsFormulaAndDropsOnlyInTraining) {
  nn::Linear layer(5, 4);
  layer.to(DType::f64);
  nn::add_lora(layer, {.r = 2, .lora_alpha = 3, .lora_dropout = 0.5});
  const Tensor a = layer.get_parameter("lora_A.weight");
  const Tensor b = nn::init::normal_(layer.get_parameter("lora_B.weight"));
  const Tensor x = randn({6, 5}, {DType::f64});
  const Tensor expected = nn::linear(x, layer.weight + 1.5 * matmul(b, a), layer.bias);
  EXPECT_FALSE(allclose(layer(x), expected));
  layer.eval();
  EXPECT_MATCHES(layer(x).detach(), expected.detach(), 1e-12);
  const Tensors gradients = grad(sum(pow(expected, 2)), {a, b});
  sum(pow(layer(x), 2)).backward();
  EXPECT_MATCHES(a.grad(), gradients[0], 1e-12);
  EXPECT_MATCHES(b.grad(), gradients[1], 1e-12);
}

TEST(LinearCrossEntropy, InManyPartsIsTheWholeLoss) {
  manual_seed(1);
  const Tensors operands{variable(randn({131, 2})), variable(randn({33'000, 2})), variable(randn({33'000}))};
  const Tensor labels = randint(0, 33'000, {131});
  labels.slice(0, 0, 70) = -100;
  const Tensor whole = nn::cross_entropy(nn::linear(operands[0], operands[1], operands[2]), labels);
  const Tensor parts = nn::linear_cross_entropy(operands[0], operands[1], labels, {operands[2]});
  EXPECT_MATCHES(parts.detach(), whole.detach(), 1e-6);
  const Tensors expected = grad(3 * whole, operands);
  for (size_t i = 0; const Tensor& gradient : grad(3 * parts, operands)) EXPECT_MATCHES(gradient, expected[i++], 1e-5);
}

TEST(LinearCrossEntropy, TakesHalvesAndQuantizedWeights) {
  manual_seed(1);
  const Tensor x = variable(randn({6, 32}).to(DType::bf16));
  const Tensor weight = (randn({50, 32}) / 5).to(DType::bf16);
  const Tensor labels = randint(0, 50, {6});
  for (const Tensor& own : {weight, nn::quantize(weight)}) {
    const Tensor whole = nn::cross_entropy(nn::linear(x, own).to(DType::f32), labels);
    const Tensor parts = nn::linear_cross_entropy(x, own, labels);
    EXPECT_MATCHES(parts.detach(), whole.detach(), 1e-6);
    EXPECT_MATCHES(grad(parts, {x})[0], grad(whole, {x})[0], 2e-3);
  }
  const Tensor none = nn::linear_cross_entropy(x, weight, full({6}, -100));
  EXPECT_TRUE(std::isnan(none.item<double>()));
  EXPECT_MATCHES(grad(none, {x})[0], zeros_like(x));
  EXPECT_REFUSED(nn::linear_cross_entropy(x, weight, labels + 50), "50");
}

}  // namespace
}  // namespace ebb::test
