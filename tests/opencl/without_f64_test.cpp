
#include <set>

#include "gpu/compare.hpp"
#include "operations/table.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

class WithoutF64 : public testing::Test {
 protected:
  void SetUp() override {
    if (opencl::devices().at(gpu().index()).has_f64) GTEST_SKIP() << "the device has f64; give the option --phone";
  }
};

TEST_F(WithoutF64, ItIsRefusedByNameAndHostsStillReadDoubles) {
  const std::string name = "(" + opencl::devices().at(gpu().index()).name + "): this device has no f64";
  const Tensor x = tensor({0.5F}).to(gpu());
  EXPECT_REFUSED(tensor({0.5}).to(gpu()), name);
  EXPECT_REFUSED(x.to(DType::f64), name);
  EXPECT_REFUSED(x.to(DType::c128), name);
  EXPECT_REFUSED(zeros({2}, {DType::f64, gpu()}), name);
  EXPECT_REFUSED(rand({2}, {DType::f64, gpu()}), name);
  EXPECT_EQ(x.item<double>(), 0.5);
  EXPECT_MATCHES(x.copy_(tensor({0.25})) * tensor(2.0), tensor({0.5F}));
  EXPECT_TRUE(allclose(x, x));
  const Tensor large = tensor({1 << 24}).to(gpu());
  EXPECT_FALSE(allclose(large, large + 1, {0, 0}));

  nn::Linear layer(2, 2);
  layer.to(DType::f64);
  EXPECT_REFUSED(layer.to(gpu()), name);
  EXPECT_EQ(layer.weight.device(), Device::cpu);
}

TEST_F(WithoutF64, LongSumsAndLargeNormsStayAccurate) {
  EXPECT_MATCHES(sum(full({1}, 0.1, {.device = gpu()}).expand({3'000'000})), tensor(3e5F), 1e-6);
  EXPECT_MATCHES(norm(full({4}, 1e30, {.device = gpu()})), tensor(2e30F), 1e-6);
  expect_as_on_cpu([](const Tensors& x) { return nn::layer_norm(x[0], 300) + var(x[0]); }, {randn({2, 300}) + 100},
                   2e-5);
}

TEST_F(WithoutF64, EveryOptimizerFollowsTheCpu) {
  const auto expect = [](const auto& make) {
    const auto train = [&](const Tensors& x) {
      const Tensor weight = variable(x[0].clone());
      auto optimizer = make(Tensors{weight});
      for (int step = 0; step < 3; ++step) {
        weight.set_grad(sin(weight.detach()));
        optimizer.step();
      }
      return weight.detach();
    };
    expect_as_on_cpu(train, {randn({4, 4})}, 1e-3);
  };
  expect([](const Tensors& all) { return optim::SGD(all, {.lr = 0.1, .momentum = 0.9}); });
  expect([](const Tensors& all) { return optim::RMSprop(all); });
  expect([](const Tensors& all) { return optim::Adagrad(all); });
  expect([](const Tensors& all) { return optim::Muon(all); });
}

TEST_F(WithoutF64, AModelMayStraddleItAndTheCpuAndLeaveIt) {
  const nn::Linear first(2, 2);
  nn::Linear second(2, 2);
  second.to(gpu());
  optim::Adam optimizer({first.weight, second.weight});
  sum(second(first(ones({1, 2})).to(gpu()))).backward();
  optim::clip_grad_norm_(optimizer.parameters(), 1e-3);
  EXPECT_NEAR(optim::clip_grad_norm_(optimizer.parameters(), 1).item<double>(), 1e-3, 1e-8);
  optimizer.step();
  second.to(Device::cpu);
  second.to(DType::f64);
  const Tensor before = second.weight.clone();
  optimizer.step();
  EXPECT_FALSE(equal(second.weight, before));
}

class TableWithoutF64 : public WithoutF64, public testing::WithParamInterface<size_t> {};

TEST_P(TableWithoutF64, MatchesPyTorch) {
  const Operation& operation = operations()[GetParam()];
  const auto expected = fixture_part("operations", Variant{3, DType::f64}.key(operation) + "/");
  Tensors arguments = arguments_for(operation, {3, DType::f32});
  for (Tensor& argument : arguments) argument = is_floating_point(argument.dtype()) ? variable(argument) : argument;
  if (std::set<std::string>{"linear_quantized", "isin", "quantile_of_tensor"}.contains(operation.name)) {
    EXPECT_REFUSED(operation(arguments), "has no f64");  // these rows convert to it themselves
    return;
  }
  const Tensor result = operation(arguments);
  const auto narrow = [](const Tensor& x) { return x.dtype() == DType::f64 ? x.to(DType::f32) : x; };
  EXPECT_MATCHES(result, narrow(expected.at("y")), 1e-5);
  if (!result.requires_grad()) return;
  result.backward(upstream_for(result));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto gradient = expected.find({'d', static_cast<char>('a' + i)});
    if (gradient == expected.end()) continue;
    EXPECT_MATCHES(arguments[i].grad(), narrow(gradient->second), 1e-5) << gradient->first;
  }
}

INSTANTIATE_TEST_SUITE_P(WithoutF64, TableWithoutF64, testing::Range(size_t{0}, operations().size()),
                         [](const auto& row) { return operations()[row.param].name; });

}  // namespace
}  // namespace ebb::test
