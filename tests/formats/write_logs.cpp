// Trains with both logs, for test_logs.py. It goes back to an earlier checkpoint, as a run does that was killed.

#include <ebb/ebb.hpp>
#include <ebb/train/train.hpp>
#include <iostream>

using namespace ebb;

namespace {

void run(int64_t epochs, const char* checkpoint) {
  manual_seed(0);
  const datasets::Loader loader({randn({20, 3}), randint(0, 2, {20})}, {.batch_size = 5});
  nn::Linear model(3, 2);
  optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  const auto print = [](const train::Status& status) { std::cout << status.step << ' ' << status.loss << '\n'; };
  train::fit(model, optimizer, loader,
             {.epochs = epochs,
              .validation = loader,
              .checkpoint = checkpoint,
              .resume = true,
              .callbacks = {train::csv_log("log.csv"), train::tensorboard_log("events"), {.on_step = print}}});
}

}  // namespace

int main() try {
  run(1, "first");
  std::filesystem::copy_file("first", "second");
  run(2, "second");
  run(3, "first");
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
