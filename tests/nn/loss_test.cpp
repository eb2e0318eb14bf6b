#include <cmath>
#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(CrossEntropy, HugeLogitsStayFinite) {
  const Tensor logits = variable(tensor({{1000.F, -1000.F}, {-INFINITY, 5.F}}));
  const Tensor losses = nn::cross_entropy(logits, tensor({1, 1}), {.reduction = nn::Reduction::none});
  EXPECT_MATCHES(losses, tensor({2000.F, 0.F}));
  sum(losses).backward();
  EXPECT_MATCHES(logits.grad(), tensor({{1.F, -1.F}, {0.F, 0.F}}));
}

TEST(CrossEntropy, IgnoringEverySampleGivesNaNAndNoGradient) {
  const Tensor logits = variable(zeros({2, 3}));
  const Tensor loss = nn::cross_entropy(logits, tensor({-100, -100}));
  loss.backward();
  EXPECT_TRUE(std::isnan(loss.item<float>()));
  EXPECT_MATCHES(logits.grad(), zeros({2, 3}));
}

TEST(CrossEntropy, AHalfPrecisionMeanDoesNotOverflow) {
  const Tensor loss = nn::cross_entropy(zeros({70'000, 4}, {DType::f16}), zeros({70'000}, {DType::u8}));
  EXPECT_MATCHES(loss, full({}, std::log(4), {DType::f16}));
}

TEST(CrossEntropy, NamesABadLabel) {
  const Tensor logits = zeros({2, 10});
  EXPECT_REFUSED(nn::cross_entropy(logits, tensor({0, 10})),
                 "cross_entropy: label 10 at position 1 is out of range for 10 classes");
  EXPECT_REFUSED(nn::cross_entropy(logits, tensor({-1, 0})), "label -1 at position 0");
  EXPECT_REFUSED(nn::cross_entropy(logits, tensor({0.F, 1.F})), "the labels must be integers, got f32");
  EXPECT_REFUSED(nn::cross_entropy(logits, tensor({{0}, {1}})), "need labels of shape [2], got [2, 1]");
}

TEST(MseLoss, DoesNotBroadcast) {
  EXPECT_REFUSED(nn::mse_loss(zeros({4, 1}), zeros({4})),
                 "mse_loss: the input has shape [4, 1] but the target has [4]");
}

}  // namespace
}  // namespace ebb::test
