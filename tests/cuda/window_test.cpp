#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/ops/operations.hpp>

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

}  // namespace
}  // namespace ebb::test
