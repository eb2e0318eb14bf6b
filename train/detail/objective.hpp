#pragma once

#include <ebb/tensor/grad_mode.hpp>
#include <ebb/train/evaluate.hpp>

namespace ebb::detail {

/// A network with its loss, and the defaults for what the options leave out.
class Objective {
 public:
  Objective(std::string_view op, train::Network network, train::EvaluateOptions options);

  struct Result {
    Tensor outputs;
    Tensor loss;
  };
  Result operator()(const datasets::Batch& batch) const;
  double count(const datasets::Batch& batch) const;
  /// Of all processes together.
  train::Metrics evaluate(const datasets::Loader& loader) const;

 private:
  std::string_view op_;
  train::Network network_;
  train::EvaluateOptions options_;
};

int64_t samples_in(const datasets::Batch& batch);

/// That a loader gives this process its own part, or with `may_be_whole` all.
void check_shard(std::string_view op, const datasets::Loader& loader, const train::Team& team, bool may_be_whole);

/// The mode of each module of a model.
class Modes {
 public:
  explicit Modes(nn::Module& model);
  void restore() const;

 private:
  std::vector<std::pair<nn::Module*, bool>> modes_;
};

/// Puts a model in evaluation mode, and then each of its modules back in its own.
class EvaluationScope {
 public:
  explicit EvaluationScope(nn::Module& model) : earlier_(model) { model.eval(); }
  ~EvaluationScope() { earlier_.restore(); }  // NOLINT(bugprone-exception-escape): eval() would have thrown
  EvaluationScope(const EvaluationScope&) = delete;
  EvaluationScope& operator=(const EvaluationScope&) = delete;

 private:
  Modes earlier_;
  NoGrad no_grad_;
};

}  // namespace ebb::detail
