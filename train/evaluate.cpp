#include <ebb/nn/loss.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/train/detail/objective.hpp>

namespace ebb::train {

using namespace detail;

std::vector<double> Team::sum(std::vector<double> own) const {
  if (is_alone()) return own;
  const Tensor values = tensor(own, {DType::f64, Device::cpu});
  all_reduce_(values);
  return values.to_vector<double>();
}

Tensor accuracy(const Tensor& outputs, const Batch& batch) {
  check(outputs.dim() > 1 && outputs.size(1) > 1, "accuracy", "expected an output for each class, got shape ",
        outputs.shape(), "; for a single score, give a metric with its threshold");
  const Tensor guesses = argmax(outputs, 1);
  const Tensor targets = batch.targets.to(DType::i64);
  check(guesses.shape() == targets.shape(), "accuracy", "outputs of shape ", outputs.shape(),
        " do not fit targets of shape ", targets.shape());
  return sum(guesses == targets).to(widest_float(outputs.device())) /
         sum(targets != nn::CrossEntropyOptions().ignore_index);
}

Metrics evaluate(const Network& network, const datasets::Loader& loader, const EvaluateOptions& options) {
  check_shard("evaluate", loader, options.world, true);
  return Objective("evaluate", network, options).evaluate(loader);
}

Predictions predict(const Network& network, const datasets::Loader& loader) {
  check(loader.size() > 0, "predict", "the loader has no batch");
  const EvaluationScope scope(network.module);
  Tensors outputs;
  Tensors targets;
  for (const Batch& batch : loader) {
    outputs.push_back(network.forward(batch).to(Device::cpu));
    if (batch.targets.defined()) targets.push_back(batch.targets.to(Device::cpu));
  }
  return {cat(outputs), targets.empty() ? Tensor() : cat(targets)};
}

}  // namespace ebb::train
