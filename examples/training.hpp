#pragma once

// The flags for training that the examples share, and the call of train::fit() that they make.

#include <ebb/ebb.hpp>
#include <ebb/train/train.hpp>

#include "options.hpp"

namespace examples {

using namespace ebb;

struct TrainingSettings {
  /// A loader that goes through `data` in order.
  datasets::Loader loader_of(const datasets::Dataset& data) const;

  int epochs;
  int64_t batch_size;
  double lr;
  uint64_t seed = 42;
  Device device = Device::cpu;
  int threads = get_num_threads();
  int workers = 0;
  std::optional<DType> autocast{};
  std::string save{};
  std::string report{};
  std::string log{};
  std::string tensorboard{};
  std::string checkpoint{};
  bool keeps_last_checkpoint = false;
  bool resumes = false;
  double save_every = 60;
};

/// The defaults are those that `settings` has now.
void add_training_options(CLI::App& app, TrainingSettings& settings);

/// After parsing: completes the settings, and sets the threads and the seed. No output may replace one of `files`,
/// and none but --save the `weights` that the run starts from.
void apply_training_options(const CLI::App& app, const std::string& program, TrainingSettings& settings,
                            const NamedFile& weights, std::vector<NamedFile> files = {});

struct Recipe {
  /// With it, AdamW on a one-cycle schedule. Without it, Adam at a constant rate.
  std::optional<double> weight_decay;
  /// Batch norm cannot train on a last batch of one sample.
  bool drops_lone_sample = false;
  /// What the inputs and outputs stand for, such as the classes. A run resumes only with the same.
  std::vector<std::string> meaning{};
  train::Team world{};
};

train::History fit(const train::Network& network, const Recipe& recipe, const datasets::Dataset& data,
                   const std::optional<datasets::Dataset>& validation, const TrainingSettings& settings);

/// These do what --save and --report ask for, if anything, and say so.
void save_model(const train::ModelFile& file, const TrainingSettings& settings);
void save_report(const train::Report& report, const TrainingSettings& settings);
train::ModelFile load_model(const std::string& path, const std::string& program);

/// Throws unless all of a model's outputs are finite.
Tensor finite(const Tensor& outputs);
train::Predictions predict(const train::Network& network, const datasets::Dataset& data,
                           const TrainingSettings& settings);
/// "12.34%"
std::string percent(double share);
std::string accuracy_of(const train::Predictions& predictions);

/// Prints what ended the program.
int exit_status_for(const std::exception& error);

}  // namespace examples
