// A fast path gives way where its library declines, or has a flaw.

#include "cuda/emulation/emulation.hpp"
#include "cuda/fast_paths.hpp"

namespace ebb::test {
namespace {

/// The path is asked, and never taken.
void expect_declined(FastPath path, const Function& f, const Tensors& inputs, PathOptions options) {
  options.must_be_taken = false;
  EXPECT_EQ(counts_of(path, [&] { expect_path(path, f, inputs, options); }).taken, 0);
}

TEST(Declines, AttentionWithoutAnEngineTakesTheTiles) {
  emulation::set_cudnn_gap(emulation::CudnnGap::everywhere);
  const Function attend = [](const Tensors& x) -> Tensors {
    return {nn::scaled_dot_product_attention(x[0], x[0], x[0])};
  };
  const auto run = [&] {
    expect_declined(FastPath::flash_attention, attend, normal_variables({{1, 3, 11, 8}}, DType::bf16), {0x1p-6});
  };
  EXPECT_GT(counts_of(FastPath::tiled_attention, run).taken, 0);
  emulation::set_cudnn_gap(emulation::CudnnGap::none);
}

TEST(Declines, WithoutEpiloguesTheTailsAreKernelsOfTheirOwn) {
  emulation::set_cublaslt_flaw(emulation::CublasLtFlaw::has_no_epilogues);
  const Function f = [](const Tensors& x) -> Tensors {
    const Tensor hidden = nn::gelu(nn::linear(x[0], x[1], x[2]), {nn::GELUOptions::Approximate::tanh});
    return {relu(nn::linear(hidden, x[1], x[2]))};
  };
  expect_declined(FastPath::epilogues, f, normal_variables({{19, 40}, {40, 40}, {40}}, DType::f16), {0x1p-8, true});
  emulation::set_cublaslt_flaw(emulation::CublasLtFlaw::none);
}

TEST(Declines, AnEpilogueThatDropsNanIsNotUsed) {
  emulation::set_cublaslt_flaw(emulation::CublasLtFlaw::relu_drops_nan);
  const Function f = [](const Tensors& x) -> Tensors { return {relu(nn::linear(x[0], x[1], x[2]))}; };
  expect_path(FastPath::epilogues, f, {full({23, 6}, kNan), ones({5, 6}), ones({5})}, {.captures = true});
  emulation::set_cublaslt_flaw(emulation::CublasLtFlaw::none);
}

TEST(Declines, ARecurrentLayerWhoseBlocksCannotRunTogetherTakesALoop) {
  emulation::refuse_cooperative_launches(true);
  nn::GRU layer(2, 101);
  const Function recur = [&](const Tensors& x) -> Tensors {
    layer.to(x[0].device());
    return {layer(x[0]).output};
  };
  expect_declined(FastPath::recurrence, recur, normal_variables({{3, 2, 2}}, DType::f32), {1e-5});
  emulation::refuse_cooperative_launches(false);
}

TEST(Declines, AFusedEngineThatIsTheQuickestRuns) {
  const auto ones_of = [](const Shape& shape) { return ones(shape, {.device = kGpu}); };
  const auto convolve = [&] { nn::conv2d(ones_of({1, 2, 3, 41}), ones_of({2, 2, 1, 1}), ones_of({2})); };
  EXPECT_EQ(counts_of(FastPath::convolution_fusion, convolve).taken, 1);
}

}  // namespace
}  // namespace ebb::test
