#include <ebb/tensor/linalg.hpp>

#include "gpu/convolutions.hpp"
#include "opencl/spy.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

Tensor drawn(const Shape& shape) { return variable(randn(shape)); }

void expect_close(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs) {
  expect_as_on_cpu(f, inputs, 2e-5);
}

// This suite is small enough for Oclgrind. It takes each kernel through each of its ways, in f32.

TEST(EachKernel, Elementwise) {
  expect_close([](const Tensors& x) { return erf(x[0] * x[1]).to(DType::f16).to(DType::f32) > 0; },
               {randn({3, 5}), randn({5})});
  expect_close([](const Tensors& x) { return x[0].transpose(0, 1).contiguous() + x[1]; },
               {randn({70, 121}), randn({70})});
  const auto step = capture([](const Tensor& x) { return exp(x.slice(1, 3) * 2) - x.slice(1, 0, 1); });
  const Tensor x = rand({3, 20});
  for (int i = 0; i < 3; ++i) EXPECT_MATCHES(step(x.to(gpu())), step(x), 1e-6);
}

TEST(EachKernel, RandomAndUpdate) {
  expect_close(
      [](const Tensors& x) {
        manual_seed(1);
        const Tensor weight = variable(rand_like(x[0]) + randint(0, 5, {7}, {.device = x[0].device()}));
        weight.set_grad(randn_like(x[0]));
        optim::Adam({weight}, {.lr = 0.1, .amsgrad = true}).step();
        return weight.detach();
      },
      {empty({7})});
}

TEST(EachKernel, ReductionsAndScans) {
  const auto whole_numbers = [](const Shape& shape) { return randint(-9, 9, shape).to(DType::f32); };
  for (const Shape& shape : {Shape{5, 37}, Shape{260, 17}}) {  // the columns of the second come in parts
    expect_close([](const Tensors& x) { return sum(x[0], 0) + argmax(x[0], 0) + cumsum(x[0], 0); },
                 {whole_numbers(shape)});
  }
  for (const Shape& shape : {Shape{5, 37}, Shape{1, 8200}})
    expect_close([](const Tensors& x) { return sum(x[0], 1) + amin(x[0], 1); }, {whole_numbers(shape)});
  expect_close([](const Tensors& x) { return cumprod(x[0], 1); }, {variable(rand({3, 20}) + 0.5)});
}

TEST(EachKernel, SoftmaxAndNorms) {
  expect_close([](const Tensors& x) { return nn::cross_entropy(softmax(x[0], 1), x[1]); },
               {drawn({3, 70}), tensor({0, -100, 69})});
  expect_close([](const Tensors& x) { return nn::layer_norm(x[0], 70, x[1], x[2]); },
               {drawn({3, 70}), drawn({70}), drawn({70})});
  expect_close([](const Tensors& x) { return nn::batch_norm(x[0], {}, {}, x[1], x[2], {true}); },
               {drawn({260, 17}), drawn({17}), drawn({17})});
}

TEST(EachKernel, IndexingAndSorting) {
  for (const int64_t picks : {5, 100}) {
    expect_close([](const Tensors& x) { return index_select(x[0], 0, x[1]); }, {drawn({4, 3}), randint(0, 4, {picks})});
    expect_close([](const Tensors& x) { return cat({argsort(x[0]), topk(x[0], 2).indices}, 1); },
                 {randint(0, 9, {2, picks})});
  }
  expect_close([](const Tensors& x) { return bincount(x[0]); }, {randint(0, 3, {100})});
  EXPECT_REFUSED(index_select(ones({2}, {.device = gpu()}), 0, tensor({2, 3, 4}).to(gpu())).to(Device::cpu),
                 "out of range");
  expect_close([](const Tensors& x) { return nn::avg_pool2d(nn::max_pool2d(x[0], 3, {2, 1}), 2); },
               {drawn({2, 3, 8, 7})});
}

TEST(EachKernel, Products) {
  for (const int64_t groups : {1, 4}) {
    const auto convolve = [&](const Tensors& x) { return nn::conv2d(x[0], x[1], x[2], {{2, 1}, 1, 1, groups}); };
    expect_close(convolve, {drawn({2, 4, 7, 6}), drawn({8, 4 / groups, 3, 2}), drawn({8})});
  }
  // The depth is cut into parts, for tiles and for lines.
  for (const Shape& shape : {Shape{5, 600}, Shape{1, 9000}})
    expect_close([](const Tensors& x) { return matmul(x[0], x[0].transpose(0, 1)); }, {randint(-3, 3, shape)});
  for (const int bits : {8, 4})
    expect_close([&](const Tensors& x) { return nn::dequantize(x[0], 40, DType::f32); },
                 {nn::quantize(randn({3, 40}), {.bits = bits})});
}

TEST(EachKernel, Lu) {
  expect_close([](const Tensors& x) { return linalg::lu_factor(x[0]).LU; }, {roll(eye(5), 1, 0) * 4 + rand({2, 5, 5})});
  expect_close([](const Tensors& x) { return linalg::solve(x[0], x[1]); },
               {roll(eye(5), 1, 0) * 4 + rand({2, 5, 5}), drawn({5, 3})});
}

/// So that a new kernel cannot escape Oclgrind. It must come last.
TEST(EachKernel, HasRun) {
  if (!std::filesystem::exists(EBB_OPENCL_KERNELS)) GTEST_SKIP() << "the source is on another machine";
  for (const auto& file : std::filesystem::directory_iterator(EBB_OPENCL_KERNELS)) {
    const bool is_kernel = read_file(file).find("\nKERNEL {") != std::string::npos;
    EXPECT_EQ(spy().kernels.contains(file.path().stem()), is_kernel) << file;
  }
}

TEST(OpenclKernels, ConvolutionsOfAnyGeometryAreExact) { expect_any_convolutions_as_on_cpu(24, 1); }

TEST(OpenclKernels, ConvolutionsOfSeveralTilesAndPartsAreExact) {
  manual_seed(1);
  Dice dice(1);
  for (int trial = 0; trial < 20; ++trial) {
    const nn::Conv2dFuncOptions options{any_size(dice, 1, 4), any_size(dice, 0, 3), any_size(dice, 1, 3),
                                        dice.between(1, 2)};
    const Shape filter{options.groups * dice.between(1, 40), dice.between(1, 40), dice.between(1, 4),
                       dice.between(1, 4)};
    const Shape shape{dice.between(1, 5), options.groups * filter[1], dice.between(10, 30), dice.between(10, 30)};
    SCOPED_TRACE(testing::Message() << "trial " << trial << ": " << shape << filter);
    expect_as_on_cpu([&](const Tensors& x) { return nn::conv2d(x[0], x[1], {}, options); },
                     {variable(small_integers(shape, DType::f32)), variable(small_integers(filter, DType::f32))});
  }
}

/// From about this size on, CLBlast multiplies padded copies in a buffer that Ebb lends it.
TEST(OpenclKernels, ALargeProductReadsNothingThatItsBuffersHeldBefore) {
  const Tensor a = small_integers({2, 901, 903}, DType::f32);
  for (const int64_t size : {2 * 901 * 901, 3 << 20}) static_cast<void>(full({size}, kNan, {DType::f32, gpu()}));
  expect_as_on_cpu([](const Tensors& x) { return matmul(x[0], x[0].transpose(1, 2)); }, {a});
}

/// A long tensor has a kernel written for its case, and a short one a kernel that serves all.
TEST(OpenclKernels, LongTensorsGiveWhatShortOnesDo) {
  const Tensor values = tensor({0.0, -0.0, 0.5, -2.5, 255.9, -129.0, 65'520.0, 3e9, 1e19, 1e-7, kInfinity, kNan});
  for (size_t i = 0; i < kGpuDtypes.size(); ++i) {
    const DType from = kGpuDtypes.at(i);
    const DType to = kGpuDtypes.at((i + 4) % kGpuDtypes.size());
    SCOPED_TRACE(testing::Message() << from << " to " << to);
    const Tensor rows = values.to(from).expand({1000, 12}).contiguous();
    expect_as_on_cpu([&](const Tensors& x) { return where(x[0] == x[0][0][0], 1, x[0]).to(to); }, {rows});
  }
  const Tensor matrices = randn({3, 50, 2, 70}).to(DType::bf16);
  expect_as_on_cpu([](const Tensors& x) { return x[0].permute({2, 3, 0, 1}).contiguous(); }, {matrices});
}

}  // namespace
}  // namespace ebb::test
