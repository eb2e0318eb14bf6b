// Trains a GRU or a small GPT to predict the next character of a text, and writes more of the same.

#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>

#include "alphabet.hpp"
#include "options.hpp"
#include "text_models.hpp"

using namespace ebb;
using examples::Alphabet;
using examples::CharGru;
using examples::Gpt;

namespace {

constexpr int64_t kGruWidth = 100;
constexpr const char* kAlphabetKey = "alphabet";

struct Settings {
  std::string text, save, load, prompt;
  bool gpt = false;
  int64_t steps = 400;
  int64_t batch_size = 100;
  int64_t window = 200;
  double lr = 0.01;
  int64_t length = 400;
  double temperature = 0.8;
  uint64_t seed = 42;
  Device device = Device::cpu;
};

template <class Model>
void train(Model& model, const Tensor& tokens, const Settings& settings) {
  constexpr int64_t kReportEvery = 10;
  constexpr double kDivergedLoss = 1e3;  // Guessing among all of Unicode scores 14.
  const int64_t window = std::min(settings.window, tokens.numel() - 1);
  if (window < 1) throw Error(settings.text + " has fewer than two characters");
  optim::Adam optimizer(model.parameters(), {.lr = settings.lr});
  const auto loss_on = [&](const Tensor& batch) {
    return examples::classify(model(batch.slice(1, 0, -1)), batch.slice(1, 1));
  };
  const auto learn = capture([&](const Tensor& batch) {
    optimizer.zero_grad();
    Tensor loss = loss_on(batch);
    loss.backward();
    optimizer.step();
    return loss;
  });
  Tensors losses;
  for (int64_t step = 1; step <= settings.steps; ++step) {
    const Tensor positions = randint(0, tokens.numel() - window, {settings.batch_size, 1}) + arange(window + 1);
    const Tensor batch = index_select(tokens, 0, positions.flatten()).reshape(positions.shape()).to(settings.device);
    losses.push_back(learn(batch).detach());
    if (step % kReportEvery != 0 && step != settings.steps) continue;
    const auto recent = mean(stack(std::exchange(losses, {}))).item<double>();
    // No loss has yet judged the weights that the last step left.
    const double last = step == settings.steps ? loss_on(batch).template item<double>() : recent;
    const bool is_sound = recent < kDivergedLoss && last < kDivergedLoss;  // false for NaN too
    if (!is_sound) throw Error("training diverged, so nothing was saved; try a smaller --lr");
    std::cout << "step " << step << "  loss " << std::fixed << std::setprecision(4) << recent << '\n' << std::flush;
  }
}

/// The logits after `tokens` [1, n], which follow those that `memory` stands for: a GRU's state, or a GPT's context.
Tensor continue_with(const CharGru& model, const Tensor& tokens, Tensor& memory) {
  const auto [output, state] = model.gru(model.embed(tokens), memory);
  memory = state;
  return model.head(output[0][-1]);
}

Tensor continue_with(const Gpt& model, const Tensor& tokens, Tensor& memory) {
  memory = (memory.defined() ? cat({memory, tokens}, 1) : tokens).slice(1, -Gpt::kContext);
  return model(memory)[0][-1];
}

template <class Model>
void sample(const Model& model, const Alphabet& alphabet, const Tensor& prompt, const Settings& settings) {
  const NoGrad no_grad;
  manual_seed(settings.seed);
  // Without a prompt it starts after the lowest character, which is the line end in most texts.
  Tensor tokens = (prompt.numel() > 0 ? prompt.to(DType::i64) : zeros({1}, {DType::i64})).to(settings.device);
  Tensor memory;
  std::cout << settings.prompt;
  for (int64_t i = 0; i < settings.length; ++i) {
    const Tensor logits = continue_with(model, tokens.unsqueeze(0), memory).to(DType::f64);
    tokens = settings.temperature > 0 ? multinomial(softmax(logits / settings.temperature, 0), 1)
                                      : argmax(logits, 0, {true});
    std::cout << alphabet.decode(tokens.item<int64_t>()) << std::flush;
  }
  std::cout << '\n';
}

template <class Model>
void run(Model model, const Alphabet& alphabet, const std::u32string& text,
         const std::map<std::string, Tensor>& weights, const Settings& settings) {
  model.to(settings.device);
  if (!weights.empty()) model.load_state_dict(weights);
  const Tensor prompt = alphabet.encode(examples::from_utf8(settings.prompt, "--prompt"), "--prompt");
  if (!settings.text.empty()) train(model, alphabet.encode(text, settings.text), settings);
  if (!settings.save.empty()) {
    std::map<std::string, Tensor> state = model.state_dict();
    state[kAlphabetKey] = alphabet.to_tensor();
    save_safetensors(settings.save, state);
    std::cout << "saved " << settings.save << '\n';
  }
  if (settings.length > 0) sample(model, alphabet, prompt, settings);
}

/// A saved model brings its alphabet, and says whether it is a GPT.
void start(Settings settings, const CLI::App& given) {
  if (settings.text.empty() && settings.load.empty()) throw Error("give a text file to train on, or --load a model");
  const std::u32string text = settings.text.empty() ? U"" : examples::read_text(settings.text);
  std::map<std::string, Tensor> weights;
  Alphabet alphabet(text);
  if (!settings.load.empty()) {
    weights = load_safetensors(settings.load);
    const auto stored = weights.extract(kAlphabetKey);
    if (!stored || weights.empty()) throw Error(settings.load + " was not saved by this program");
    alphabet = Alphabet(stored.mapped());
    if (settings.gpt && !weights.contains("position.weight"))
      throw Error(settings.load + " holds a GRU, so leave out --gpt");
    settings.gpt = weights.contains("position.weight");
  }

  manual_seed(settings.seed);
  if (!settings.gpt) return run(CharGru(alphabet.size(), kGruWidth, kGruWidth), alphabet, text, weights, settings);
  if (given.count("--batch-size") == 0) settings.batch_size = 16;
  if (given.count("--lr") == 0) settings.lr = 2e-3;
  if (given.count("--window") == 0) settings.window = Gpt::kContext;
  if (settings.window > Gpt::kContext) throw Error("the GPT's --window is at most " + std::to_string(Gpt::kContext));
  run(Gpt(alphabet.size()), alphabet, text, weights, settings);
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Trains a character model on a text file, and samples from it.");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("text", settings.text, "A UTF-8 file. Without one, nothing is trained")->check(CLI::ExistingFile);
  app.add_flag("--gpt", settings.gpt, "A transformer of four blocks, in place of two GRU layers");
  app.add_option("--steps", settings.steps, "Of Adam")->check(examples::at_least(0));
  app.add_option("--batch-size", settings.batch_size, "Windows in a step (GPT: 16)")->check(examples::at_least(1));
  app.add_option("--window", settings.window, "Characters in a window (GPT: 128)")->check(examples::at_least(1));
  app.add_option("--lr", settings.lr, "The learning rate (GPT: 0.002)");
  app.add_option("--save", settings.save, "Write the weights and the alphabet as safetensors")
      ->type_name("FILE")
      ->check(examples::check_can_be_saved);
  app.add_option("--load", settings.load, "Start from a saved model")->type_name("FILE");
  app.add_option("--prompt", settings.prompt, "The start of the sample");
  app.add_option("--length", settings.length, "Characters to sample")->check(examples::at_least(0));
  app.add_option("--temperature", settings.temperature, "0 always takes the likeliest character")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--seed", settings.seed, "For the first weights, the windows and the sample");
  examples::add_device_option(app);
  CLI11_PARSE(app, argc, argv);
  examples::check_distinct_files({{"the text", settings.text}, {"--save", settings.save}});
  settings.device = examples::chosen_device(app);
  start(settings, app);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
