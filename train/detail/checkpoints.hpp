#pragma once

#include <chrono>
#include <ebb/train/fit.hpp>

namespace ebb::detail {

/// A run's checkpoint file. It refuses to resume another run's, and to overwrite an unfinished one.
class Checkpoints {
 public:
  using Metadata = std::map<std::string, std::string>;

  /// `identity` is all that must stay the same for the file to belong to the run. An empty value matches any.
  Checkpoints(const train::FitOptions& options, std::vector<CheckpointPart> parts, Metadata identity);

  bool exists() const;
  void resume();
  /// Before a new run: throws if the file is one that could go on.
  void claim();
  /// Makes the folder, and finds now what would make a save fail later.
  void prepare() const;

  /// An earlier run's file is replaced after the first step, or this run could be killed and then resume as that one.
  bool is_due() const { return is_of_earlier_run_ || Clock::now() - last_save_ >= interval_; }
  void save(bool is_finished);

 private:
  using Clock = std::chrono::steady_clock;

  Metadata stored_metadata() const;

  std::filesystem::path path_;
  std::string context_;
  std::chrono::duration<double> interval_;
  std::vector<CheckpointPart> parts_;
  Metadata identity_;
  bool is_of_earlier_run_ = false;
  Clock::time_point last_save_ = Clock::now();
};

}  // namespace ebb::detail
