#pragma once

// The training loop that the examples share.

#include <ebb/ebb.hpp>

namespace examples {

using namespace ebb;

struct TrainingSettings {
  int epochs;
  int64_t batch_size;
  double lr;
  uint64_t seed = 42;
  Device device = Device::cpu;
  int threads = get_num_threads();
  int workers = 0;
  std::string save{};
  std::string report{};
  std::string checkpoint{};
  bool keeps_last_checkpoint = false;
  bool resumes = false;
  double save_every = 60;
  /// Of several processes, only the first saves and validates.
  datasets::Shard shard{};
};

struct Network {
  template <std::derived_from<nn::Module> Model>
  Network(Model& model) : module(model), forward(std::ref(model)) {}

  nn::Module& module;
  datasets::Transform forward;
};

/// A network's outputs for a whole dataset, on the CPU. Integer targets are classes, and any others are regressed.
struct Evaluation {
  Tensor outputs, targets;

  double loss() const;
  double accuracy() const;
};

Evaluation evaluate(const Network& network, const datasets::Dataset& data, const TrainingSettings& settings);

/// One entry for each epoch. What was not measured is NaN.
struct History {
  std::vector<double> loss, validation_loss, validation_accuracy;
};

struct Recipe {
  /// With it, AdamW on a one-cycle schedule. Without it, Adam at a constant rate.
  std::optional<double> weight_decay;
  /// Batch norm cannot train on a last batch of one sample.
  bool drops_lone_sample = false;
  /// What the inputs and outputs stand for, such as the classes. A run resumes only with the same.
  std::vector<std::string> meaning{};
  /// Runs between the backward pass and the optimizer's step, with the size of the batch.
  std::function<void(int64_t)> after_backward{};
};

/// Saves a checkpoint from time to time. On Ctrl-C it saves one, and throws Interrupted.
History train(const Network& network, const Recipe& recipe, const datasets::Dataset& data,
              const std::optional<datasets::Dataset>& validation, const TrainingSettings& settings);

struct Interrupted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Prints what ended the program.
int exit_status_for(const std::exception& error);

/// Throws unless all of them are finite.
Tensor finite(const Tensor& values);
/// "12.34%"
std::string percent(double share);

}  // namespace examples
