// A shared library with Ebb inside.

#include <ebb/ebb.hpp>

using namespace ebb;

extern "C" bool learns_xor() {
  static_cast<void>(matmul(ones({256, 256}), ones({256, 256})));  // starts threads, which outlive this call
  const Tensor inputs = tensor({{0.F, 0.F}, {0.F, 1.F}, {1.F, 0.F}, {1.F, 1.F}});
  const Tensor labels = tensor({0, 1, 1, 0});
  const nn::Sequential model(nn::Linear(2, 16), nn::Tanh(), nn::Linear(16, 2));
  optim::Adam optimizer(model.parameters(), {.lr = 0.05});
  const auto step = capture([&] {
    optimizer.zero_grad();
    nn::cross_entropy(model(inputs), labels).backward();
    optimizer.step();
  });
  for (int i = 0; i < 200; ++i) step();
  return equal(argmax(model(inputs), 1), labels);
}
