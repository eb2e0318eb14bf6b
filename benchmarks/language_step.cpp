// Times one task of a pretrained model. It prints its figures at once, and again for each line that it reads, so that
// it can take turns with a peer. benchmarks/peers/language_speed.py describes the tasks.

#include <CLI/CLI.hpp>
#include <ebb/ebb.hpp>
#include <ebb/models/models.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "benchmarks/measure.hpp"

using namespace ebb;

namespace {

using Clock = std::chrono::steady_clock;
using Figures = nlohmann::json;
constexpr int64_t kPromptTokens = 256, kNewTokens = 64;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

void serve(bool profiles, const std::function<Figures()>& round) {
  round();
  if (profiles) {
    const Profiler profiler;
    round();
    std::cerr << profiler.table() << '\n';
  }
  for (std::string line; std::cin; std::getline(std::cin, line)) {
    Figures figures = round();
    figures["peak_mb"] = benchmarks::peak_megabytes();
    std::cout << figures << '\n' << std::flush;
  }
}

Figures generate_once(const models::CausalLM& model, const std::vector<int64_t>& ids) {
  Clock::time_point start = Clock::now();
  models::generate(model, {ids.begin(), ids.begin() + kPromptTokens}, {.max_new_tokens = 1});
  const double prompt = kPromptTokens / seconds_since(start);
  const auto note_first = [&, is_first = true](size_t /*prompt*/, int64_t /*token*/) mutable {
    if (std::exchange(is_first, false)) start = Clock::now();
    return true;
  };
  models::generate(model, {ids.begin(), ids.begin() + 16},
                   {.max_new_tokens = kNewTokens + 1, .min_new_tokens = kNewTokens + 1, .on_token = note_first});
  return {{"generating", kNewTokens / seconds_since(start)}, {"prompt", prompt}};
}

double perplexity(const models::CausalLM& model, const Tensor& windows) {
  const NoGrad no_grad;
  double total = 0;
  for (int64_t i = 0; i < windows.size(0); ++i) total += model.loss(windows.slice(0, i, i + 1)).item<double>();
  return std::exp(total / static_cast<double>(windows.size(0)));
}

void time_lora(models::CausalLM& model, const Tensor& batches, bool captures, bool profiles) {
  nn::add_lora(model, {.r = 8, .lora_alpha = 16, .target_modules = {"q_proj", "v_proj"}});
  model.train();
  optim::AdamW optimizer(model.parameters(), {.lr = 1e-3});
  const auto step = [&](const Tensor& ids) {
    optimizer.zero_grad();
    const Tensor loss = model.loss(ids);
    loss.backward();
    optimizer.step();
    return loss.detach();
  };
  const auto captured = capture(step);
  int64_t next = 0;
  serve(profiles, [&] {
    const Clock::time_point start = Clock::now();
    const Tensor ids = batches[next++ % batches.size(0)];
    const auto loss = (captures ? captured(ids) : step(ids)).item<double>();
    return Figures{{"steps", 1 / seconds_since(start)}, {"loss", loss}};
  });
}

}  // namespace

int main(int argc, char** argv) try {
  std::string task;
  std::string folder;
  std::string path;
  std::string output;
  models::LoadModelOptions options;
  bool is_bf16 = false;
  bool is_eager = false;
  bool profiles = false;
  CLI::App app("Times a pretrained model.");
  app.add_option("task", task)->required()->check(CLI::IsMember({"generate", "lora", "perplexity", "embed"}));
  app.add_option("folder", folder)->required();
  app.add_option("text", path)->required();
  app.add_option("--output", output, "Where the embeddings go, as npy");
  app.add_option("--bits", options.bits);
  app.add_flag("--bf16", is_bf16);
  app.add_flag("--eager", is_eager, "Do not capture the LoRA step");
  app.add_flag("--profile", profiles);
  CLI11_PARSE(app, argc, argv);
  if (is_bf16) options.dtype = DType::bf16;
  const std::string text = datasets::load_text(path);

  if (task == "embed") {
    const models::Encoder encoder = models::load_encoder(folder, options);
    const models::Tokenizer tokenizer = models::load_tokenizer(folder);
    const std::vector<std::string> lines = CLI::detail::split(text, '\n');
    if (!output.empty()) save_npy(output, encoder.embed(tokenizer, lines));
    serve(profiles, [&] {
      const Clock::time_point start = Clock::now();
      const Tensor embeddings = encoder.embed(tokenizer, lines);
      return Figures{{"sentences", static_cast<double>(embeddings.size(0)) / seconds_since(start)}};
    });
    return 0;
  }
  const std::vector<int64_t> ids = models::load_tokenizer(folder).encode(text);
  const auto rows_of = [&](int64_t length) {
    return tensor(ids).slice(0, 0, std::ssize(ids) / length * length).reshape({-1, length});
  };
  models::CausalLM model = models::load_causal_lm(folder, options);
  if (std::ssize(ids) < 2 * kPromptTokens) throw Error("the text is too short");
  if (task == "generate") serve(profiles, [&] { return generate_once(model, ids); });
  if (task == "lora") time_lora(model, rows_of(256).reshape({-1, 2, 128}), !is_eager, profiles);
  if (task == "perplexity") std::cout << Figures{{"perplexity", perplexity(model, rows_of(512))}} << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
