#include <ebb/datasets/loader.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/observer.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/random.hpp>

namespace ebb::datasets {

using detail::check;

Loader::Loader(TensorDataset dataset, const LoaderOptions& options) : dataset_(std::move(dataset)), options_(options) {
  const Tensor& inputs = dataset_.inputs;
  const Tensor& targets = dataset_.targets;
  check(options.batch_size > 0, "Loader", "batch_size must be positive, got ", options.batch_size);
  check(inputs.defined() && targets.defined(), "Loader", "the dataset needs both inputs and targets");
  check(inputs.dim() > 0 && targets.dim() > 0 && inputs.size(0) == targets.size(0), "Loader", "inputs of shape ",
        inputs.shape(), " and targets of shape ", targets.shape(), " differ in their number of samples");
}

int64_t Loader::size() const {
  const bool has_short_batch = !options_.drop_last && dataset_.size() % options_.batch_size != 0;
  return dataset_.size() / options_.batch_size + (has_short_batch ? 1 : 0);
}

Loader::Iterator Loader::begin() const {
  return {*this, options_.shuffle ? randperm(dataset_.size()) : arange(dataset_.size())};
}

Batch Loader::batch(const Tensor& order, int64_t index) const {
  detail::refuse_while_recording("Loader", "take the batch outside, and pass it as arguments");
  const Tensor samples = order.slice(0, index * options_.batch_size).slice(0, 0, options_.batch_size);
  const auto pick = [&](const Tensor& all) {
    return index_select(all, 0, samples.to(all.device())).to(options_.device.value_or(all.device()));
  };
  const Tensor inputs = pick(dataset_.inputs);
  return {dataset_.transform ? dataset_.transform(inputs) : inputs, pick(dataset_.targets)};
}

}  // namespace ebb::datasets
