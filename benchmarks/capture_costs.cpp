// What capture() costs where it is hardest: many shapes, large tensors and long steps.

#include <CLI/CLI.hpp>
#include <chrono>
#include <ebb/ebb.hpp>
#include <iostream>

#include "benchmarks/measure.hpp"

using namespace ebb;

namespace {

using Step = std::function<Tensor(const Tensor&)>;

Step in_mode(const std::string& mode, const Step& eager) {
  return mode == "eager" ? eager : capture(eager, {.frozen = mode == "frozen"});
}

Step encoder(int64_t layers, int64_t width, int64_t heads) {
  const auto model = std::make_shared<nn::Sequential>();
  for (int64_t i = 0; i < layers; ++i)
    model->append(nn::TransformerEncoderLayer(width, heads, {.dim_feedforward = 4 * width, .batch_first = true}));
  model->eval();
  return [model](const Tensor& x) {
    const NoGrad no_grad;
    return (*model)(x);
  };
}

void serve_lengths(const std::string& mode) {
  const Step step = in_mode(mode, encoder(6, 384, 12));
  for (int64_t call = 0; call < 96; ++call) step(randn({1, 4 * (1 + call % 32), 384}));
}

void train_wide_head(const std::string& mode) {
  const nn::Linear head(256, 50'000);
  optim::Adam optimizer(head.parameters());
  const Tensor labels = randint(0, 50'000, {512});
  const Step step = in_mode(mode, [&](const Tensor& x) {
    optimizer.zero_grad();
    Tensor loss = nn::cross_entropy(head(x), labels);
    loss.backward();
    optimizer.step();
    return loss;
  });
  for (int call = 0; call < 4; ++call) step(randn({512, 256}));
}

void differentiate_long_chain(const std::string& mode) {
  const Tensor w = variable(randn({16}));
  const Step step = in_mode(mode, [&](const Tensor& x) {
    Tensor h = x;
    for (int link = 0; link < 100'000; ++link) h = tanh(h * w);
    return grad(sum(h), {w})[0];
  });
  for (int call = 0; call < 3; ++call) step(randn({16}));
}

/// Prints the time of all calls, recordings included, over that of eager ones. The two take turns.
void cycle_shapes(const std::string& mode) {
  constexpr int64_t kCalls = 12'800;
  constexpr int64_t kTurn = 32;
  for (const int64_t width : {16, 128}) {
    for (const int64_t shapes : {43, 640}) {
      const Step eager = encoder(1, width, 2);
      const std::array steps{eager, in_mode(mode, eager)};
      Tensors inputs;
      for (int64_t i = 0; i < shapes; ++i) inputs.push_back(randn({1 + i / 80, 1 + i % 80, width}));
      std::array<std::chrono::duration<double>, 2> times{};
      for (int64_t turn = 0; turn < 2 * kCalls / kTurn; ++turn) {
        const int64_t which = (turn + turn / 2) % 2;
        const auto start = std::chrono::steady_clock::now();
        for (int64_t i = 0; i < kTurn; ++i) steps.at(which)(inputs[(turn / 2 * kTurn + i) % shapes]);
        times.at(which) += std::chrono::steady_clock::now() - start;
      }
      std::cout << "width " << width << ", " << shapes << " shapes: " << times[1] / times[0] << " of the eager "
                << 1e6 * times[0].count() / kCalls << " us\n";
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(const std::string&)> cases{{"lengths", serve_lengths},
                                                                  {"head", train_wide_head},
                                                                  {"chain", differentiate_long_chain},
                                                                  {"shapes", cycle_shapes}};
  std::string name;
  std::string mode;
  CLI::App app("Runs one hard case for capture(), and prints the peak memory.");
  app.add_option("case", name)->required()->check(CLI::IsMember(cases));
  app.add_option("mode", mode)->required()->check(CLI::IsMember({"eager", "captured", "frozen"}));
  CLI11_PARSE(app, argc, argv);
  cases.at(name)(mode);
  std::cout << "peak: " << benchmarks::peak_megabytes() << " MB\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
