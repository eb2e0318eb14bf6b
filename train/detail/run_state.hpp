#pragma once

// What a run adds to its checkpoint.

#include <ebb/train/fit.hpp>

namespace ebb::detail {

/// The results so far.
struct RunLog {
  StateDict state_dict() const;
  static StateProblems check_state_dict(const StateDict& state);
  void load_state_dict(const StateDict& state);

  train::History history;
  double loss_sum = 0;  // of the epoch under way
  double count = 0;
};

/// A loader as it stood after the last whole step. The loader itself counts a batch as done once it has given it.
class LoaderPlace {
 public:
  explicit LoaderPlace(datasets::Loader loader);

  /// The batches of this epoch that were trained on.
  int64_t position() const { return position_; }
  datasets::Loader::Iterator begin_pass();
  void advance(int64_t batches) { position_ += batches; }
  void end_pass();

  StateDict state_dict() const;
  StateProblems check_state_dict(const StateDict& state) const { return loader_.check_state_dict(state); }
  void load_state_dict(const StateDict& state);

 private:
  datasets::Loader loader_;
  StateDict state_;
  int64_t position_ = 0;
};

/// A model's state, with or without what training cannot change.
class Weights {
 public:
  Weights(nn::Module& model, bool has_frozen) : model_(model), has_frozen_(has_frozen) {}

  StateDict state_dict() const;
  StateProblems check_state_dict(StateDict state) const;
  void load_state_dict(const StateDict& state) const { model_.load_state_dict(state, {.strict = has_frozen_}); }

 private:
  /// What is left out.
  StateDict frozen() const;

  nn::Module& model_;
  bool has_frozen_;
};

/// A copy of a model's state on the CPU, or nothing yet.
class SavedWeights {
 public:
  explicit SavedWeights(const Weights& model) : model_(model) {}

  void take();
  void put_back() const;

  StateDict state_dict() const { return copy_; }
  StateProblems check_state_dict(const StateDict& state) const;
  void load_state_dict(const StateDict& state) { copy_ = state; }

 private:
  const Weights& model_;
  StateDict copy_;
};

/// Follows one result from epoch to epoch.
class Monitor {
 public:
  explicit Monitor(const train::FitOptions& options);

  double value_in(const train::Metrics& metrics) const;
  /// Tells whether the epoch is the best so far.
  bool add(const train::Metrics& metrics);
  bool is_out_of_patience() const { return options_.patience && epochs_since_best_ >= *options_.patience; }

 private:
  const train::FitOptions& options_;
  double sign_ = 1;  // makes lower better
  double best_ = std::numeric_limits<double>::infinity();
  int64_t epochs_since_best_ = 0;
};

}  // namespace ebb::detail
