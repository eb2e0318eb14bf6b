// What save_onnx() keeps and what it refuses. test_saving.py has ONNX Runtime run its files.

#include <algorithm>
#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>
#include <thread>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

class SaveOnnx : public testing::Test {
 protected:
  using Function = std::function<Tensor(const Tensor&)>;

  OnnxModel saved(const Function& function, const Tensor& example, const SaveOnnxOptions& options = {}) const {
    save_onnx(path, [&](const Tensors& in) { return Tensors{function(in[0])}; }, {example}, options);
    return load_onnx(path);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "model.onnx";
  SaveOnnxOptions any_batch{.dynamic_axes = {{.name = "batch"}}};
};

std::vector<std::string> names_in(nn::Module::NamedTensors named) {
  std::vector<std::string> names;
  for (auto& [name, tensor] : named) names.push_back(std::move(name));
  std::ranges::sort(names);
  return names;
}

TEST_F(SaveOnnx, AModuleLoadsAgainWithItsParametersAndBuffers) {
  nn::Sequential net(
      nn::Linear(4, 6), nn::BatchNorm1d(6), [](const Tensor& x) { return x * linspace(1, 2, 6); }, nn::Linear(6, 2));
  net.set_submodule("3", nn::Linear(6, 3));
  net(randn({8, 4}));
  net.eval();
  save_onnx(path, net, {randn({1, 4})}, {.dynamic_axes = any_batch.dynamic_axes, .metadata = {{"classes", "a b c"}}});
  const OnnxModel loaded = load_onnx(path);
  EXPECT_EQ(names_in(loaded.named_parameters()), names_in(net.named_parameters()));
  EXPECT_EQ(names_in(loaded.named_buffers()), (std::vector<std::string>{"1.running_mean", "1.running_var"}));
  EXPECT_EQ(loaded.metadata().at("classes"), "a b c");
  const Tensor x = randn({40, 4});
  EXPECT_MATCHES(loaded(x), net(x), 1e-5);
}

TEST_F(SaveOnnx, TwoModulesMayHaveTheSameNames) {
  const nn::Linear first(3, 3);
  const nn::Linear second(3, 3);
  const OnnxModel loaded = saved([&](const Tensor& x) { return second(first(x)); }, randn({2, 3}));
  EXPECT_MATCHES(loaded.get_parameter("weight"), first.weight);
  EXPECT_MATCHES(loaded.get_parameter("weight_2"), second.weight);
}

TEST_F(SaveOnnx, ALoadedModelLeavesWithItsNewWeights) {
  for (const std::string name : {"onnx_text", "onnx_text_dynamo", "onnx_image"}) {
    OnnxModel model = load_onnx(std::filesystem::path(EBB_FIXTURES) / (name + ".onnx"));
    const Tensor x = fixture(name == "onnx_image" ? name : "onnx_text").at("x");
    optim::SGD optimizer(model.parameters(), {.lr = 0.1});
    model.train();
    mean(model(x) * model(x)).backward();
    optimizer.step();
    model.eval();
    for (const bool is_traced : {false, true}) {
      is_traced ? save_onnx(path, model, {x}, any_batch) : save_onnx(path, model);
      const OnnxModel again = load_onnx(path);
      EXPECT_EQ(names_in(again.named_parameters()), names_in(model.named_parameters())) << name << is_traced;
      const Tensor more = cat({x, x, x});
      EXPECT_MATCHES(again(more), model(more), 1e-4) << name << is_traced;
    }
    const HookHandle hook = model.register_forward_hook([](const Tensor&, const Tensor& y) { return y * 2; });
    EXPECT_REFUSED(save_onnx(path, model), "has hooks");
    hook.remove();
    model.to(DType::f16);
    EXPECT_REFUSED(save_onnx(path, model), "pass examples too");
  }
}

TEST_F(SaveOnnx, ItLeavesTheModelAndTheRandomNumbersAlone) {
  nn::Sequential net(nn::Linear(4, 4), nn::BatchNorm1d(4));
  const Tensor x = randn({3, 4});
  const Tensor state = get_rng_state();
  EXPECT_REFUSED(save_onnx(path, net, {x}), "would write to 1.num_batches_tracked");
  EXPECT_MATCHES(net.state_dict().at("1.running_mean"), zeros({4}));
  EXPECT_REFUSED(saved([](const Tensor& y) { return nn::dropout(y); }, x), "call eval()");
  EXPECT_FALSE(std::filesystem::exists(path));

  const Tensor before = x.clone();
  const OnnxModel noisy = saved([](const Tensor& y) { return (y *= 2) + rand_like(y); }, x, any_batch);
  EXPECT_MATCHES(x, before);
  EXPECT_MATCHES(get_rng_state(), state);
  const Tensor noise = noisy(ones({500, 4})) - 2;
  EXPECT_NEAR(mean(noise).item<double>(), 0.5, 0.05);
}

TEST_F(SaveOnnx, WhatAGraphCannotRepeatIsRefused) {
  const Tensor x = randn({4, 3});
  const auto refuses = [&](const Function& function, const std::string& text, const SaveOnnxOptions& options) {
    EXPECT_REFUSED(saved(function, x, options), text);
  };
  refuses([](const Tensor& y) { return sum(y).item<float>() > 0 ? y : -y; }, "reads values", {});
  refuses([](const Tensor& y) { return y * y.data<float>()[0]; }, "reads values", {});
  refuses([](const Tensor& y) { return lgamma(y); }, "no ONNX form for lgamma", {});
  refuses([calls = 0](const Tensor& y) mutable { return y * ++calls; }, "in different calls", {});
  const auto on_another_thread = [](const Tensor& y) {
    Tensor result;
    std::thread([&] { result = y * 2; }).join();
    return result;
  };
  refuses(on_another_thread, "no rule", {});

  refuses([](const Tensor& y) { return stack(unbind(y)); }, "a C++ loop", any_batch);
  refuses([](const Tensor& y) { return y.reshape({12}); }, "cannot be dynamic: with batch = 5", any_batch);
  refuses([](const Tensor& y) { return y.size(0) > 8 ? y * y : y; }, "does not hold for batch = 9", any_batch);
  refuses([](const Tensor& y) { return y * (1 << y.size(0)); }, "no rule", any_batch);
  refuses([](const Tensor& y) { return sum(y, 1).squeeze(); }, "does not hold for batch = 1", any_batch);
  const auto beside_a_mask = [](const Tensor& y) { return cat({y.size(0) == 1 ? -y : y, y * 0 - 1e9}); };
  refuses(beside_a_mask, "would be off", any_batch);
  const auto from_a_list = [](const Tensor& y) {
    std::vector<float> values(y.size(0));
    values[0] = 1;
    return y * tensor(values).unsqueeze(1);
  };
  refuses(from_a_list, "made of C++ values", any_batch);

  refuses(relu, "no dynamic axis 2", {.dynamic_axes = {{.axis = 2}}});
  refuses(relu, "have the sizes 4 and 3", {.dynamic_axes = {{.name = "n"}, {.axis = 1, .name = "n"}}});
  refuses(relu, "given twice", {.input_names = {"x"}, .output_names = {"x"}});
  refuses(relu, "the opset must be", {.opset = 11});
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(SaveOnnx, SizesThatTheFunctionRefusesArePassedOver) {
  const Tensor table = randn({32, 2});
  const Function up_to_32 = [&](const Tensor& y) { return y + table.slice(0, 0, y.size(0)); };
  const Function in_eights = [](const Tensor& y) { return sum(y.reshape({y.size(0) / 8, 8, 2}), 1) / (y.size(0) / 8); };
  const Tensor x = randn({24, 2});
  for (const Function& function : {up_to_32, in_eights})
    EXPECT_MATCHES(saved(function, randn({32, 2}), any_batch)(x), function(x), 1e-6);

  const Function not_for_one = [](const Tensor& y) { return sum(y, 1).squeeze(); };
  EXPECT_MATCHES(saved(not_for_one, x, {.dynamic_axes = {{.sizes = {2, 5, 90}}}})(table), not_for_one(table), 1e-6);
}

TEST_F(SaveOnnx, RoundOrEqualListsOfSizesMakeNoRule) {
  const Function function = [](const Tensor& y) {
    return nn::interpolate(nn::max_pool2d(y, 4), {.size = {y.size(2), y.size(3)}}) / y.size(3);
  };
  const std::vector<int64_t> sizes{64, 96, 160};
  const Tensor x = randn({1, 1, 65, 37});
  EXPECT_MATCHES(saved(function, randn({1, 1, 32, 32}), {.dynamic_axes = {{0, 2, "h", sizes}, {0, 3, "w", sizes}}})(x),
                 function(x), 1e-6);
}

/// Whatever rule is found must hold far from the sizes that were tried.
TEST_F(SaveOnnx, ArithmeticOnSizesIsRightOrRefused) {
  using Rule = int64_t (*)(int64_t n, int64_t m);
  const std::vector<std::pair<bool, Rule>> rules{
      {true, [](int64_t n, int64_t m) { return 3 * n * m - 1; }},
      {true, [](int64_t n, int64_t m) { return n - m; }},
      {true, [](int64_t n, int64_t) { return (n + 1) / 2; }},
      {true, [](int64_t n, int64_t) { return (n - 3) / 2 + 1; }},
      {true, [](int64_t, int64_t m) { return 2 * m / 3; }},
      {true, [](int64_t n, int64_t) { return (n + 7) / 8 * 8; }},
      {true, [](int64_t, int64_t m) { return m % 5; }},
      {true, [](int64_t n, int64_t) { return std::min<int64_t>(n, 20); }},
      {false, [](int64_t n, int64_t) { return n / 16; }},
      {false, [](int64_t n, int64_t) { return (n + 31) / 32; }},
      {false, [](int64_t n, int64_t m) { return n / m; }},
      {false, [](int64_t n, int64_t m) { return n % m; }},
      {false, [](int64_t n, int64_t m) { return std::max(n, m); }},
      {false, [](int64_t n, int64_t m) { return n / 2 * (m / 2); }},
  };
  for (size_t i = 0; i < rules.size(); ++i) {
    const Function function = [&](const Tensor& y) { return full({}, rules[i].second(y.size(0), y.size(1))); };
    for (const Shape& example : {Shape{18, 18}, Shape{16, 11}, Shape{24, 30}}) {
      std::optional<OnnxModel> model;
      try {
        model.emplace(saved(function, empty(example).fill_(0), {.dynamic_axes = {{.axis = 0}, {.axis = 1}}}));
      } catch (const Error& error) {
        EXPECT_FALSE(rules[i].first) << i << example << error.what();
      }
      for (int64_t n = 3; n < 300 && model; n += 7) {
        const Tensor y = zeros({n, 1 + n * n % 101});
        ASSERT_TRUE(matches((*model)(y), function(y))) << i << example << y.shape();
      }
    }
  }
}

TEST_F(SaveOnnx, CapturedStepsAndAutocastAreSeenThrough) {
  const nn::Linear layer(16, 16);
  const Tensor x = randn({5, 16});
  const NoGrad no_grad;
  for (const bool is_frozen : {false, true}) {
    const auto step = capture([&](const Tensor& y) { return relu(layer(y)); }, {.frozen = is_frozen});
    for (int call = 0; call < 3; ++call) step(x);
    EXPECT_MATCHES(saved(std::cref(step), x, any_batch)(-x), relu(layer(-x)), 1e-6);
  }
  const Autocast autocast({DType::bf16});
  EXPECT_MATCHES(saved(std::cref(layer), x)(x), layer(x), 2e-2);
}

TEST_F(SaveOnnx, AFunctionOfOnesOwnCanBeAnOperator) {
  const Function shrink = [](const Tensor& x) {
    return trace_as("onnx::Shrink", {x}, {{"lambd", 0.25}}, [&] { return x * (abs(x) > 0.25); });
  };
  EXPECT_EQ(saved(shrink, randn({9})).operators(), (std::map<std::string, int64_t>{{"Shrink", 1}}));
  const Function unlike = [](const Tensor& x) { return trace_as("onnx::Relu", {x}, {}, [&] { return abs(x); }); };
  EXPECT_REFUSED(saved(unlike, tensor({-1.F, 2.F})), "would be off by 1");
}

}  // namespace
}  // namespace ebb::test
