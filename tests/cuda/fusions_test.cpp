// The paths of captured steps.

#include "cuda/convolutions.hpp"
#include "cuda/fast_paths.hpp"

namespace ebb::test {
namespace {

constexpr std::array kFusedDtypes{DType::f16, DType::bf16, DType::f32};

Tensor gelu_tanh(const Tensor& x) { return nn::gelu(x, {nn::GELUOptions::Approximate::tanh}); }

TEST(Fusions, MapsAndCastsAreOneKernel) {
  manual_seed(1);
  const Function f = [](const Tensors& x) -> Tensors {
    const Tensor inner = tanh(x[0] * x[1] + x[2]).to(DType::f32);
    return {where(inner > 0, exp(inner), inner / 3).to(x[0].dtype()), inner, inner < 0.5};
  };
  for (const DType dtype : kFusedDtypes) {
    for (const Shape& shape : {Shape{16, 24}, Shape{7, 13}}) {
      expect_path(FastPath::chains, f, normal_variables({shape, {shape[1]}, {shape[0], 1}}, dtype),
                  {.tolerance = rounding_of(dtype), .captures = true});
    }
  }
}

TEST(Fusions, AChainRoundsAsItsMapsDo) {
  manual_seed(2);
  for (const DType dtype : kFusedDtypes) {
    const Tensor x = randn({1001}).to(dtype).to(kGpu);
    const auto f = [&] { return (sigmoid(x * 1.1 + x) * x - 0.3).to(DType::bf16) / 3; };
    const auto step = capture(f);
    for (int call = 0; call < 4; ++call) EXPECT_MATCHES(step(), f());
  }
}

TEST(Fusions, TheCastsOfAllWeightsAreOneKernel) {
  manual_seed(3);
  const Function f = [](const Tensors& x) -> Tensors {
    const Autocast autocast;
    return {nn::linear(tanh(nn::linear(x[0], x[1], x[2])), x[3], x[4])};
  };
  expect_path(FastPath::batched_copies, f, normal_variables({{5, 9}, {16, 9}, {16}, {3, 16}, {3}}, DType::f32),
              {.tolerance = rounding_of(DType::bf16), .captures = true});
}

TEST(Fusions, ABatchNormTakesItsResidualReluAndRunningStatistics) {
  manual_seed(4);
  const Function block = [](const Tensors& x) -> Tensors {
    const Tensor normalized = nn::batch_norm(x[0], x[4], x[5], x[2], x[3], {true, 0.1});
    return {relu(normalized + x[1]), x[4], x[5]};
  };
  for (const DType dtype : kFloatingDtypes) {
    for (const int64_t channels : {16, 5}) {
      const auto images = [&] { return variable(channels_last(randn({3, channels, 6, 7}).to(dtype))); };
      const Tensors scales = normal_variables({{channels}, {channels}}, dtype);
      expect_path(FastPath::norm_fusion, block,
                  {images(), images(), scales[0], scales[1], zeros({channels}, {dtype}), ones({channels}, {dtype})},
                  {.tolerance = 4 * rounding_of(dtype), .captures = true});
    }
  }
}

TEST(Fusions, ALayerNormTakesTheSumAndTheCastsAroundIt) {
  manual_seed(5);
  for (const bool casts : {false, true}) {
    const Function block = [&](const Tensors& x) -> Tensors {
      const Autocast autocast({.enabled = casts});
      const Tensor stream = x[0] + nn::linear(x[0], x[1]);
      return {stream + nn::linear(nn::layer_norm(stream, 24, x[2], x[3]), x[1])};
    };
    expect_path(FastPath::norm_fusion, block, normal_variables({{2, 5, 24}, {24, 24}, {24}, {24}}, DType::f32),
                {.tolerance = casts ? rounding_of(DType::bf16) : 1e-5, .captures = true});
  }
}

TEST(Fusions, NoneReadsWhatItHasYetToWrite) {
  manual_seed(8);
  const Function norm = [](const Tensors& x) -> Tensors { return {relu(nn::layer_norm(x[0], 16) + x[0] + x[1])}; };
  expect_path(FastPath::norm_fusion, norm, normal_variables({{5, 16}, {5, 16}}, DType::f32), {1e-5, true});
  const Function product = [](const Tensors& x) -> Tensors {
    const Tensor y = variable(matmul(x[0], x[0]));
    return grad(gelu_tanh(y), {y}, {.grad_outputs = {y.detach()}});
  };
  const Tensor factor = randn({16, 16}).to(DType::bf16).to(kGpu);
  const auto step = capture(product);
  for (int call = 0; call < 3; ++call) EXPECT_MATCHES(step(Tensors{factor})[0], product({factor})[0]);
}

TEST(Fusions, AReplayIsAGraph) {
  const Function f = [](const Tensors& x) -> Tensors { return {softmax(matmul(x[0], x[0]), 1)}; };
  expect_path(FastPath::graphs, f, normal_variables({{8, 8}}, DType::f32), {1e-5, true});
}

TEST(Fusions, AProductTakesItsBiasActivationAndTheBiasGradient) {
  manual_seed(6);
  for (const DType dtype : kFusedDtypes) {
    for (const auto activation : {+[](const Tensor& x) { return relu(x); }, gelu_tanh}) {
      const Function f = [&](const Tensors& x) -> Tensors {
        return {nn::linear(activation(nn::linear(x[0], x[1], x[2])), x[3], x[4])};
      };
      Tensors inputs;
      for (const Shape& shape : {Shape{24, 16}, Shape{32, 16}, Shape{32}, Shape{8, 32}, Shape{8}})
        inputs.push_back(variable(small_integers(shape, dtype) / 2));
      expect_path(FastPath::epilogues, f, inputs, {.tolerance = 2 * rounding_of(dtype), .captures = true});
    }
  }
}

TEST(Fusions, AConvolutionTakesItsBiasAndRelu) {
  manual_seed(7);
  const Function f = [](const Tensors& x) -> Tensors { return {relu(nn::conv2d(x[0], x[1], x[2]))}; };
  for (const DType dtype : kFusedDtypes) {
    expect_path(FastPath::convolution_fusion, f,
                {variable(channels_last(small_integers({2, 8, 5, 6}, dtype))),
                 variable(small_integers({16, 8, 3, 3}, dtype)), variable(small_integers({16}, dtype))},
                {.captures = true, .must_be_taken = false});  // the plain path may be the quicker
  }
}

TEST(Fusions, AFusedReluLetsNanAndInfinityThrough) {
  const Tensor rows = tensor({kNan, kInfinity, -kInfinity, 1.0}).to(DType::f32).reshape({4, 1}).expand({4, 8});
  const Tensors inputs{rows.contiguous(), ones({8, 8}), ones({8})};
  expect_path(FastPath::epilogues, [](const Tensors& x) -> Tensors { return {relu(nn::linear(x[0], x[1], x[2]))}; },
              inputs, {.captures = true, .must_be_taken = false});
  const Function convolve = [](const Tensors& x) -> Tensors {
    return {relu(nn::conv2d(x[0].reshape({1, 2, 2, 8}).permute({0, 3, 1, 2}), x[1].reshape({8, 8, 1, 1}), x[2]))};
  };
  expect_path(FastPath::convolution_fusion, convolve, inputs, {.captures = true, .must_be_taken = false});
}

}  // namespace
}  // namespace ebb::test
