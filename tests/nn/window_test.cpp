#include <cmath>
#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

/// What each output pixel sees through one tap of the window, from views of the padded image.
Tensor tap(const Tensor& padded, Size2d offset, Size2d stride, const Shape& output) {
  return padded.slice(2, offset.height, {}, stride.height)
      .slice(2, 0, output[2])
      .slice(3, offset.width, {}, stride.width)
      .slice(3, 0, output[3]);
}

Tensor pad(Tensor images, Size2d padding, double value) {
  for (const auto& [dim, size] : {std::pair(2, padding.height), std::pair(3, padding.width)}) {
    Shape shape = images.shape();
    shape[dim] = size;
    const Tensor border = full(shape, value, {images.dtype()});
    images = cat({border, images, border}, dim);
  }
  return images;
}

Tensor conv_by_definition(const Tensors& x, const nn::Conv2dFuncOptions& options, const Shape& output) {
  const Tensor padded = pad(x[0], options.padding, 0);
  const Tensor& weight = x[1];
  Tensor result = x[2].reshape({-1, 1, 1}).expand(output);
  for (int64_t y = 0; y < weight.size(2); ++y) {
    for (int64_t column = 0; column < weight.size(3); ++column) {
      const Tensor seen =
          tap(padded, {y * options.dilation.height, column * options.dilation.width}, options.stride, output);
      const Tensor factors = weight.select(3, column).select(2, y).reshape({options.groups, -1, weight.size(1)});
      result = result + matmul(factors, seen.reshape({output[0], options.groups, weight.size(1), -1})).reshape(output);
    }
  }
  return result;
}

void expect_equal_with_gradients(const Tensor& actual, const Tensor& expected, const Tensors& inputs) {
  EXPECT_MATCHES(actual, expected);
  const GradOptions options{.grad_outputs = {randint(-3, 4, actual.shape(), {actual.dtype()})}};
  const Tensors got = grad(actual, inputs, options);
  const Tensors wanted = grad(expected, inputs, options);
  for (size_t i = 0; i < inputs.size(); ++i) EXPECT_MATCHES(got[i], wanted[i]) << "the gradient of input " << i;
}

void expect_definition(Dice& dice, const Shape& images, const Shape& filter, const nn::Conv2dFuncOptions& options,
                       double density = 1) {
  SCOPED_TRACE(to_string(images) + to_string(filter));
  const DType dtype = dice.coin() ? DType::f32 : DType::f64;
  Tensors x;
  for (const Shape& shape : {images, filter, Shape{filter[0]}})
    x.push_back(variable(dice.any_layout(randint(-3, 4, shape, {dtype}))));
  const Tensor expected = conv_by_definition(x, options, nn::conv2d(x[0], x[1], x[2], options).shape());
  const Tensor upstream = randint(-3, 4, expected.shape(), {dtype}) * (rand_like(expected) < density);
  const Tensors wanted = grad(expected, x, {.grad_outputs = {upstream}});
  for (const DType own : {dtype, dice.coin() ? DType::bf16 : DType::f16}) {  // halves must be rounded once
    for (Tensor& operand : x) operand = variable(operand.detach().to(own));
    const Tensor result = nn::conv2d(x[0], x[1], x[2], options);
    EXPECT_MATCHES(result, expected.to(own));
    const Tensors got = grad(result, x, {.grad_outputs = {upstream}});
    for (size_t i = 0; i < x.size(); ++i) EXPECT_MATCHES(got[i], wanted[i].to(own)) << "the gradient of input " << i;
  }
}

TEST(Conv2d, EachSpecialMethodFollowsTheDefinitionExactly) {
  const Threads threads(3);
  for_each_instruction_set([] {
    manual_seed(2);
    Dice dice(2);
    for (int trial = 0; trial < 8; ++trial) {
      const int64_t channels = dice.between(16, 37);
      const Shape images{trial == 0 ? 30 : dice.between(3, 4), channels, dice.between(9, trial == 1 ? 40 : 14),
                         dice.between(9, 14)};
      expect_definition(dice, images, {dice.between(16, trial == 2 ? 80 : 30), channels, 3, 3},
                        {.padding = any_size(dice, 0, 2)});
      if (trial < 2) {
        expect_definition(dice, {2, 48, 21, 22}, {dice.between(48, 66), 48, 3, 3},
                          {.padding = any_size(dice, 0, 4), .dilation = any_size(dice, 1, 3)});
        expect_definition(dice, {2, 48, dice.between(1, 2), dice.between(150, 200)}, {dice.between(48, 66), 48, 1, 3},
                          {.padding = any_size(dice, 0, 4), .dilation = any_size(dice, 1, 3)});
        expect_definition(dice, {images[0], 2 * channels, images[2], 12}, {2 * dice.between(16, 20), channels, 3, 3},
                          {.padding = 1, .groups = 2});
      }
      const Shape few{images[0], dice.between(2, 21), images[2], images[3]};
      const nn::Conv2dFuncOptions depthwise{any_size(dice, 1, 3), any_size(dice, 0, 2), any_size(dice, 1, 2), few[1]};
      expect_definition(dice, few, {few[1], 1, dice.between(1, 5), dice.between(1, 5)}, depthwise);
      const int64_t inputs = dice.between(1, 4);
      expect_definition(dice, {2, few[1] * inputs, images[2], images[3]},
                        {few[1] * dice.between(1, 4), inputs, dice.between(1, 3), 3}, depthwise);
      const nn::Conv2dFuncOptions any{{1, dice.between(1, 2)}, any_size(dice, 0, 2), {dice.between(1, 2), 1}};
      expect_definition(dice, {9, channels, images[2], images[3]},
                        {dice.between(16, 40), channels, dice.between(2, 4), dice.between(2, 5)}, any, 0.15);
    }
  });
}

TEST(Conv2d, DepthwiseRowsOfAnyWidthFollowTheDefinitionExactly) {
  const Threads threads(3);
  for_each_instruction_set([] {
    manual_seed(4);
    Dice dice(4);
    for (const int64_t channels : {16, 19, 32}) {
      for (const int64_t taps : {3, 7}) {
        const int64_t step = dice.between(1, 2);
        expect_definition(dice, {2, channels, 5, dice.between(17, 40)}, {channels, 1, 3, taps},
                          {{1, step}, {1, taps / 2}, {1, dice.coin() ? step : 1}, channels});
      }
    }
  });
}

TEST(Conv2d, AnOutlierCostsOnlyThePixelsThatSeeIt) {
  manual_seed(5);
  const Tensor x = randn({4, 32, 24, 24});
  x[1][3][9][10] = 1e9;
  x[2].slice(1, 0, 13).fill_(0);
  const Tensor weight = randn({32, 32, 3, 3}) / 17;
  const Tensor exact = nn::conv2d(x.to(DType::f64), weight.to(DType::f64), {}, {.padding = 1}).to(DType::f32);
  for_each_instruction_set([&] {
    const Tensor result = nn::conv2d(x, weight, {}, {.padding = 1});
    EXPECT_MATCHES(result, exact, 3e-5);
    EXPECT_MATCHES(result == 0, exact == 0);
  });
}

TEST(Conv1d, NoBitDependsOnALaterStep) {
  manual_seed(6);
  const Tensor x = randn({2, 64, 300});
  const Tensor weight = randn({64, 64, 3});
  const Tensor before = nn::conv1d(x, weight, {}, {.dilation = 2});
  for (int64_t step = 107; step >= 100; --step) {
    x.slice(2, step) *= 3;
    EXPECT_MATCHES(nn::conv1d(x, weight, {}, {.dilation = 2}).slice(2, 0, step - 4), before.slice(2, 0, step - 4));
  }
}

TEST(Conv2d, BatchesBeyondTheCacheFollowTheDefinitionExactly) {
  const Threads threads(3);
  manual_seed(3);
  Dice dice(3);
  expect_definition(dice, {9, 41, 21, 22}, {200, 41, 3, 2}, {.stride = 2, .padding = 1});
  expect_definition(dice, {8, 66, 15, 17}, {34, 33, 2, 3}, {.padding = {1, 2}, .dilation = {2, 1}, .groups = 2});
}

TEST(Conv2d, AnyGeometryFollowsTheDefinitionExactly) {
  const Threads threads(3);
  for_each_instruction_set([] {
    manual_seed(1);
    Dice dice(1);
    for (int trial = 0; trial < 60; ++trial) {
      const bool is_large = trial % 10 == 0;
      const nn::Conv2dFuncOptions options{any_size(dice, 1, is_large ? 1 : 3), any_size(dice, 0, 2),
                                          any_size(dice, 1, 2), dice.coin() ? 1 : dice.between(2, 3)};
      const Shape filter{options.groups * dice.between(1, 36), dice.between(1, is_large ? 40 : 12), dice.between(1, 4),
                         dice.between(1, 4)};
      const Shape images{is_large ? 19 : dice.between(1, 3), options.groups * filter[1], dice.between(7, 12),
                         dice.between(7, 12)};
      const DType dtype = dice.coin() ? DType::f32 : DType::f64;
      Tensors inputs;
      for (const Shape& shape : {images, filter, Shape{filter[0]}}) {
        inputs.push_back(variable(dice.any_layout(randint(-3, 4, shape, {dtype}))));
      }

      SCOPED_TRACE(testing::Message() << "trial " << trial << ": " << images << " by " << filter);
      const Tensor result = nn::conv2d(inputs[0], inputs[1], inputs[2], options);
      expect_equal_with_gradients(result, conv_by_definition(inputs, options, result.shape()), inputs);
    }
  });
}

TEST(Conv2d, AStrideMayLeaveARemainder) {
  const Tensor x = variable(arange(1, 16, {DType::f32}).reshape({1, 3, 5}));
  const Tensor w = variable(tensor({1.F, 2.F, 3.F, 4.F}).reshape({1, 1, 2, 2}));
  const Tensor y = nn::conv2d(x, w, {}, {.stride = 2});
  sum(y).backward();
  EXPECT_MATCHES(y.flatten(), tensor({51.F, 71.F}));
  EXPECT_MATCHES(x.grad()[0], tensor({{1, 2, 1, 2, 0}, {3, 4, 3, 4, 0}, {0, 0, 0, 0, 0}}, {DType::f32}));
  EXPECT_MATCHES(w.grad().flatten(), tensor({4.F, 6.F, 14.F, 16.F}));
}

TEST(Conv2d, NamesAMismatch) {
  const Tensor weight = zeros({4, 3, 5, 5});
  const Tensor images = zeros({1, 3, 8, 8});
  EXPECT_REFUSED(nn::conv2d(zeros({1, 2, 8, 8}), weight), "takes 3 channels, but the input has shape [1, 2, 8, 8]");
  EXPECT_REFUSED(nn::conv2d(zeros({1, 3, 4, 8}), weight), "a kernel of [5, 5] with dilation [1, 1] does not fit");
  EXPECT_REFUSED(nn::conv2d(zeros({8, 8}), weight), "got shape [8, 8]");
  EXPECT_REFUSED(nn::conv2d(images.to(DType::u8), weight), "floating-point tensor, got u8");
  EXPECT_REFUSED(nn::conv2d(images, weight, zeros({3})), "a bias of shape [3]");
  EXPECT_REFUSED(nn::conv2d(images, weight, {}, {.stride = 0}), "the stride must be from 1");
  EXPECT_REFUSED(nn::conv2d(images, weight, {}, {.groups = 3}), "into 3 groups");
  EXPECT_REFUSED(nn::Conv2d(3, 4, 1, {.groups = 2}), "multiples of groups");
}

TEST(MaxPool2d, AnyGeometryFollowsTheDefinitionWithTies) {
  const Threads threads(3);
  for_each_instruction_set([] {
    manual_seed(2);
    Dice dice(2);
    for (int trial = 0; trial < 40; ++trial) {
      const Size2d size = any_size(dice, 2, 3);
      const nn::MaxPool2dOptions options{any_size(dice, 1, 3), any_size(dice, 0, 1), any_size(dice, 1, 2)};
      const Shape shape{trial == 0 ? 40 : 2, dice.between(1, 40), dice.between(5, 12), dice.between(5, 12)};
      const Tensor x = variable(dice.any_layout(randint(-5, 5, shape, {dice.coin() ? DType::f32 : DType::f64})));
      const Tensor result = nn::max_pool2d(x, size, options);

      const Tensor padded = pad(x, options.padding, -HUGE_VAL);
      Tensors taps;
      for (int64_t i = 0; i < size.height * size.width; ++i) {
        const Size2d offset{i / size.width * options.dilation.height, i % size.width * options.dilation.width};
        taps.push_back(tap(padded, offset, options.stride, result.shape()));
      }
      expect_equal_with_gradients(result, max(stack(taps), 0).values, {x});
    }
  });
}

TEST(MaxPool2d, TheFirstTieAndTheLastNaNTakeTheGradient) {
  for_each_instruction_set([] {
    for (const int64_t channels : {1, 17}) {
      const auto image = [&](const Tensor& plane) { return plane.expand({channels, -1, -1}); };
      const Tensor sevens = variable(image(full({2, 2}, 7.0)));
      EXPECT_MATCHES(grad(sum(nn::max_pool2d(sevens, 2)), {sevens})[0], image(tensor({{1.F, 0.F}, {0.F, 0.F}})));
      const Tensor x = variable(image(tensor({3.F, NAN, NAN, 3.F, -INFINITY, -INFINITY, NAN, NAN}).unsqueeze(0)));
      const Tensor y = nn::max_pool2d(x, {1, 2});
      EXPECT_MATCHES(y, image(tensor({NAN, NAN, -INFINITY, NAN}).unsqueeze(0)));
      EXPECT_MATCHES(grad(sum(y), {x})[0], image(tensor({0, 1, 1, 0, 1, 0, 0, 1}, {DType::f32}).unsqueeze(0)));
    }
  });
}

TEST(MaxPool2d, RefusesWindowsOfPaddingAlone) {
  EXPECT_REFUSED(nn::max_pool2d(zeros({1, 4, 4}), 2, {.padding = 2}), "more than half of the kernel size");
  EXPECT_REFUSED(nn::max_pool2d(zeros({1, 1, 1}), 2, {.padding = 1, .dilation = 2}), "sees only padding");
  EXPECT_REFUSED(nn::max_pool2d(zeros({1, 1, 1}), 2), "does not fit");
}

}  // namespace
}  // namespace ebb::test
