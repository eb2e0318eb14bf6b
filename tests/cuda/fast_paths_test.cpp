// The paths that eager code takes too. attention_test.cpp has attention's.

#include "cuda/fast_paths.hpp"
#include "cuda/convolutions.hpp"

namespace ebb::test {
namespace {

/// Over whole sequences from given states, with the gradients of the weights.
template <class Layer>
void expect_recurrence(int64_t steps, int64_t batch, int64_t hidden, DType dtype) {
  Layer layer(3, hidden, {.bidirectional = true});
  layer.to(dtype);
  const Function recur = [&](const Tensors& x) -> Tensors {
    layer.to(x[0].device());
    const Tensor output = layer(x[0]).output;
    Tensors results = grad(sum(output * output), layer.parameters(), {.retain_graph = true});
    results.insert(results.begin(), output);
    return results;
  };
  expect_path(FastPath::recurrence, recur, normal_variables({{steps, batch, 3}}, dtype), {10 * rounding_of(dtype)});
}

TEST(FastPaths, ARecurrentLayerIsOneKernel) {
  manual_seed(1);
  expect_recurrence<nn::GRU>(5, 1, 7, DType::f32);
  expect_recurrence<nn::LSTM>(4, 11, 18, DType::f64);
  expect_recurrence<nn::RNN>(6, 3, 33, DType::f32);
}

TEST(FastPaths, BlocksShareAWideRecurrentLayer) {
  manual_seed(2);
  expect_recurrence<nn::GRU>(3, 5, 101, DType::f32);
  expect_recurrence<nn::LSTM>(3, 2, 61, DType::f64);
}

TEST(FastPaths, NormsTakeEveryDtypeAndWidth) {
  manual_seed(3);
  for (const DType dtype : kFloatingDtypes) {
    for (const Shape& shape : {Shape{5, 64}, Shape{300, 11}, Shape{3, 2056}}) {
      const Tensors inputs = normal_variables({shape, {shape[1]}, {shape[1]}}, dtype);
      const PathOptions options{4 * rounding_of(dtype)};
      expect_path(
          FastPath::norms, [](const Tensors& x) -> Tensors { return {nn::layer_norm(x[0], x[0].size(1), x[1], x[2])}; },
          inputs, options);
      const Function normalize_batch = [](const Tensors& x) -> Tensors {
        const Tensor mean = zeros_like(x[1].detach());
        const Tensor variance = ones_like(mean);
        return {nn::batch_norm(x[0], mean, variance, x[1], x[2], {true, 0.1, 0.1}), mean, variance};
      };
      expect_path(FastPath::norms, normalize_batch, inputs, options);
    }
  }
}

TEST(FastPaths, ANormKeepsItsDigitsFarFromZero) {
  manual_seed(4);
  const Tensor values = (1e4 + randn({2000, 40}, {DType::f64})).to(DType::f32);
  const Function normalize = [](const Tensors& x) -> Tensors {
    return {nn::layer_norm(x[0], 40), nn::batch_norm(x[0], {}, {}, {}, {}, {true})};
  };
  const Tensors actual = normalize({values.to(kGpu)});
  const Tensors expected = normalize({values.to(DType::f64)});
  for (size_t i = 0; i < 2; ++i) EXPECT_MATCHES(actual[i], expected[i].to(DType::f32), 1e-3);
}

TEST(FastPaths, CrossEntropyTakesItsMeanAlong) {
  manual_seed(5);
  for (const DType dtype : kFloatingDtypes) {
    for (const Shape& shape : {Shape{7, 10}, Shape{700, 3}, Shape{3, 5001}}) {
      const Tensor labels = where(remainder(arange(shape[0]), 3) == 1, -100, randint(0, shape[1], {shape[0]}));
      expect_path(FastPath::cross_entropy, [](const Tensors& x) -> Tensors { return {nn::cross_entropy(x[0], x[1])}; },
                  {variable((4 * randn(shape)).to(dtype)), labels}, {rounding_of(dtype)});
    }
  }
}

TEST(FastPaths, SumsSoftmaxAndOptimizersLoadVectors) {
  manual_seed(6);
  const Function f = [](const Tensors& x) -> Tensors {
    const Tensor weight = variable(x[0].detach().clone());
    optim::Adam optimizer({weight}, {.lr = 0.1});
    weight.set_grad(x[0].detach() + 8);
    optimizer.step();
    return {softmax(x[0], 1), log_softmax(x[0], 1), sum(x[0], 0), mean(x[0], 1), sum(abs(x[0])), weight};
  };
  for (const DType dtype : kFloatingDtypes) {
    for (const Shape& shape : {Shape{9, 64}, Shape{600, 13}, Shape{2, 4099}}) {
      const Tensor padded = randn({shape[0] * shape[1] + 3}).to(dtype);
      for (const int64_t start : {0, 3}) {
        expect_path(FastPath::wide_loads, f,
                    {variable(padded.slice(0, start, start + shape[0] * shape[1]).reshape(shape))},
                    {2 * rounding_of(dtype)});
      }
    }
  }
}

TEST(FastPaths, ProductsOfHalvesArePaddedForTheTensorCores) {
  manual_seed(7);
  const Function multiply = [](const Tensors& x) -> Tensors { return {addmm(x[2], x[0], x[1].transpose(0, 1))}; };
  const auto draw = [](const Shape& shape) { return small_integers(shape, DType::f16); };
  expect_path(FastPath::padded_products, multiply, {draw({256, 259}), draw({257, 259}), draw({257})});
}

TEST(FastPaths, ConvolutionsGoToCudnnsQuickestEngine) {
  manual_seed(8);
  const Function convolve = [](const Tensors& x) -> Tensors { return {nn::conv2d(x[0], x[1], x[2], {.padding = 1})}; };
  int64_t width = 17;  // new for each path, which is counted when engines are chosen
  for (const FastPath path : {FastPath::convolutions, FastPath::engine_timing}) {
    for (const DType dtype : kFloatingDtypes) {
      expect_path(path, convolve,
                  {variable(channels_last(small_integers({2, 8, 3, ++width}, dtype))),
                   variable(small_integers({8, 8, 3, 3}, dtype)), variable(small_integers({8}, dtype))});
    }
  }
}

TEST(FastPaths, CubSortsAndScans) {
  manual_seed(9);
  for (const DType dtype : kGpuDtypes) {
    const Tensor drawn = randint(-3, 4, {5, 300});
    const Tensor values = (is_floating_point(dtype) ? drawn / (drawn != 3) * (drawn != 2) : drawn).to(dtype);
    expect_path(
        FastPath::cub,
        [](const Tensors& x) -> Tensors { return {argsort(x[0]), argsort(x[0], 0, {true}), topk(x[0], 7).indices}; },
        {values});
  }
  const Function scan = [](const Tensors& x) -> Tensors { return {cumsum(x[0], 1), cumprod(1 + x[0] / 64, 1)}; };
  expect_path(FastPath::cub, scan, normal_variables({{3, 2000}}, DType::f64), {1e-12});
  expect_path(FastPath::cub, scan, {randint(-9, 9, {2, 1500, 3})}, {1e-4});
}

TEST(FastPaths, TransposesGoThroughTiles) {
  manual_seed(10);
  const Function transpose = [](const Tensors& x) -> Tensors {
    return {x[0].transpose(1, 2).contiguous(), x[0].permute({2, 1, 0}).contiguous()};
  };
  for (const DType dtype : kGpuDtypes)
    expect_path(FastPath::transposes, transpose, {randint(0, 99, {3, 70, 33}).to(dtype)});
}

}  // namespace
}  // namespace ebb::test
