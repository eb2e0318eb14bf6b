#pragma once

#include <ebb/optim/schedules.hpp>
#include <ebb/tensor/checkpoint_file.hpp>
#include <ebb/tensor/error.hpp>
#include <ebb/train/callbacks.hpp>

namespace ebb::train {

/// For fit(). C++ wants the fields that you set in this order.
struct FitOptions {
  int64_t epochs = 1;
  /// Evaluated after each epoch.
  std::optional<datasets::Loader> validation{};

  /// By default cross_entropy for integer targets, and mse_loss for any others.
  Measure loss{};
  /// By default the number of integer targets other than -100, or else of samples.
  Count count{};
  /// Further results of the validation.
  std::map<std::string, Measure> metrics{};

  /// Steps after each step of the optimizer.
  optim::LRScheduler* schedule = nullptr;
  /// Steps after each epoch.
  optim::LRScheduler* epoch_schedule = nullptr;
  /// Steps after each epoch, with the result that `monitor` names.
  optim::ReduceLROnPlateau* plateau = nullptr;

  /// The batches in a step. Their gradient is that of one batch with all their samples.
  int64_t accumulate = 1;
  /// The largest norm of all the gradients together.
  std::optional<double> clip_norm{};
  /// bf16 or f16, for the model and the loss.
  std::optional<DType> autocast{};
  /// Runs the step through capture(), which is faster.
  bool capture = false;

  /// The result that `patience`, `keep_best` and `plateau` go by.
  std::string monitor = "val_loss";
  /// It must be given unless the monitor is a loss or an accuracy.
  std::optional<bool> higher_is_better{};
  /// A smaller gain does not count.
  double min_delta = 0;
  /// Ends the run after this many epochs in a row without a gain.
  std::optional<int64_t> patience{};
  /// Gives the model the weights of its best epoch at the end.
  bool keep_best = false;

  /// Where the run's state is saved: from time to time, on a failure or a signal, and at the end.
  std::filesystem::path checkpoint{};
  /// Goes on from the checkpoint, if there is one. Without this, an unfinished one is an error.
  bool resume = false;
  /// In seconds.
  double save_every = 60;
  /// False saves at the end only if the file exists.
  bool save_at_end = true;
  /// False leaves frozen and quantized weights out of the checkpoint and of the best weights' copy. To resume, load the
  /// same ones again.
  bool save_frozen = true;
  /// Further things to save, such as a callback's state.
  std::vector<CheckpointPart> parts{};
  /// Settings of yours by their names. A checkpoint with other values is not resumed.
  std::map<std::string, std::string> identity{};
  /// For the time of the call, SIGINT and SIGTERM end the run after its step. A second one ends the process.
  bool handle_signals = false;

  std::vector<Callback> callbacks{};
  /// A distributed::World. The loader must then have its shard.
  Team world{};
};

/// What fit() throws after a signal, once it has saved the checkpoint.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// What it throws rather than overwrite the checkpoint of a run that could go on.
class UnfinishedRun : public Error {
 public:
  using Error::Error;
};

/// Trains the model, and leaves it in evaluation mode. docs/fit.md has the rules.
History fit(const Network& network, optim::Optimizer& optimizer, const datasets::Loader& loader,
            const FitOptions& options = {});

}  // namespace ebb::train
