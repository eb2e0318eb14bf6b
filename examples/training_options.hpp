#pragma once

#include "options.hpp"
#include "training.hpp"

namespace examples {

/// The defaults are those that `settings` has now.
inline void add_training_options(CLI::App& app, TrainingSettings& settings) {
  app.add_option("--epochs", settings.epochs, "Passes over the training set; 0 only evaluates")->check(at_least(0));
  app.add_option("--batch-size", settings.batch_size, "Samples in a step")->check(at_least(1));
  app.add_option("--lr", settings.lr, "The learning rate, or on a schedule its peak");
  app.add_option("--seed", settings.seed, "For the first weights, the split and the shuffling");
  add_device_option(app);
  app.add_option("--threads", settings.threads, "Of the CPU. The results do not depend on it");
  const auto add_file = [&](const char* name, std::string& path, const char* description) {
    app.add_option(name, path, description)->type_name("FILE")->check(check_can_be_saved);
  };
  add_file("--save", settings.save, "Write the model as safetensors");
  add_file("--report", settings.report, "Write a page of HTML about a classifier");
  add_file("--checkpoint", settings.checkpoint,
           "Where the run's state goes (default: --save's name, followed by .checkpoint)");
  app.add_option("--save-every", settings.save_every, "Seconds between checkpoints. Ctrl-C saves one too")
      ->check(CLI::NonNegativeNumber);
  app.add_flag("--resume", settings.resumes, "Go on from the checkpoint. Give the other options as before");
}

/// After parsing: completes the settings, and sets the threads and the seed. No output may replace one of `files`,
/// and none but --save the `weights` that the run starts from.
inline void apply_training_options(const CLI::App& app, const std::string& program, TrainingSettings& settings,
                                   const NamedFile& weights, std::vector<NamedFile> files = {}) {
  settings.device = chosen_device(app);
  settings.keeps_last_checkpoint = !settings.checkpoint.empty();
  if (settings.checkpoint.empty())
    settings.checkpoint = (settings.save.empty() ? program : settings.save) + ".checkpoint";
  if (settings.epochs == 0 && app.count("--save") == 0) settings.save.clear();
  files.insert(files.end(),
               {{"--checkpoint", settings.checkpoint}, {"--save", settings.save}, {"--report", settings.report}});
  check_distinct_files(files);
  check_distinct_files({weights, {"--checkpoint", settings.checkpoint}, {"--report", settings.report}});
  set_num_threads(settings.threads);
  manual_seed(settings.seed);
}

}  // namespace examples
