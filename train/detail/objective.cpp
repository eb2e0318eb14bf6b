#include <ebb/nn/loss.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/train/detail/objective.hpp>

namespace ebb::detail {

using datasets::Batch;

namespace {

bool has_classes(const Batch& batch) {
  return batch.targets.defined() && !is_floating_point(batch.targets.dtype()) && !is_complex(batch.targets.dtype());
}

Tensor default_loss(std::string_view op, const Tensor& outputs, const Batch& batch) {
  const Tensor& targets = batch.targets;
  check(targets.defined(), op, "the batches have no targets; give the option loss");
  if (has_classes(batch)) {
    // Over one class the loss is always 0.
    check(outputs.dim() > 1 && outputs.size(1) > 1, op,
          "integer targets are classes, and need an output for each; got shape ", outputs.shape(),
          ". Convert the targets to regress them, or give the option loss");
    return nn::cross_entropy(outputs, targets.to(DType::i64));
  }
  const Tensor guesses = outputs.dim() == targets.dim() + 1 && outputs.size(-1) == 1 ? outputs.squeeze(-1) : outputs;
  check(guesses.shape() == targets.shape(), op, "outputs of shape ", outputs.shape(), " do not fit ", targets.dtype(),
        " targets of shape ", targets.shape(), "; classes must be integers");
  return nn::mse_loss(guesses, targets);
}

}  // namespace

Objective::Objective(std::string_view op, train::Network network, train::EvaluateOptions options)
    : op_(op), network_(std::move(network)), options_(std::move(options)) {
  check(!options_.metrics.contains("loss"), op, "a metric cannot be named \"loss\"");
}

Objective::Result Objective::operator()(const Batch& batch) const {
  check(batch.extras.empty() || network_.sees_extras || options_.loss, op_,
        "nothing uses the batches' extras; give the model as {model, function of a Batch}, or give the option loss");
  std::optional<Autocast> autocast;
  if (options_.autocast) autocast.emplace(AutocastOptions{*options_.autocast});
  const Tensor outputs = network_.forward(batch);
  const Tensor loss = options_.loss ? options_.loss(outputs, batch) : default_loss(op_, outputs, batch);
  check(loss.numel() == 1, op_, "the loss must be the batch's mean, but has shape ", loss.shape());
  return {outputs, loss};
}

double Objective::count(const Batch& batch) const {
  if (options_.count) {
    const double count = options_.count(batch);
    check(count >= 0, op_, "a batch's count cannot be ", count);
    return count;
  }
  if (!has_classes(batch)) return static_cast<double>(samples_in(batch));
  return sum(batch.targets.to(DType::i64) != nn::CrossEntropyOptions().ignore_index).item<double>();
}

train::Metrics Objective::evaluate(const datasets::Loader& loader) const {
  check(loader.size() > 0, op_, "there is no batch to evaluate");
  const EvaluationScope scope(network_.module);
  std::map<std::string, train::Measure> measures = options_.metrics;
  train::Metrics sums{{"loss", 0}};
  double total = 0;
  for (const Batch& batch : loader) {
    if (!options_.loss && has_classes(batch)) measures.try_emplace("accuracy", train::accuracy);
    const double weight = count(batch);
    if (weight == 0) continue;
    const auto [outputs, loss] = (*this)(batch);
    total += weight;
    sums["loss"] += weight * loss.item<double>();
    for (const auto& [name, measure] : measures) {
      const Tensor value = measure(outputs, batch);
      check(value.numel() == 1, op_, "the metric \"", name, "\" must be the batch's mean, but has shape ",
            value.shape());
      sums[name] += weight * value.item<double>();
    }
  }
  for (const auto& [name, measure] : measures) sums.try_emplace(name, 0);
  total = options_.world.sum({total})[0];
  for (auto& [name, value] : sums) value = options_.world.sum({value})[0] / total;
  return sums;
}

int64_t samples_in(const Batch& batch) {
  for (const Tensor& tensor : {batch.targets, batch.inputs}) {
    if (tensor.defined() && tensor.dim() > 0) return tensor.size(0);
  }
  return 1;
}

void check_shard(std::string_view op, const datasets::Loader& loader, const train::Team& team, bool may_be_whole) {
  const datasets::Shard own = loader.options().shard;
  if (may_be_whole && own.count == 1) return;
  check(own.count == team.shard().count && own.rank == team.shard().rank, op, "a loader has shard ", own.rank, " of ",
        own.count, ", but this is process ", team.shard().rank, " of ", team.shard().count,
        "; give the loader {.shard = world.shard()}, and this call {.world = world}");
}

Modes::Modes(nn::Module& model) {
  for (const auto& [name, module] : model.named_modules()) modes_.emplace_back(module, module->is_training());
}

// Each module comes after the one that holds it.
void Modes::restore() const {
  for (const auto& [module, was_training] : modes_) {
    if (module->is_training() != was_training) module->train(was_training);
  }
}

}  // namespace ebb::detail
