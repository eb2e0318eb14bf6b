#pragma once

#include <ebb/train/evaluate.hpp>
#include <filesystem>

namespace ebb::train {

/// One entry for each finished epoch: "loss", "lr", and the validation's results with "val_" in front.
using History = std::vector<Metrics>;

/// Where a run stands. The figures are those of all processes together.
struct Status {
  const History& history;
  /// As many as the run may take.
  int64_t epochs;
  int64_t steps_per_epoch;
  /// Whether this is the first process, or the only one. Callbacks run in all.
  bool is_main;
  /// The optimizer's steps so far, with those before a resume.
  int64_t step = 0;
  /// Of the latest step: its loss, the first group's learning rate, and its number of samples.
  double loss = 0;
  double lr = 0;
  int64_t samples = 0;
  /// The mean loss of the latest step's epoch so far.
  double epoch_loss = 0;
  /// Set it to end the run after this step or epoch, in every process.
  bool stop = false;
};

/// What fit() calls as it goes. Any of them may be empty.
struct Callback {
  /// After any resume.
  std::function<void(Status&)> on_start{};
  std::function<void(Status&)> on_step{};
  /// Before an epoch's results go into the history. It may add some, which `monitor` can name.
  std::function<void(Status&, Metrics&)> on_validation{};
  /// The history ends with this epoch.
  std::function<void(Status&)> on_epoch{};
  /// Unless the run has thrown. With keep_best, the model has its best weights.
  std::function<void(Status&)> on_end{};
};

/// Prints to standard output: a bar on a terminal and otherwise four lines an epoch, and each validation's results.
[[nodiscard]] Callback progress_bar();

/// Keeps the history in a CSV file, with a row for each epoch.
[[nodiscard]] Callback csv_log(const std::filesystem::path& path);

/// Writes an event file for TensorBoard into `folder`: each step's loss and rate, and each epoch's results.
[[nodiscard]] Callback tensorboard_log(const std::filesystem::path& folder);

}  // namespace ebb::train
