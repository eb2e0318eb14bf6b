#include <cmath>
#include <ebb/datasets/dataset.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/random.hpp>
#include <numeric>

namespace ebb::datasets {

using namespace detail;

namespace {

void check_index(std::string_view op, int64_t index, int64_t size) {
  check(index >= 0 && index < size, op, "there is no sample ", index, " among ", size);
}

}  // namespace

void Batch::check_count(size_t count) const {
  check(count == 2 + extras.size(), "unpack", "the batch has ", 2 + extras.size(), " tensors, not ", count);
}

Dataset::Dataset(TensorDataset tensors) {
  const Tensor& inputs = tensors.inputs;
  const Tensor& targets = tensors.targets;
  check(inputs.defined() && targets.defined(), "Dataset", "the dataset needs both inputs and targets");
  check(inputs.dim() > 0 && targets.dim() > 0 && inputs.size(0) == targets.size(0), "Dataset", "inputs of shape ",
        inputs.shape(), " and targets of shape ", targets.shape(), " differ in their number of samples");
  size_ = tensors.size();
  for (const Tensor& extra : tensors.extras)
    check(extra.defined() && extra.dim() > 0 && extra.size(0) == size_, "Dataset", "each extra needs ", size_,
          " samples");
  get_ = [tensors](int64_t index) {
    const Tensor one = tensors.inputs.slice(0, index, index + 1).clone();
    Sample sample{(tensors.transform ? tensors.transform(one) : one)[0], tensors.targets[index].clone()};
    for (const Tensor& extra : tensors.extras) sample.extras.push_back(extra[index].clone());
    return sample;
  };
  tensors_ = std::move(tensors);
}

Sample Dataset::get(int64_t index) const {
  check_index("get", index, size_);
  return get_(index);
}

Dataset Dataset::subset(const Tensor& indices) const {
  check(indices.dim() == 1 && (indices.dtype() == DType::i64 || indices.dtype() == DType::i32), "subset",
        "expected a vector of i32 or i64, got ", indices.dtype(), indices.shape());
  const Tensor own = indices.to(Device::cpu).to(DType::i64).clone();
  for (const int64_t index : own.data<int64_t>()) check_index("subset", index, size_);
  Dataset part = *this;
  part.size_ = own.numel();
  part.get_ = [get = get_, own](int64_t index) { return get(own[index].item<int64_t>()); };
  part.rows_ = rows_.defined() ? index_select(rows_, 0, own) : own;
  return part;
}

Dataset Dataset::map(Transform transform) const {
  check(transform != nullptr, "map", "the function is empty");
  Dataset mapped = *this;
  mapped.tensors_.reset();
  mapped.get_ = [get = get_, transform = std::move(transform)](int64_t index) {
    const Sample sample = get(index);
    return Sample{transform(sample.inputs), sample.targets, sample.extras};
  };
  return mapped;
}

std::vector<Dataset> random_split(const Dataset& dataset, const std::vector<double>& fractions, uint64_t seed) {
  const double total = std::accumulate(fractions.begin(), fractions.end(), 0.0);
  check(std::abs(total - 1) < 1e-9, "random_split", "the fractions must add up to 1, got ", total);
  std::vector<int64_t> sizes;
  int64_t left = dataset.size();
  for (const double fraction : fractions) {
    check(fraction >= 0, "random_split", "a fraction cannot be negative, got ", fraction);
    sizes.push_back(std::min(static_cast<int64_t>(fraction * static_cast<double>(dataset.size())), left));
    left -= sizes.back();
  }
  for (size_t i = 0; left > 0; --left, ++i) ++sizes[i % sizes.size()];

  const LocalSeed own_stream(seed);
  Tensor order = randperm(dataset.size());
  std::vector<Dataset> parts;
  for (const int64_t size : sizes) {
    parts.push_back(dataset.subset(order.slice(0, 0, size)));
    order = order.slice(0, size);
  }
  return parts;
}

}  // namespace ebb::datasets
