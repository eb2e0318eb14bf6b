// Trains a GRU or a small GPT to predict the next character of a text, and writes more of the same.

#include <iomanip>
#include <iostream>

#include "text_models.hpp"
#include "training.hpp"

using namespace ebb;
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

/// A token is a character's position in the `alphabet`, which has code points in ascending order.
Tensor tokens_of(const Tensor& characters, const Tensor& alphabet, const std::string& source) {
  const std::vector<int32_t> known = alphabet.to_vector<int32_t>();
  Tensor tokens = characters.clone();
  for (int32_t& token : tokens.data<int32_t>()) {
    const auto found = std::ranges::lower_bound(known, token);
    if (found == known.end() || *found != token)
      throw Error(source + " has \"" + datasets::from_code_points(tensor(token)) +
                  "\", which the model has never seen");
    token = static_cast<int32_t>(found - known.begin());
  }
  return tokens;
}

template <class Model>
void learn(Model& model, const Tensor& tokens, const Settings& settings) {
  constexpr int64_t kReportEvery = 10;
  const int64_t window = std::min(settings.window, tokens.numel() - 1);
  if (window < 1) throw Error(settings.text + " has fewer than two characters");
  if (settings.steps == 0) return;
  const auto windows_from = [&](const Tensor& starts) {
    const Tensor positions = starts + arange(window + 1);
    return index_select(tokens, 0, positions.flatten()).reshape(positions.shape()).to(settings.device);
  };
  const auto loader_of = [&](int64_t batches) {
    const Tensor starts = randint(0, tokens.numel() - window, {batches * settings.batch_size, 1});
    return datasets::Loader({starts, starts, windows_from}, {.batch_size = settings.batch_size});
  };
  const auto report = [recent = std::vector<double>()](const train::Status& status) mutable {
    recent.push_back(status.loss);
    if (status.step % kReportEvery != 0 && status.step != status.steps_per_epoch) return;
    std::cout << "step " << status.step << "  loss " << std::fixed << std::setprecision(4)
              << mean(tensor(std::exchange(recent, {}))).item<double>() << '\n'
              << std::flush;
  };

  optim::Adam optimizer(model.parameters(), {.lr = settings.lr});
  const datasets::Loader loader = loader_of(settings.steps);
  const train::History history = train::fit(
      {model, [&](const datasets::Batch& batch) { return model(batch.inputs.slice(1, 0, -1)); }}, optimizer, loader,
      {.validation = loader_of(1),  // no other loss judges the weights that the last step leaves
       .loss = [](const Tensor& logits,
                  const datasets::Batch& batch) { return examples::classify(logits, batch.inputs.slice(1, 1)); },
       .capture = true,
       .callbacks = {{.on_step = report}}});
  constexpr double kDivergedLoss = 1e3;  // Guessing among all of Unicode scores 14.
  if (history.back().at("val_loss") > kDivergedLoss)
    throw Error("training diverged, so the model was not saved; try a smaller --lr");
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
void sample(const Model& model, const Tensor& alphabet, const Tensor& prompt, const Settings& settings) {
  const NoGrad no_grad;
  manual_seed(settings.seed);
  // Without a prompt it starts after the lowest character, which is the line end in most texts.
  Tensor tokens = prompt.numel() > 0 ? prompt.to(DType::i64) : zeros({1}, {DType::i64});
  Tensor memory;
  std::cout << settings.prompt;
  for (int64_t i = 0; i < settings.length; ++i) {
    const Tensor logits =
        continue_with(model, tokens.unsqueeze(0).to(settings.device), memory).to(Device::cpu).to(DType::f64);
    tokens = settings.temperature > 0 ? multinomial(softmax(logits / settings.temperature, 0), 1)
                                      : argmax(logits, 0, {true});
    std::cout << datasets::from_code_points(alphabet[tokens.item<int64_t>()]) << std::flush;
  }
  std::cout << '\n';
}

template <class Model>
void run(Model model, const Tensor& alphabet, const Tensor& text, const std::map<std::string, Tensor>& weights,
         const Settings& settings) {
  model.to(settings.device);
  if (!weights.empty()) model.load_state_dict(weights);
  const Tensor prompt = tokens_of(datasets::to_code_points(settings.prompt), alphabet, "--prompt");
  if (!settings.text.empty()) learn(model, tokens_of(text, alphabet, settings.text), settings);
  if (!settings.save.empty()) {
    std::map<std::string, Tensor> state = model.state_dict();
    state[kAlphabetKey] = alphabet;
    save_safetensors(settings.save, state);
    std::cout << "saved " << settings.save << '\n';
  }
  if (settings.length > 0) sample(model, alphabet, prompt, settings);
}

/// A saved model brings its alphabet, and says whether it is a GPT.
void start(Settings settings, const CLI::App& given) {
  if (settings.text.empty() && settings.load.empty()) throw Error("give a text file to train on, or --load a model");
  const Tensor text = datasets::to_code_points(settings.text.empty() ? "" : datasets::load_text(settings.text));
  std::map<std::string, Tensor> weights;
  Tensor alphabet = nonzero(bincount(text)).flatten().to(DType::i32);
  if (!settings.load.empty()) {
    weights = load_safetensors(settings.load);
    const auto stored = weights.extract(kAlphabetKey);
    if (!stored || weights.empty()) throw Error(settings.load + " was not saved by this program");
    alphabet = stored.mapped();
    if (settings.gpt && !weights.contains("position.weight"))
      throw Error(settings.load + " holds a GRU, so leave out --gpt");
    settings.gpt = weights.contains("position.weight");
  }

  manual_seed(settings.seed);
  if (!settings.gpt) return run(CharGru(alphabet.numel(), kGruWidth, kGruWidth), alphabet, text, weights, settings);
  if (given.count("--batch-size") == 0) settings.batch_size = 16;
  if (given.count("--lr") == 0) settings.lr = 2e-3;
  if (given.count("--window") == 0) settings.window = Gpt::kContext;
  if (settings.window > Gpt::kContext) throw Error("the GPT's --window is at most " + std::to_string(Gpt::kContext));
  run(Gpt(alphabet.numel()), alphabet, text, weights, settings);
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
  return examples::exit_status_for(error);
}
