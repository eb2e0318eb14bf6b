// Continues a text with a pretrained language model, and prints it as it comes.

#include <chrono>
#include <iomanip>

#include "pretrained.hpp"

using namespace ebb;

namespace {

/// In ChatML, the format of SmolLM2 and Qwen. The messages' own text cannot end a turn.
std::vector<int64_t> chat_ids(const models::Tokenizer& tokenizer, const std::string& system, const std::string& user) {
  const std::optional<int64_t> start = tokenizer.token_to_id("<|im_start|>");
  const std::optional<int64_t> end = tokenizer.token_to_id("<|im_end|>");
  if (!start || !end) throw Error("--chat needs a model that knows ChatML; write this one's own format in the prompt");
  std::vector<int64_t> ids;
  const auto append = [&](int64_t marker, const std::string& text) {
    ids.push_back(marker);
    std::ranges::copy(tokenizer.encode(text, {.add_special_tokens = false, .split_special_tokens = true}),
                      std::back_inserter(ids));
  };
  for (const std::string& turn : {"system\n" + system, "user\n" + user}) {
    append(*start, turn);
    append(*end, "\n");
  }
  append(*start, "assistant\n");
  return ids;
}

}  // namespace

int main(int argc, char** argv) try {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point launch = Clock::now();
  examples::ModelChoice choice;
  models::GenerateOptions options{.max_new_tokens = 128};
  std::string prompt;
  std::string adapter;
  std::string system = "You are a helpful assistant.";
  bool chats = false;
  CLI::App app("Continues a text with a language model.");
  app.option_defaults()->always_capture_default()->take_last();
  choice.add_options(app);
  app.add_option("prompt", prompt, "The start of the text")->required();
  app.add_flag("--chat", chats, "Take the prompt for a question, and print the answer");
  app.add_option("--system", system, "The instruction before that question")->needs("--chat");
  app.add_option("--adapter", adapter, "A folder that finetune or PEFT has written")->check(CLI::ExistingDirectory);
  app.add_option("--max-new-tokens", options.max_new_tokens);
  app.add_option("--min-new-tokens", options.min_new_tokens);
  app.add_option("--temperature", options.temperature, "Without this and the next two, the likeliest token is taken");
  app.add_option("--top-k", options.top_k, "Draw among so many likeliest tokens");
  app.add_option("--top-p", options.top_p, "Draw among the likeliest tokens that have this probability together");
  app.add_option("--repetition-penalty", options.repetition_penalty, "Above 1, repeats become less likely");
  app.add_option("--seed", options.seed, "For the draws");
  CLI11_PARSE(app, argc, argv);
  choice.prepare(app);

  const models::Tokenizer tokenizer = models::load_tokenizer(choice.folder);
  models::CausalLM model = models::load_causal_lm(choice.folder, choice.options);
  if (!adapter.empty()) models::load_adapter(model, adapter);
  std::vector<int64_t> ids = chats ? chat_ids(tokenizer, system, prompt) : tokenizer.encode(prompt);
  if (const std::optional<int64_t> bos = tokenizer.bos_token_id(); bos && ids.empty()) ids = {*bos};

  models::DecodeStream stream(tokenizer);
  std::vector<Clock::time_point> times;
  options.on_token = [&](size_t /*prompt*/, int64_t token) {
    if (times.empty() && !chats) std::cout << stream.step(ids);
    times.push_back(Clock::now());
    return (std::cout << stream.step(token) << std::flush).good();
  };
  models::generate(model, ids, options);
  if (times.empty() && !chats) std::cout << stream.step(ids);
  std::cout << stream.finish() << '\n' << std::flush;
  if (times.size() < 2) return 0;
  const auto seconds = [](Clock::duration time) { return std::chrono::duration<double>(time).count(); };
  std::cerr << std::fixed << std::setprecision(2) << times.size() << " tokens: the first after "
            << seconds(times[0] - launch) << " s, then " << std::setprecision(0)
            << static_cast<double>(times.size() - 1) / seconds(times.back() - times[0]) << " a second\n";
  return 0;
} catch (const std::exception& error) {
  return examples::exit_status_for(error);
}
