#pragma once

// Running a model over a loader without training it. Both functions put the model in evaluation mode while they run.

#include <ebb/tensor/autocast.hpp>
#include <ebb/train/team.hpp>
#include <map>

namespace ebb::train {

using datasets::Batch;

/// A model, and the way to call it on a batch.
struct Network {
  /// Calls `model(batch.inputs)`.
  template <std::derived_from<nn::Module> Model>
  Network(Model& model)
      : module(model), forward([&model](const Batch& batch) -> Tensor { return model(batch.inputs); }) {}
  Network(nn::Module& model, std::function<Tensor(const Batch&)> call)
      : module(model), forward(std::move(call)), sees_extras(true) {}

  nn::Module& module;
  std::function<Tensor(const Batch&)> forward;
  bool sees_extras = false;
};

/// A loss or a metric: the mean over one batch, as a tensor of one element.
using Measure = std::function<Tensor(const Tensor& outputs, const Batch& batch)>;
/// How many terms a batch's mean has, which is its weight among the batches.
using Count = std::function<double(const Batch& batch)>;
/// Results by their names.
using Metrics = std::map<std::string, double>;

/// The share of the targets that have the largest output along dimension 1. Targets of -100 are left out.
[[nodiscard]] Tensor accuracy(const Tensor& outputs, const Batch& batch);

/// For evaluate(). FitOptions describes them.
struct EvaluateOptions {
  Measure loss{};
  Count count{};
  std::map<std::string, Measure> metrics{};
  std::optional<DType> autocast{};
  Team world{};
};

/// The means of "loss" and of the metrics. With the default loss, integer targets also give "accuracy".
Metrics evaluate(const Network& network, const datasets::Loader& loader, const EvaluateOptions& options = {});

/// What predict() gives, in the loader's order and on the CPU.
struct Predictions {
  Tensor outputs;
  /// Undefined if the batches have none.
  Tensor targets;
};

Predictions predict(const Network& network, const datasets::Loader& loader);

}  // namespace ebb::train
