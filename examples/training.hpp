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

/// The processes that train together, of which only the first saves and validates. By default, this one alone.
/// These are functions so that only the programs that set them link MPI.
struct Team {
  datasets::Shard shard{};
  std::function<void(int64_t samples)> average_gradients = [](int64_t) {};
  std::function<void(const Tensor&)> all_reduce = [](const Tensor&) {};

  bool leads() const { return shard.rank == 0; }
  /// Waits for all processes.
  std::vector<double> sum(const std::vector<double>& own) const {
    const Tensor values = tensor(own);
    all_reduce(values);
    return values.to_vector<double>();
  }
};

struct Recipe {
  /// With it, AdamW on a one-cycle schedule. Without it, Adam at a constant rate.
  std::optional<double> weight_decay;
  /// Batch norm cannot train on a last batch of one sample.
  bool drops_lone_sample = false;
  /// What the inputs and outputs stand for, such as the classes. A run resumes only with the same.
  std::vector<std::string> meaning{};
  Team team{};
};

/// Saves a checkpoint from time to time. On Ctrl-C it saves one, and throws Interrupted.
History train(const Network& network, const Recipe& recipe, const datasets::Dataset& data,
              const std::optional<datasets::Dataset>& validation, const TrainingSettings& settings);

struct Interrupted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Prints what ended the program.
int exit_status_for(const std::exception& error);

/// Throws unless all are finite. `what` names them.
Tensor finite(const Tensor& values, const std::string& what = "outputs");
/// "12.34%"
std::string percent(double share);

}  // namespace examples
