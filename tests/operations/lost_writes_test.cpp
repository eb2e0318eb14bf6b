// A write takes effect where its author can see it, or is refused. All on the tested device.

#include <ebb/ebb.hpp>

#include "operations/here.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

Tensor convolved() { return nn::conv2d(here(ones({2, 3, 4, 4})), here(ones({5, 3, 1, 1}))); }

TEST(LostWrites, ToTheCopyOfAChannelsLastResult) {
  const Tensor normalized = nn::batch_norm(here(ones({2, 3, 4, 4})), {}, {}, {}, {}, {.training = true});
  for (const Tensor& y : {convolved(), relu(convolved()), normalized}) {
    EXPECT_REFUSED(y.reshape({2, -1}) *= 0, "reshape()");
    EXPECT_REFUSED(y.flatten(1)[0] = 0, "reshape()");
    EXPECT_REFUSED(nn::init::constant_(y.flatten(), 0), "reshape()");
    const Tensor named = y.flatten(1);
    EXPECT_REFUSED(named[0] = 0, "write to the original itself");
  }
  const Tensor y = convolved();
  if (tested_device() == Device::cpu) {
    EXPECT_REFUSED(apply<float>(y.flatten(), [](float) { return 0.F; }), "reshape()");
  }
  y.flatten(2)[0] = 0;  // this one is a view
  EXPECT_MATCHES(sum(y, {1, 2, 3}), tensor({0.F, 240.F}));
}

TEST(LostWrites, ToATemporaryCopy) {
  const Tensor x = here(ones({2, 3}));
  const Tensor index = here(tensor({1}));
  EXPECT_REFUSED(masked_select(x, x > 0) = 0, "masked_select()");
  EXPECT_REFUSED(index_select(x, 0, index) = 9, "index_select()");
  EXPECT_REFUSED(index_select(x, 0, index)[0].slice(0, 1) += 9, "index_select()");
  EXPECT_REFUSED(gather(x[0], 0, index).fill_(0), "gather()");
  EXPECT_REFUSED(x.transpose(0, 1).flatten().copy_(x.flatten()), "reshape()");
  EXPECT_REFUSED(x.transpose(0, 1).contiguous() -= 1, "contiguous()");
  EXPECT_REFUSED(x[0].to(DType::f64) /= 2, "to()");
  EXPECT_REFUSED(x.clone()[0] = x[1], "nothing else can see");
  EXPECT_REFUSED(x + 1 = 0, "nothing else can see");
  EXPECT_REFUSED(capture([&] { index_select(x, 0, index) = 9; })(), "index_select()");
  EXPECT_MATCHES(x, ones({2, 3}));
}

TEST(LostWrites, DoNotIncludeThoseWhoseResultIsKept) {
  const Tensor x = here(ones({2, 3}));
  EXPECT_MATCHES((x * 2) += 1, full({2, 3}, 3.0));
  EXPECT_MATCHES(empty_like(x).copy_(x), ones({2, 3}));
  EXPECT_MATCHES((x > 0).to(DType::f32) *= 2, full({2, 3}, 2.0));
  for (const Tensor& copy : {x.transpose(0, 1).flatten(), index_select(x, 0, here(tensor({1}))), x.to(DType::f64)}) {
    copy[0] = 0;
    EXPECT_EQ(min(copy).item<double>(), 0);
  }
  const Tensor features = convolved().flatten(1);  // whose original is gone
  EXPECT_MATCHES(features /= 3, ones({2, 80}));
  const Tensor y = convolved();
  const Tensor repeated = repeat(y, {1, 2, 1, 1});
  EXPECT_MATCHES(repeated /= 3, ones({2, 10, 4, 4}));
  x.detach() = 2;
  EXPECT_MATCHES(x, full({2, 3}, 2.0));
}

TEST(LostWrites, ACopyThatPyTorchMakesTooMayBeWritten) {
  const TensorOptions place{.device = tested_device()};
  const Tensor turned = ones({2, 3}, place).transpose(0, 1) * 2;
  const Tensor image = nn::conv2d(ones({2, 3, 4, 5}, place), ones({4, 3, 1, 1}, place));
  for (const Tensor& copy : {turned.flatten(), image.permute({0, 3, 2, 1}).flatten(1)})
    EXPECT_EQ(sum(copy *= 0).item<int>(), 0);
  EXPECT_REFUSED(turned.to(DType::f64).to(DType::f16) *= 0, "temporary copy");
  EXPECT_REFUSED(flip(turned, {0}) *= 0, "flip()");
}

}  // namespace
}  // namespace ebb::test
