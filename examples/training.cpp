#include "training.hpp"

#include <csignal>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace examples {
namespace {

/// The flags that must stay the same for a checkpoint to belong to a run.
std::map<std::string, std::string> identity_of(const Recipe& recipe, const TrainingSettings& settings) {
  std::ostringstream rate;
  rate << std::setprecision(15) << settings.lr;
  std::map<std::string, std::string> identity{
      {"--seed", std::to_string(settings.seed)},
      {"--lr", rate.str()},
      {"--batch-size", std::to_string(settings.batch_size * recipe.world.shard().count)}};
  // A schedule stretches over them.
  if (recipe.weight_decay && settings.epochs > 0) identity["--epochs"] = std::to_string(settings.epochs);
  for (const std::string& item : recipe.meaning) identity["kind of data"] += item + '\n';
  return identity;
}

}  // namespace

datasets::Loader TrainingSettings::loader_of(const datasets::Dataset& data) const {
  return datasets::Loader(data, {.batch_size = batch_size, .device = device, .num_workers = workers});
}

void add_training_options(CLI::App& app, TrainingSettings& settings) {
  app.add_option("--epochs", settings.epochs, "Passes over the training set; 0 only evaluates")->check(at_least(0));
  app.add_option("--batch-size", settings.batch_size, "Samples in a step")->check(at_least(1));
  app.add_option("--lr", settings.lr, "The learning rate, or on a schedule its peak");
  app.add_option("--seed", settings.seed, "For the first weights, the split and the shuffling");
  add_device_option(app);
  const auto set_autocast = [&](const std::string& name) {
    settings.autocast = name == "f16" ? DType::f16 : DType::bf16;
  };
  app.add_option_function<std::string>("--autocast", set_autocast, "Train in mixed precision")
      ->transform(CLI::IsMember({"bf16", "f16"}, CLI::ignore_case));
  app.add_option("--threads", settings.threads, "Of the CPU. The results do not depend on it");
  const auto add_file = [&](const char* name, std::string& path, const char* description) {
    app.add_option(name, path, description)->type_name("FILE")->check(check_can_be_saved);
  };
  add_file("--save", settings.save, "Write the model as safetensors");
  add_file("--report", settings.report, "Write a page of HTML about the run");
  add_file("--log", settings.log, "Write each epoch's results as CSV");
  app.add_option("--tensorboard", settings.tensorboard, "Write events for TensorBoard")->type_name("DIR");
  add_file("--checkpoint", settings.checkpoint,
           "Where the run's state goes (default: --save's name, followed by .checkpoint)");
  app.add_option("--save-every", settings.save_every, "Seconds between checkpoints. Ctrl-C saves one too")
      ->check(CLI::NonNegativeNumber);
  app.add_flag("--resume", settings.resumes, "Go on from the checkpoint. Give the other options as before");
}

void apply_training_options(const CLI::App& app, const std::string& program, TrainingSettings& settings,
                            const NamedFile& weights, std::vector<NamedFile> files) {
  settings.device = chosen_device(app);
  settings.keeps_last_checkpoint = !settings.checkpoint.empty();
  if (settings.checkpoint.empty())
    settings.checkpoint = (settings.save.empty() ? program : settings.save) + ".checkpoint";
  if (settings.epochs == 0 && app.count("--save") == 0) settings.save.clear();
  files.insert(files.end(), {{"--checkpoint", settings.checkpoint},
                             {"--save", settings.save},
                             {"--report", settings.report},
                             {"--log", settings.log}});
  check_distinct_files(files);
  check_distinct_files(
      {weights, {"--checkpoint", settings.checkpoint}, {"--report", settings.report}, {"--log", settings.log}});
  set_num_threads(settings.threads);
  manual_seed(settings.seed);
}

train::History fit(const train::Network& network, const Recipe& recipe, const datasets::Dataset& data,
                   const std::optional<datasets::Dataset>& validation, const TrainingSettings& settings) {
  std::cout << "device: " << settings.device << '\n';
  if (settings.resumes && !std::filesystem::exists(settings.checkpoint))
    std::cout << "there is no " << settings.checkpoint << " yet, so this run starts anew\n";
  const datasets::Shard shard = recipe.world.shard();
  const int64_t rest = data.size() % (settings.batch_size * shard.count);
  const datasets::Loader loader(data, {.batch_size = settings.batch_size,
                                       .shuffle = true,
                                       .drop_last = recipe.drops_lone_sample && rest < int64_t{2} * shard.count,
                                       .device = settings.device,
                                       .num_workers = settings.workers,
                                       .seed = settings.seed,
                                       .shard = shard});
  optim::AdamW optimizer(network.module.parameters(),
                         {.lr = settings.lr, .weight_decay = recipe.weight_decay.value_or(0)});
  std::optional<optim::OneCycleLR> schedule;
  if (recipe.weight_decay)
    schedule.emplace(optimizer, settings.lr, std::max<int64_t>(settings.epochs * loader.size(), 1));
  std::vector<train::Callback> callbacks{train::progress_bar()};
  if (!settings.log.empty()) callbacks.push_back(train::csv_log(settings.log));
  if (!settings.tensorboard.empty()) callbacks.push_back(train::tensorboard_log(settings.tensorboard));

  return train::fit(network, optimizer, loader,
                    {.epochs = settings.epochs,
                     .validation = validation ? std::optional(settings.loader_of(*validation)) : std::nullopt,
                     .schedule = schedule ? &*schedule : nullptr,
                     .autocast = settings.autocast,
                     .capture = true,
                     .checkpoint = settings.checkpoint,
                     .resume = settings.resumes,
                     .save_every = settings.save_every,
                     .save_at_end = settings.keeps_last_checkpoint,
                     .identity = identity_of(recipe, settings),
                     .handle_signals = true,
                     .callbacks = callbacks,
                     .world = recipe.world});
}

void save_model(const train::ModelFile& file, const TrainingSettings& settings) {
  if (settings.save.empty()) return;
  file.save(settings.save);
  std::cout << "saved " << settings.save << '\n';
}

void save_report(const train::Report& report, const TrainingSettings& settings) {
  if (settings.report.empty()) return;
  train::write_report(settings.report, report);
  std::cout << "wrote " << settings.report << '\n';
}

train::ModelFile load_model(const std::string& path, const std::string& program) {
  train::ModelFile file = train::ModelFile::load(path);
  if (file.metadata["program"] != program) throw Error(path + " is not a model that " + program + " saved");
  return file;
}

Tensor finite(const Tensor& outputs) {
  if (all(isfinite(outputs)).item<bool>()) return outputs;
  throw Error("the model's outputs are not finite, so it was not saved; train with a smaller --lr");
}

train::Predictions predict(const train::Network& network, const datasets::Dataset& data,
                           const TrainingSettings& settings) {
  const auto [outputs, targets] = train::predict(network, settings.loader_of(data));
  return {finite(outputs), targets};
}

std::string percent(double share) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(2) << 100 * share << '%';
  return text.str();
}

std::string accuracy_of(const train::Predictions& predictions) {
  return percent(train::accuracy(predictions.outputs, {.inputs = {}, .targets = predictions.targets}).item<double>());
}

int exit_status_for(const std::exception& error) {
  const std::string message = error.what();
  // Each in one piece, since several processes may print at once.
  if (dynamic_cast<const train::Interrupted*>(&error) != nullptr) {
    std::cout << '\n' + message + "; add --resume to go on\n";
    return 128 + SIGINT;
  }
  const bool can_resume = dynamic_cast<const train::UnfinishedRun*>(&error) != nullptr;
  std::cerr << "error: " + message + (can_resume ? " (the flag is --resume)\n" : "\n");
  return 1;
}

}  // namespace examples
