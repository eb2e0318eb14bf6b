#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <limits>

#include "cuda/compare.hpp"
#include "cuda/convolutions.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

TEST(Windows, ConvolutionsOfAnyGeometryAreExact) { expect_convolutions_as_on_cpu(60, 1); }

TEST(Windows, DeterministicConvolutionsOfAnyGeometryAreExact) {
  const Deterministic deterministic;
  expect_convolutions_as_on_cpu(24, 2);
}

TEST(Windows, ABatchPastCudnnsLimitGoesInPiecesAndAnImageWithoutCudnn) {
  using detail::ConvPass;
  manual_seed(2);
  for (const DType dtype : {DType::f32, DType::f64}) {
    const auto draw = [&](const Shape& shape) { return channels_last(small_integers(shape, dtype)).to(kGpu); };
    const Tensor input = draw({5, 3, 5, 5});
    const Tensor weight = draw({2, 3, 3, 3});
    const Tensor output = draw({5, 2, 3, 3});
    for (const auto& [pass, given, written] :
         {std::tuple(ConvPass::forward, detail::ConvOperands{.input = input, .weight = weight}, output),
          std::tuple(ConvPass::input_grad, detail::ConvOperands{.weight = weight, .upstream = output}, input),
          std::tuple(ConvPass::weight_grad, detail::ConvOperands{.input = input, .upstream = output}, weight)}) {
      const detail::cuda::FusedConv conv{{pass, {2, {{{.size = 3}, {.size = 3}}}}, 1}};
      const Tensor result = empty_like(written);
      const auto run = [&](int64_t max_elements) {
        const detail::cuda::ContextLock lock(kGpu.index());
        detail::Workspace workspace(detail::backend(kGpu));
        const std::array arrays{detail::located(input), detail::located(weight), detail::located(output),
                                detail::located(result)};
        detail::cuda::convolve_in_pieces(conv, {{arrays.data(), &arrays[1], &arrays[2]}, {&arrays[3]}}, max_elements,
                                         workspace);
      };
      // Two images at a time, then not even one.
      for (const int64_t max_elements : {160, 74}) {
        result.fill_(99);
        run(max_elements);
        EXPECT_MATCHES(result, detail::convolve(conv, given, result.shape()));
      }
    }
  }
}

TEST(Kernels, PoolingKeepsTheCpusRulesForTiesAndNan) {
  manual_seed(3);
  Dice dice(3);
  for (int trial = 0; trial < 40; ++trial) {
    const Size2d size = any_size(dice, 2, 3);
    const nn::MaxPool2dOptions options{any_size(dice, 1, 3), any_size(dice, 0, 1), any_size(dice, 1, 2), dice.coin()};
    const Tensor choice = randint(0, 12, {2, dice.between(1, 9), dice.between(5, 9), dice.between(5, 9)});
    const Tensor images = where(choice == 0, std::numeric_limits<float>::quiet_NaN(),
                                where(choice < 7, -std::numeric_limits<float>::infinity(), (choice > 9) * 1.0));
    expect_as_on_cpu([&](const Tensors& x) { return nn::max_pool2d(x[0], size, options); },
                     {variable(dice.any_layout(images.to(kFloatingDtypes.at(trial % 4))))});
  }
}

}  // namespace
}  // namespace ebb::test
