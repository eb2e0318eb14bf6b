#pragma once

#include <chrono>

#include "training.hpp"

namespace examples {

/// A run's checkpoint file. It refuses to resume another run's, and to overwrite an unfinished one.
class Checkpoints {
 public:
  /// For epochs of `samples` in `steps`.
  Checkpoints(const Recipe& recipe, int64_t samples, int64_t steps, const TrainingSettings& settings,
              std::vector<CheckpointPart> parts);

  void add(CheckpointPart part) { parts_.push_back(std::move(part)); }

  /// Loads the file, if there is one.
  void resume();
  /// For a new run. It is done at once, or this run could be killed and then resume as the old one.
  void replace_finished();
  void save(bool is_finished);

  /// Whether the file is this run's.
  bool has_one() const { return has_one_; }
  bool is_due() const { return Clock::now() - last_save_ >= interval_; }

 private:
  using Clock = std::chrono::steady_clock;
  using Metadata = std::map<std::string, std::string>;

  Metadata stored_metadata() const;

  std::string path_;
  std::chrono::duration<double> interval_;
  std::vector<CheckpointPart> parts_;
  Metadata identity_;  // all that must stay the same for a checkpoint to belong to a run
  bool has_one_ = false;
  Clock::time_point last_save_ = Clock::now();
};

}  // namespace examples
