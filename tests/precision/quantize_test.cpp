#include <ebb/ebb.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

/// A language model whose head is its embedding.
struct Tied : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(90, 48));
  nn::TransformerEncoderLayer& layer =
      add("layer", nn::TransformerEncoderLayer(48, 4, {.dim_feedforward = 70, .dropout = 0}));
  nn::Linear& head = add("head", nn::Linear(48, 90));

  Tied() { tie_parameter("head.weight", embed.weight); }
  Tensor operator()(const Tensor& tokens) const { return head(layer(embed(tokens))); }
};

Tied quantized_shell(int bits) {
  Tied model = nn::skip_init([] { return Tied(); });
  nn::quantize(model, {.bits = bits});
  return model;
}

TEST(Quantize, BlocksHaveTheLayoutThatTheManualGives) {
  const Tensor steps = arange(32, {DType::f32}).unsqueeze(0);
  const Tensor half = tensor<int8_t>({0, 0x38});  // 0.5 in f16
  EXPECT_MATCHES(nn::quantize((steps + 96) / 2)[0][0], cat({half, arange(96, 128).to(DType::i8)}));
  const Tensor nibbles = cat({steps.slice(1, 0, 16) - 8, ones({1, 16})}, 1);
  EXPECT_MATCHES(nn::quantize(nibbles / 2, {.bits = 4})[0][0], cat({half, (arange(16) + 9 * 16).to(DType::i8)}));
  EXPECT_MATCHES(nn::dequantize(nn::quantize(nibbles / 2, {.bits = 4}), 32), nibbles / 2);
}

TEST(Quantize, EachValueIsWithinHalfAStepAtAnySize) {
  manual_seed(1);
  for (const double size : {1e-3, 1.0, 1e5}) {
    const Tensor weight = randn({50, 3, 32}) * size;
    const Tensor rounded = nn::dequantize(nn::quantize(weight.flatten(1)), 96).reshape(weight.shape());
    const Tensor step = amax(abs(weight), 2, {.keepdim = true}) / 127 * (1 + 1e-3) + 0x1p-24;
    EXPECT_TRUE(all(abs(rounded - weight) <= step / 2).item<bool>()) << size;
  }
  EXPECT_MATCHES(nn::dequantize(nn::quantize(zeros({2, 5}), {.bits = 4}), 5), zeros({2, 5}));
}

TEST(Quantize, FourBitsFitBetterThanWithTheExtremeAtTheLastLevel) {
  manual_seed(2);
  const Tensor weight = randn({500, 32});
  const Tensor scale = gather(weight, 1, argmax(abs(weight), 1, {.keepdim = true})) / -8;
  const Tensor plain = clamp(round(weight / scale), -8, 7) * scale;
  EXPECT_LT(relative_error(nn::dequantize(nn::quantize(weight, {.bits = 4}), 32), weight),
            0.97 * relative_error(plain, weight));
}

/// Inputs that 8 bits hold exactly leave no tolerance for a wrong element to hide in.
void expect_products(int bits, const Shape& size) {
  const int64_t columns = size[2];
  const Tensor blocks = nn::quantize(randn({size[1], columns}), {.bits = bits});
  const Tensor weight = nn::dequantize(blocks, columns, DType::f64);
  const Tensor steps = randint(-127, 128, {size[0], columns}, {DType::f32});
  steps.slice(1, 0, {}, 32).fill_(-127);
  const Tensor x = variable(steps * pow(2.0, randint(-9, -6, {size[0], 1}, {DType::f32})));
  const Tensor bias = variable(randn({size[1]}));
  const Tensor y = nn::linear(x, blocks, bias);
  EXPECT_MATCHES(y, nn::linear(x.to(DType::f64), weight, bias.to(DType::f64)).to(DType::f32), 1e-4) << size;
  const Tensor upstream = randn_like(y);
  y.backward(upstream);
  EXPECT_MATCHES(x.grad(), matmul(upstream.to(DType::f64), weight).to(DType::f32), 1e-4) << size;
  EXPECT_MATCHES(bias.grad(), sum(upstream, 0));
  EXPECT_MATCHES(nn::linear(x.to(DType::f16), blocks).to(DType::f32), y - bias, 0.02) << size;
}

TEST(Quantize, ProductsFollowTheDequantizedWeight) {
  const Threads threads(3);
  const auto check = [] {
    manual_seed(3);
    Dice dice(3);
    for (const int bits : {8, 4}) {
      for (int trial = 0; trial < 20; ++trial)
        expect_products(bits, {dice.between(1, 9), dice.between(1, 120), dice.between(1, 130)});
      for (const Shape& size : {Shape{1, 1100, 600}, Shape{2, 1100, 40}, Shape{270, 50, 530}})
        expect_products(bits, size);
    }
  };
  for_each_instruction_set(check);
  detail::cpu::pretend_extensions(detail::cpu::Extensions{});
  check();
  detail::cpu::pretend_extensions({});
}

TEST(Quantize, AnOutlierDoesNotSpoilItsBlock) {
  manual_seed(5);
  const Tensor x = randn({5, 600});
  const Tensor weight = randn({50, 600});
  for (const int64_t column : {3, 599}) {
    x.select(1, column).slice(0, 1) = 200;
    weight.select(1, column) = 0;
  }
  for_each_instruction_set([&] {
    for (const int bits : {8, 4}) {
      const Tensor blocks = nn::quantize(weight, {.bits = bits});
      EXPECT_LT(relative_error(nn::linear(x, blocks), nn::linear(x, nn::dequantize(blocks, 600))), 0.007) << bits;
    }
  });
}

TEST(Quantize, TheThreadCountChangesNoBit) {
  manual_seed(4);
  const Tensor weight = nn::quantize(randn({700, 200}), {.bits = 4});
  for (const int64_t rows : {1, 2, 30}) {
    const Tensor x = randn({rows, 200});
    const auto product = [&](int count) {
      const Threads threads(count);
      return nn::linear(x, weight);
    };
    for (const int count : {2, 5}) EXPECT_MATCHES(product(count), product(1));
  }
}

TEST(Quantize, AnInputThatIsNotFiniteSpoilsOnlyItsRow) {
  manual_seed(5);
  const Tensor weight = nn::quantize(randn({20, 64}));
  for_each_instruction_set([&] {
    const Tensor x = randn({5, 64});
    x[1][40] = NAN;
    x[3][2] = INFINITY;
    x[4] = 0;
    const Tensor y = nn::linear(x, weight);
    EXPECT_MATCHES(sum(isfinite(y), 1), tensor<int64_t>({20, 0, 20, 0, 20}));
    EXPECT_MATCHES(y[4], zeros({20}));
  });
}

TEST(Quantize, GradientsAgreeWithFiniteDifferences) {
  manual_seed(6);
  const Tensor weight = nn::quantize(randn({5, 35}), {.bits = 4});
  const Tensors inputs{variable(randn({2, 35}, {DType::f64})), variable(randn({5}, {DType::f64}))};
  const auto f = [&](const Tensors& x) { return tanh(nn::linear(x[0], weight, x[1]) / 8); };
  EXPECT_NO_THROW(gradcheck(f, inputs));
  EXPECT_NO_THROW(gradgradcheck(f, inputs));
}

TEST(Quantize, AModelKeepsItsResultsAndItsTies) {
  for (const auto& [bits, error] : {std::pair(8, 0.015), std::pair(4, 0.15)}) {
    manual_seed(7);
    Tied model;
    const Tensor tokens = randint(0, 90, {6, 3});
    const Tensor before = model(tokens);
    nn::quantize(model, {.bits = bits});
    EXPECT_LT(relative_error(model(tokens), before), error);
    EXPECT_EQ(model.head.weight.data<int8_t>().data(), model.embed.weight.data<int8_t>().data());
    for (const Tensor& parameter : model.parameters()) EXPECT_EQ(parameter.dim(), 1);

    const auto captured = capture([&](const Tensor& x) { return model(x); });
    for (int call = 0; call < 3; ++call) EXPECT_MATCHES(captured(tokens), model(tokens));
    EXPECT_EQ(model.embed(zeros({0, 2}, {DType::i64})).shape(), (Shape{0, 2, 48}));
    model.to(DType::bf16);
    EXPECT_EQ(model(tokens).dtype(), DType::bf16);
    EXPECT_LT(relative_error(model(tokens), before), 2 * error);
  }
}

TEST(Quantize, AnAdapterTrainsOnTop) {
  manual_seed(8);
  nn::Sequential base(nn::Linear(40, 64), nn::Tanh(), nn::Linear(64, 8));
  nn::quantize(base, {.bits = 4});
  base.set_requires_grad(false);
  nn::Linear adapter(40, 40);
  optim::Adam optimizer(adapter.parameters(), {.lr = 1e-2});
  const Tensor x = randn({64, 40});
  const Tensor wanted = base(flip(x, {1}));
  const auto loss = [&] {
    const Autocast autocast;
    return nn::mse_loss(base(adapter(x)), wanted);
  };
  const auto first = loss().item<double>();
  for (int step = 0; step < 100; ++step) {
    optimizer.zero_grad();
    loss().backward();
    optimizer.step();
  }
  EXPECT_LT(loss().item<double>(), first / 20);
}

TEST(Quantize, ASavedModelLoadsWithoutItsFloats) {
  const TemporaryFolder folder;
  manual_seed(9);
  Tied model;
  nn::quantize(model, {.bits = 4});
  save_safetensors(folder.path() / "model.safetensors", model.state_dict());
  StateDict state = load_safetensors(folder.path() / "model.safetensors");
  Tied loaded = quantized_shell(4);
  EXPECT_EQ(loaded.embed.weight.device(), Device::meta);
  loaded.load_state_dict(state, {.assign = true});
  const Tensor tokens = randint(0, 90, {6, 3});
  EXPECT_MATCHES(loaded(tokens), model(tokens));
  EXPECT_MATCHES(nn::deep_copy(model, [] { return quantized_shell(4); })(tokens), model(tokens));

  EXPECT_REFUSED(Tied().load_state_dict(state), "is quantized; call nn::quantize on the model first");
  EXPECT_REFUSED(quantized_shell(8).load_state_dict(state), "version 1 with 4 bits and 48 columns, but the model's");
  state["layer.linear1.weight_format"] = tensor<int64_t>({2, 4, 48});
  EXPECT_REFUSED(quantized_shell(4).load_state_dict(state), "version 2");
}

TEST(Quantize, TheDtypeIsSavedCopiedAndFollowed) {
  Tied model;
  model.to(DType::bf16);
  nn::quantize(model);
  const Tensor tokens = randint(0, 90, {6, 3});
  Tied loaded = quantized_shell(8);
  loaded.load_state_dict(model.state_dict(), {.assign = true});
  EXPECT_MATCHES(loaded(tokens), model(tokens));
  EXPECT_MATCHES(nn::deep_copy(model, [] { return quantized_shell(8); })(tokens), model(tokens));

  const auto frozen = capture(std::ref(model.embed), {.frozen = true});
  for (const DType dtype : {DType::bf16, DType::f32}) {
    model.to(dtype);
    for (int call = 0; call < 3; ++call) EXPECT_EQ(frozen(tokens).dtype(), dtype);
  }
}

TEST(Quantize, ALayerOutsideKeepsItsTiedWeight) {
  Tied model;
  const Tensor before = model.embed.weight.detach().clone();
  nn::quantize(model.head);
  EXPECT_MATCHES(model.embed(arange(90)), before);
  EXPECT_TRUE(model.embed.weight.requires_grad());
  EXPECT_EQ(model.head.weight.dtype(), DType::i8);
  const std::string summary = to_string(model);
  EXPECT_NE(summary.find("weight [90, 48] in 8 bits"), std::string::npos) << summary;
  EXPECT_TRUE(summary.ends_with(", and 4,320 quantized weights")) << summary;
}

TEST(Quantize, TheFirstFormatStillLoads) {
  for (const int bits : {8, 4}) {
    StateDict state = fixture("quantized_" + std::to_string(bits) + "_bits_v1");
    const Tensor expected = state.extract("logits").mapped();
    Tied model = quantized_shell(bits);
    model.load_state_dict(state);
    model.to(DType::f64);
    EXPECT_MATCHES(model(arange(6).reshape({3, 2})), expected, 1e-9);
  }
}

TEST(Quantize, ExcludedLayersAndTheirTiesStay) {
  Tied model;
  nn::quantize(model, {.exclude = {"head", "layer.self_attn"}});
  EXPECT_EQ(model.embed.weight.dtype(), DType::f32);
  EXPECT_EQ(model.layer.self_attn.out_proj.weight.dtype(), DType::f32);
  EXPECT_EQ(model.layer.linear1.weight.dtype(), DType::i8);
}

TEST(Quantize, RefusalsNameTheCauseAndChangeNothing) {
  Tied model;
  EXPECT_REFUSED(nn::quantize(model, {.bits = 5}), "bits must be 8 or 4, got 5");
  EXPECT_REFUSED(nn::quantize(model, {.exclude = {"hed"}}), "no submodule \"hed\"");
  for (const double bad : {double{NAN}, 1e9}) {
    model.layer.linear2.weight.detach()[3][5] = bad;
    EXPECT_REFUSED(nn::quantize(model), "layer.linear2.weight has a value that is not finite, or is too large");
  }
  model.layer.linear2.weight.detach()[3][5] = 0;
  {
    const optim::SGD optimizer(model.parameters(), {.lr = 1});
    EXPECT_REFUSED(nn::quantize(model), "an optimizer has already taken");
  }
  EXPECT_EQ(model.state_dict().size(), Tied().state_dict().size());
  nn::quantize(model);
  EXPECT_REFUSED(nn::quantize(model, {.bits = 4}), "already quantized");
  EXPECT_REFUSED(nn::TransformerEncoder(model.layer, 2), "the layer is quantized");
  StateDict floats = model.state_dict();
  floats["layer.linear1.weight"] = floats["layer.linear1.weight"].to(DType::f32);
  EXPECT_REFUSED(model.load_state_dict(floats), "is quantized in the model, but not in the state");
  EXPECT_REFUSED(model.head(ones({2, 47})), "takes 48 features");
  EXPECT_REFUSED(nn::linear(ones({2, 20}), model.head.weight), "does not match an input of shape [2, 20]");
  EXPECT_REFUSED(nn::dequantize(model.head.weight, 65), "cannot have 65 columns");
}

}  // namespace
}  // namespace ebb::test
