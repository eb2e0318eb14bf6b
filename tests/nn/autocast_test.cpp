#include <ebb/ebb.hpp>
#include <thread>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Autocast, ProductsGoDownAndSensitiveOperationsGoUp) {
  const Tensor x = ones({2, 2});
  const Tensor low = x.to(DType::bf16);
  const Tensor batch = x.unsqueeze(0);
  const Autocast autocast;
  for (const Tensor& y :
       {matmul(x, low), addmm(x, x, x), addmv(x[0], x, x[0]), addr(x, x[0], x[0]), baddbmm(x, batch, batch),
        addbmm(x, batch, batch), nn::linear(low, x, x[0]), nn::conv2d(batch, batch.unsqueeze(0), ones({1})), relu(low),
        low * 2, mean(low), dot(low[0], low[0])}) {
    EXPECT_EQ(y.dtype(), DType::bf16);
  }
  for (const Tensor& y :
       {exp(low), log(low), pow(low, 2), pow(2, low), 1 / low, sum(low), softmax(low, 1), log_softmax(low, 1),
        nn::cross_entropy(low, tensor({0, 1})), nn::mse_loss(low, low), low + x, dot(low[0], x[0])}) {
    EXPECT_EQ(y.dtype(), DType::f32);
  }
  for (const DType dtype : {DType::f64, DType::i32}) EXPECT_EQ(matmul(x.to(dtype), x.to(dtype)).dtype(), dtype);
  EXPECT_REFUSED(matmul(x, x.to(DType::f64)), "f32 and f64");
}

TEST(Autocast, ItActsAsExplicitCastsAndGradientsStayFloat) {
  manual_seed(1);
  const nn::Linear layer(5, 3);
  const Tensor x = randn({4, 5});
  const auto low = [](const Tensor& tensor) { return tensor.to(DType::bf16); };
  const Tensor expected = sum(tanh(nn::linear(low(x), low(layer.weight), low(layer.bias))).to(DType::f32));
  const Tensors expected_gradients = grad(expected, layer.parameters());

  const Autocast autocast;
  const Tensor loss = sum(tanh(layer(x)));
  loss.backward();
  EXPECT_MATCHES(loss, expected);
  EXPECT_EQ(layer.weight.grad().dtype(), DType::f32);
  EXPECT_MATCHES(layer.weight.grad(), expected_gradients[0]);
  EXPECT_MATCHES(layer.bias.grad(), expected_gradients[1]);
}

TEST(Autocast, BackwardKeepsThePrecisionOfTheForwardPass) {
  const Tensor x = variable(full({1, 1}, 1 + 0x1p-20));
  const Tensor square = matmul(x, x);
  const Autocast autocast;
  square.backward();
  EXPECT_MATCHES(x.grad(), 2 * x.detach());
}

TEST(Autocast, ScopesNestAndBelongToOneThread) {
  const auto product_dtype = [] { return matmul(ones({2}), ones({2})).dtype(); };
  {
    const Autocast outer({.dtype = DType::f16});
    {
      const Autocast inner({.enabled = false});
      EXPECT_EQ(product_dtype(), DType::f32);
    }
    EXPECT_REFUSED(Autocast({.dtype = DType::f32}), "must be bf16 or f16");
    EXPECT_EQ(product_dtype(), DType::f16);
    EXPECT_EQ(get_autocast_dtype(), DType::f16);
    std::thread([] { EXPECT_FALSE(is_autocast_enabled()); }).join();
  }
  EXPECT_FALSE(is_autocast_enabled());
}

}  // namespace
}  // namespace ebb::test
