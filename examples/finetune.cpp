// Fine-tunes a language model with LoRA, on a text or on JSON Lines.

#include <unistd.h>

#include <iomanip>

#include "token_samples.hpp"

using namespace ebb;
namespace fs = std::filesystem;

namespace {

constexpr const char* kCheckpoint = "checkpoint.safetensors";

struct Settings {
  examples::ModelChoice model;
  nn::LoraOptions lora{.lora_alpha = 16};
  std::string data, encoding = "UTF-8";
  fs::path output = "adapter", merged;
  int64_t epochs = 1, steps = 0, batch_size = 4, length = 128;
  double lr = 1e-3, held_out = 0.05, save_every = 60;
  uint64_t seed = 42;
  bool resumes = false;
};

/// Each step's loss. It is a part of the checkpoint, so a run that resumes has its whole curve.
struct LossCurve {
  StateDict state_dict() const { return {{"losses", tensor(losses)}}; }
  static StateProblems check_state_dict(const StateDict& state) {
    return state.contains("losses") ? StateProblems() : StateProblems{"losses is missing"};
  }
  void load_state_dict(const StateDict& state) { losses = state.at("losses").to_vector<double>(); }

  void save(const fs::path& path) const {
    std::ostringstream text;
    text << "step,loss\n";
    for (size_t step = 0; step < losses.size(); ++step) text << step + 1 << ',' << losses[step] << '\n';
    write_atomically(path, [&](const ByteSink& write) { write(text.str()); });
  }

  std::vector<double> losses;
};

bool holds_records(const std::string& path, std::string_view text) {
  const std::string name = CLI::detail::to_lower(path);
  const bool is_named_so = std::ranges::any_of(
      std::array{".jsonl", ".ndjson", ".json"},
      [&](const std::string& ending) { return name.ends_with(ending) || name.ends_with(ending + ".gz"); });
  std::string start(text.substr(0, 200));
  std::erase_if(start, [](char letter) { return letter == ' ' || letter == '\t' || letter == '\n'; });
  return is_named_so || start.starts_with("{\"") || start.starts_with("[{\"");
}

/// The training set and the held-out one. That is the end of a text, so that it shares no passage with the rest.
std::pair<datasets::Dataset, std::optional<datasets::Dataset>> split(const datasets::Dataset& all, bool shuffles,
                                                                     const Settings& settings) {
  constexpr int64_t kMostHeldOut = 128;
  const LocalSeed seed(settings.seed);
  const int64_t wanted = std::llround(std::ceil(settings.held_out * static_cast<double>(all.size())));
  const int64_t held = std::min({wanted, kMostHeldOut, all.size() - 1});
  const Tensor order = shuffles ? randperm(all.size()) : arange(all.size());
  Tensor rows = order.slice(0, 0, all.size() - held);
  if (const int64_t count = settings.steps * settings.batch_size; count > 0)
    rows = repeat(rows[randperm(rows.size(0))], {count / rows.size(0) + 1}).slice(0, 0, count);
  return {all.subset(rows), held > 0 ? std::optional(all.subset(order.slice(0, -held))) : std::nullopt};
}

/// What must stay the same for a checkpoint to belong to this run.
std::map<std::string, std::string> identity_of(const Settings& settings, const std::string& text) {
  std::map<std::string, std::string> identity{{"model", fs::weakly_canonical(settings.model.folder).string()},
                                              {"data", std::to_string(std::hash<std::string>()(text))},
                                              {"--dtype", settings.model.dtype}};
  for (const auto& [name, value] : std::map<std::string, double>{{"--bits", settings.model.bits.value_or(0)},
                                                                 {"--alpha", settings.lora.lora_alpha},
                                                                 {"--dropout", settings.lora.lora_dropout},
                                                                 {"--epochs", settings.epochs},
                                                                 {"--held-out", settings.held_out},
                                                                 {"--batch-size", settings.batch_size},
                                                                 {"--length", settings.length}}) {
    identity[name] = CLI::detail::to_string(value);
  }
  identity["--seed"] = std::to_string(settings.seed);
  return identity;
}

void finetune(const Settings& settings, const std::string& text) {
  const models::Tokenizer tokenizer = models::load_tokenizer(settings.model.folder);
  const bool has_records = holds_records(settings.data, text);
  const datasets::Dataset samples(examples::read_samples(text, has_records, tokenizer, settings.length));
  if (samples.size() == 0) throw Error(settings.data + " has nothing to predict");
  const auto [data, held_out] = split(samples, has_records, settings);
  const Device device = settings.model.options.device;
  const datasets::Loader loader(
      data, {.batch_size = settings.batch_size, .shuffle = true, .device = device, .seed = settings.seed});
  std::optional<datasets::Loader> validation;
  if (held_out) validation = datasets::Loader(*held_out, {.batch_size = settings.batch_size, .device = device});

  manual_seed(settings.seed);
  models::CausalLM model = models::load_causal_lm(settings.model.folder, settings.model.options);
  if (settings.length > model.context_length())
    throw Error("--length is past the model's context, which is " + std::to_string(model.context_length()));
  nn::add_lora(model, settings.lora);
  const train::Network network(model, [&](const datasets::Batch& batch) {
    const Tensor columns = arange(1, settings.length + 1, {.device = device});
    const auto longest = max((batch.targets != examples::kNoLabel) * columns).item<int64_t>();
    return model.loss(batch.inputs.slice(1, 0, longest), {.labels = batch.targets.slice(1, 0, longest)});
  });
  const train::Measure own_loss = [](const Tensor& loss, const datasets::Batch& /*batch*/) { return loss; };
  const fs::path checkpoint = settings.output / kCheckpoint;
  std::cout << samples.size() << " samples from " << (has_records ? "JSON Lines" : "plain text")
            << "\ndevice: " << device << '\n'
            << std::fixed << std::setprecision(4);
  if (validation && !fs::exists(checkpoint))
    std::cout << "held-out loss before: " << train::evaluate(network, *validation, {own_loss}).at("loss") << '\n'
              << std::flush;

  Tensors adapters = model.parameters();
  std::erase_if(adapters, std::not_fn(&Tensor::requires_grad));
  optim::AdamW optimizer(adapters, {.lr = settings.lr, .weight_decay = 0});
  const auto steps = static_cast<double>(settings.epochs * loader.size());
  optim::LambdaLR schedule(optimizer, [steps](int64_t done) {  // up for a twentieth of the run, and then down
    const auto step = static_cast<double>(done);
    return std::clamp(std::min((step + 1) / (steps / 20), (steps - step) / (0.95 * steps)), 0.0, 1.0);
  });
  LossCurve curve;
  const train::Callback record{.on_step = [&](const train::Status& status) { curve.losses.push_back(status.loss); }};
  const train::History history = train::fit(network, optimizer, loader,
                                            {.epochs = settings.epochs,
                                             .validation = validation,
                                             .loss = own_loss,
                                             .schedule = &schedule,
                                             .clip_norm = 1,
                                             .capture = true,
                                             .checkpoint = checkpoint,
                                             .resume = settings.resumes,
                                             .save_every = settings.save_every,
                                             .save_frozen = false,
                                             .parts = {{"curve", curve}},
                                             .identity = identity_of(settings, text),
                                             .handle_signals = true,
                                             .callbacks = {record, train::progress_bar()}});
  if (validation) std::cout << "held-out loss after: " << history.back().at("val_loss") << '\n';

  models::save_adapter(model, settings.output, {settings.model.name});
  curve.save(settings.output / "loss.csv");
  train::write_report(settings.output / "report.html",
                      {.title = settings.model.name, .history = history, .step_losses = curve.losses});
  std::cout << "saved the adapter and its loss curve in " << settings.output.string() << '\n';
  if (settings.merged.empty()) return;
  nn::merge_lora(model);
  model.save_pretrained(settings.merged);
  tokenizer.save_pretrained(settings.merged);
  std::cout << "saved the whole model in " << settings.merged.string() << '\n';
}

std::string check_is_no_file(const std::string& path) {
  return fs::exists(path) && !fs::is_directory(path) ? path + " is not a folder" : "";
}

/// Before the work, so that none is lost.
void prepare_folders(const Settings& settings) {
  const auto as_file = [](const fs::path& path) { return path.empty() ? "" : (path / "config.json").string(); };
  examples::check_distinct_files({{"the model", as_file(settings.model.folder)},
                                  {"--output", as_file(settings.output)},
                                  {"--merged", as_file(settings.merged)}});
  const bool has_run = fs::exists(settings.output / kCheckpoint);
  if (has_run ? !settings.resumes : fs::exists(settings.output / "adapter_config.json"))
    throw Error(settings.output.string() + " holds an earlier run; name another --output" +
                (has_run ? ", or add --resume" : ""));
  if (settings.merged.empty()) return;
  if (fs::exists(settings.merged / "adapter_config.json")) throw Error("--merged names the folder of an adapter");
  fs::create_directories(settings.merged);
  if (access(settings.merged.c_str(), W_OK) != 0) throw Error("cannot write to " + settings.merged.string());
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Fine-tunes a language model with LoRA.");
  app.option_defaults()->always_capture_default()->take_last();
  settings.model.add_options(app);
  app.add_option("data", settings.data, R"(A text, or JSON Lines with "text" or with "prompt" and "completion")")
      ->required();
  app.add_option("--encoding", settings.encoding, "Of the data, such as UTF-16 or WINDOWS-1252");
  app.add_option("--output", settings.output, "A folder for the adapter, the loss curve and the checkpoint")
      ->check(check_is_no_file);
  app.add_option("--merged", settings.merged, "A folder for the whole model, with the adapter merged into it")
      ->check(check_is_no_file);
  app.add_option("--epochs", settings.epochs, "Passes over the data")->check(examples::at_least(1));
  app.add_option("--steps", settings.steps, "Take so many steps instead")
      ->check(examples::at_least(1))
      ->excludes("--epochs");
  app.add_option("--batch-size", settings.batch_size, "Samples in a step")->check(examples::at_least(1));
  app.add_option("--length", settings.length, "The most tokens in a sample")->check(examples::at_least(2));
  app.add_option("--lr", settings.lr, "The peak of the learning rate");
  app.add_option("--rank", settings.lora.r, "Of the adapters");
  app.add_option("--alpha", settings.lora.lora_alpha, "The adapters are scaled by this over the rank");
  app.add_option("--dropout", settings.lora.lora_dropout, "Of the adapters' inputs");
  app.add_option("--targets", settings.lora.target_modules,
                 "Layers to adapt, such as q_proj,v_proj (default: all but the head)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->take_all();
  app.add_option("--held-out", settings.held_out, "The share of the samples that is not trained on, up to 128 of them")
      ->check(CLI::Range(0.0, 0.5));
  app.add_option("--seed", settings.seed, "For the adapters, the split and the shuffling");
  app.add_option("--save-every", settings.save_every, "Seconds between checkpoints. Ctrl-C saves one too")
      ->check(CLI::NonNegativeNumber);
  app.add_flag("--resume", settings.resumes, "Go on from the checkpoint. Give the other options as before");
  CLI11_PARSE(app, argc, argv);
  const std::string text = datasets::load_text(settings.data, {settings.encoding});
  settings.model.prepare(app);
  prepare_folders(settings);
  finetune(settings, text);
  return 0;
} catch (const std::exception& error) {
  return examples::exit_status_for(error);
}
