// Loads an ONNX file and trains it, through an installed Ebb. The check reads this program's size.

#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>

using namespace ebb;

int main(int /*argc*/, char** argv) try {
  OnnxModel model = load_onnx(argv[1]);
  model.train();
  optim::AdamW optimizer(model.parameters(), {.lr = 1e-2});
  const auto step = capture([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    const Tensor loss = nn::cross_entropy(model(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  });
  const Tensor x = randn({8, 3, 8, 8});
  const Tensor y = randint(0, 4, {8});
  for (int i = 0; i < 60; ++i) step(x, y);
  save_onnx("tuned.onnx", model);
  return equal(argmax(load_onnx("tuned.onnx")(x), 1), y) ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
