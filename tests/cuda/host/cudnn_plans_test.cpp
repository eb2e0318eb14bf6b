// The real cuDNN plans Ebb's graphs for an H100, which it knows only from a description. No numbers are computed.

#include <ebb/ebb.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/cuda/dnn/graphs.hpp>
#include <ebb/tensor/cuda/dnn/plan.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"
#include "support/layouts.hpp"

namespace ebb::detail::cuda::dnn {
namespace {

Target h100() {
  static const std::string properties = test::read_file(test::fixture_path("h100").replace_extension("json"));
  return {.properties = properties};
}

Array geometry(DType dtype, const Shape& shape, const Dims& order) {
  return {{}, dtype, shape, dense_strides(shape, order)};
}

struct ConvShapes {
  Shape input, weight;
  nn::Conv2dFuncOptions options{};
};

/// Whether an engine that Ebb would accept gets as far as a plan.
bool has_plan(const ConvShapes& shapes, ConvPass pass, DType dtype, ConvTail tail, bool is_deterministic) {
  const auto& [input, weight, options] = shapes;
  const TensorOptions nowhere{.device = Device::meta};
  const Shape output = nn::conv2d(empty(input, nowhere), empty(weight, nowhere), {}, options).shape();
  const Conv conv{pass, window_of({weight[2], weight[3]}, options), options.groups};
  const Dims order = dtype == DType::f64 ? row_major_order(4) : image_order();
  const OperationGraph graph = convolution_graph(
      conv, {geometry(dtype, input, order), geometry(dtype, weight, order), geometry(dtype, output, order)}, tail);
  return std::ranges::any_of(
      find_engines(graph, h100(), {dtype != DType::f32, is_deterministic}),
      [&](const Engine& engine) { return !engine.is_compiled && Plan::make(graph, engine, h100()); });
}

/// Those of LeNet and of the benchmark's ResNet.
std::vector<ConvShapes> workload_convolutions() {
  return {{{32, 1, 28, 28}, {20, 1, 5, 5}},
          {{32, 20, 12, 12}, {50, 20, 5, 5}},
          {{32, 3, 32, 32}, {32, 3, 3, 3}, {.padding = 1}},
          {{32, 32, 32, 32}, {64, 32, 3, 3}, {.stride = 2, .padding = 1}},
          {{32, 32, 32, 32}, {64, 32, 1, 1}, {.stride = 2}},
          {{32, 128, 8, 8}, {128, 128, 3, 3}, {.padding = 1}}};
}

constexpr std::array kPasses{ConvPass::forward, ConvPass::input_grad, ConvPass::weight_grad};

TEST(CudnnPlans, EveryPassOfTheWorkloadsConvolutions) {
  for (const ConvShapes& shapes : workload_convolutions()) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      for (const ConvPass pass : kPasses) {
        EXPECT_TRUE(has_plan(shapes, pass, dtype, ConvTail::none, false))
            << dtype << shapes.weight << " in pass " << static_cast<int>(pass);
      }
    }
  }
}

TEST(CudnnPlans, ConvolutionsWithTheirBiasAndRelu) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const ConvTail tail : {ConvTail::bias, ConvTail::bias_relu}) {
      EXPECT_TRUE(has_plan(workload_convolutions().back(), ConvPass::forward, dtype, tail, false))
          << dtype << " with tail " << static_cast<int>(tail);
    }
  }
}

TEST(CudnnPlans, ConvolutionsOfAnyGeometryAlsoWhenDeterministic) {
  test::Dice dice(1);
  for (int trial = 0; trial < 48; ++trial) {
    const nn::Conv2dFuncOptions options{any_size(dice, 1, 3), any_size(dice, 0, 2), any_size(dice, 1, 2),
                                        dice.between(1, 3)};
    const Shape weight{options.groups * dice.between(1, 4), dice.between(1, 4), dice.between(1, 3), dice.between(1, 3)};
    const Shape input{dice.between(1, 3), options.groups * weight[1], dice.between(7, 12), dice.between(7, 12)};
    const DType dtype = std::array{DType::f16, DType::bf16, DType::f32, DType::f64}.at(trial % 4);
    EXPECT_TRUE(has_plan({input, weight, options}, kPasses.at(trial % 3), dtype, ConvTail::none, trial >= 24))
        << "trial " << trial << ": " << dtype << input << weight;
  }
}

struct AttentionShapes {
  Shape queries, keys;
  bool is_causal = false;
  double dropout = 0;
  Shape mask{};
};

/// Its engines compile their kernels for a real GPU, so planning ends with the list of those that take the graph.
bool has_engine(const AttentionShapes& shapes, DType dtype, bool is_backward, bool is_deterministic) {
  const Array queries = geometry(dtype, shapes.queries, {0, 2, 1, 3});
  const Array keys = geometry(dtype, shapes.keys, {0, 2, 1, 3});
  const Array mask = geometry(dtype, shapes.mask, row_major_order(shapes.mask.size()));
  const FlashAttention flash{{0.125, shapes.is_causal}, shapes.dropout, true};
  const auto arrays =
      FlashArrays::usual(flash, {&queries, &keys, &keys, shapes.mask.empty() ? nullptr : &mask}, is_backward);
  return !find_engines(attention_graph(flash, arrays, is_deterministic), h100(), {true, is_deterministic}).empty();
}

TEST(CudnnPlans, AttentionWithMasksDropoutAndGroups) {
  const Shape gpt2{8, 12, 1024, 64};
  for (const AttentionShapes& shapes : {
           AttentionShapes{gpt2, gpt2, true},
           AttentionShapes{gpt2, gpt2, true, 0.1},
           AttentionShapes{{2, 8, 256, 128}, {2, 2, 256, 128}, true},
           AttentionShapes{{2, 4, 9, 64}, {2, 2, 21, 64}},
           AttentionShapes{{2, 2, 12, 32}, {2, 2, 30, 32}, false, 0, {1, 2, 12, 30}},
           AttentionShapes{{2, 4, 20, 16}, {2, 2, 20, 16}, true, 0.25, {2, 4, 20, 20}},
           AttentionShapes{{2, 1, 7, 24}, {2, 1, 13, 24}, false, 0, {2, 1, 1, 13}},
       }) {
    for (const DType dtype : {DType::bf16, DType::f16}) {
      SCOPED_TRACE(testing::Message() << dtype << shapes.queries << shapes.keys << " with dropout " << shapes.dropout);
      EXPECT_TRUE(has_engine(shapes, dtype, false, false));
      EXPECT_TRUE(has_engine(shapes, dtype, true, false));
      EXPECT_TRUE(has_engine(shapes, dtype, true, true));
    }
  }
}

TEST(CudnnPlans, WhatCudnnCannotDoHasNoEngine) {
  EXPECT_FALSE(has_engine({{2, 2, 16, 12}, {2, 2, 16, 12}}, DType::bf16, false, false));
  EXPECT_FALSE(has_engine({{2, 2, 128, 64}, {2, 2, 128, 64}}, DType::f32, true, false));
}

}  // namespace
}  // namespace ebb::detail::cuda::dnn
