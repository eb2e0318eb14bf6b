// Teaches a two-layer network the XOR function.

#include <ebb/ebb.hpp>
#include <iostream>

using namespace ebb;

int main() {
  manual_seed(1);
  const Tensor x = tensor({{0.F, 0.F}, {0.F, 1.F}, {1.F, 0.F}, {1.F, 1.F}});
  const Tensor y = tensor({{0.F}, {1.F}, {1.F}, {0.F}});

  const nn::Sequential model(nn::Linear(2, 8), nn::Tanh(), nn::Linear(8, 1));
  optim::SGD optimizer(model.parameters(), {.lr = 0.1, .momentum = 0.9});

  // Without capture(), the same step runs eagerly.
  const auto learn = capture([&] {
    optimizer.zero_grad();
    Tensor loss = nn::mse_loss(model(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  });
  for (int step = 0; step < 200; ++step) {
    const Tensor loss = learn();
    if (step % 40 == 0) std::cout << "step " << step << ": loss " << loss.item<float>() << '\n';
  }

  const NoGrad no_grad;
  std::cout << "0^0, 0^1, 1^0, 1^1: " << (model(x) > 0.5).flatten() << '\n';
}
