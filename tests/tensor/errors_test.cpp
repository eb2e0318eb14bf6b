#include <ebb/tensor/cpu_settings.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/softmax.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Errors, OfViews) {
  const Tensor x = zeros({2, 3});
  EXPECT_REFUSED(x.reshape({4, -1}), "reshape: cannot arrange the 6 elements of [2, 3] as [4, -1]");
  EXPECT_REFUSED(x.reshape({-1, -1}), "cannot infer the -1");
  EXPECT_REFUSED(x.reshape({-2, -3}), "negative size");
  EXPECT_REFUSED(x.flatten(1, 0), "start_dim 1 comes after end_dim 0");
  EXPECT_REFUSED(x.unsqueeze(3), "unsqueeze: dimension 3 is out of range for shape [2, 3]");
  EXPECT_REFUSED(x.transpose(0, -3), "transpose: dimension -3 is out of range");
  EXPECT_REFUSED(x.permute({0}), "does not list each dimension");
  EXPECT_REFUSED(x.permute({1, -1}), "dimension 1 appears twice");
  EXPECT_REFUSED(x.expand({4, 3}), "cannot expand [2, 3] to [4, 3]");
  EXPECT_REFUSED(x.slice(0, 0, 2, -1), "the step must be positive");
  EXPECT_REFUSED(x[2], "index 2 is out of range for dimension 0 of shape [2, 3]");
  EXPECT_REFUSED(x[0][0][0], "no dimension to index");
  EXPECT_REFUSED(x.size(2), "dimension 2 is out of range for [2, 3]");
}

TEST(Errors, OfArithmetic) {
  const Tensor x = zeros({2, 3});
  EXPECT_REFUSED(x + zeros({2}), "add: cannot broadcast [2, 3] with [2]: 3 != 2");
  EXPECT_REFUSED(-(x > 0), "neg: not defined for bool");
  EXPECT_REFUSED(where(x, x, x), "the condition must be bool, got f32");
  EXPECT_REFUSED(where(x > 0, 300, x.to(DType::u8)), "300 does not fit in u8");
  EXPECT_REFUSED(sum(x, 2), "sum: dimension 2 is out of range for shape [2, 3]");
  EXPECT_REFUSED(sum(x, {0, -2}), "appears twice");
  EXPECT_REFUSED(mean(arange(3)), "mean: expected a floating-point tensor, got i64");
  EXPECT_REFUSED(argmax(zeros({2, 0}), 1), "dimension 1 of shape [2, 0] has no elements");
  EXPECT_REFUSED(softmax(x, 2), "softmax: dimension 2");
}

TEST(Errors, OfProducts) {
  const Tensor x = zeros({2, 3});
  EXPECT_REFUSED(matmul(zeros({32, 800}), zeros({784, 500})),
                 "matmul: cannot multiply [32, 800] by [784, 500]: 800 != 784");
  EXPECT_REFUSED(matmul(zeros({2, 1, 1}), zeros({3, 1, 1})), "cannot multiply [2, 1, 1] by [3, 1, 1]: 2 != 3");
  EXPECT_REFUSED(matmul(x, zeros({3}, {DType::f64})), "one dtype, got f32 and f64");
  EXPECT_REFUSED(matmul(x, zeros({})), "both need a dimension");
  EXPECT_REFUSED(dot(x, x), "dot: expected factors of 1 and 1 dimensions");
  EXPECT_REFUSED(addmm(zeros({3}), x, zeros({3, 4})), "addmm: cannot add [3] to a product of shape [2, 4]");
  EXPECT_REFUSED(baddbmm(zeros({}), zeros({2, 1, 1}), zeros({1, 1, 1})), "2 != 1");
  EXPECT_REFUSED(addr(arange(1), arange(1), arange(1), {.alpha = 0.5}), "must be integers");
}

TEST(Errors, OfIndexingAndJoining) {
  const Tensor x = zeros({2, 3});
  EXPECT_REFUSED(gather(x, 1, tensor({{3}})), "gather: index 3 is out of range for dimension 1 of shape [2, 3]");
  EXPECT_REFUSED(gather(x, 1, tensor({0})), "same number of dimensions");
  EXPECT_REFUSED(gather(x, 1, zeros({3, 1}, {DType::i64})), "larger than the input [2, 3] in dimension 0");
  EXPECT_REFUSED(index_select(x, 0, tensor({-1})), "index_select: index -1 is out of range");
  EXPECT_REFUSED(index_select(x, 0, tensor({0.F})), "must be i32 or i64, got f32");
  EXPECT_REFUSED(cat({x, zeros({2, 4})}), "cat: cannot join [2, 3] and [2, 4] along dimension 0");
  EXPECT_REFUSED(cat({}), "no tensors");
  EXPECT_REFUSED(stack({x, x[0]}), "the shapes differ: [2, 3] and [3]");
}

TEST(Errors, CrossFromAWorkerThread) {
  const Threads threads(3);
  const Tensor index = zeros({100'000}, {DType::i64});
  index[-1] = 5;
  EXPECT_REFUSED(index_select(zeros({5}), 0, index), "index 5 is out of range");
}

TEST(Errors, OfSettings) {
  EXPECT_REFUSED(set_num_threads(0), "got 0");
  EXPECT_REFUSED(set_instruction_set("mmx"), "baseline");
}

TEST(Errors, NumbersAtTheEdgesOfTheirTypes) {
  EXPECT_EQ(full({}, UINT64_MAX, {DType::f64}).item<double>(), 0x1p64);
  EXPECT_REFUSED(full({}, UINT64_MAX, {DType::i32}), "does not fit");
  EXPECT_REFUSED(remainder(tensor({7}).to(DType::u8), tensor(256)), "division by zero");
  EXPECT_REFUSED(bernoulli(tensor({0.5, 1.5})), "from 0 to 1");
  EXPECT_MATCHES(repeat(arange(2).reshape({1, 1, 1, 1, 1, 1, 1, 2}), {2, 1, 1, 1, 1, 1, 1, 2}).flatten(),
                 remainder(arange(8), 2));
}

}  // namespace
}  // namespace ebb::test
