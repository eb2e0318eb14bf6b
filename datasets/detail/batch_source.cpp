#include <algorithm>
#include <ebb/datasets/detail/batch_source.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/random.hpp>
#include <limits>

namespace ebb::detail {

using datasets::Batch;
using datasets::Sample;

namespace {

/// A part that every sample leaves undefined stays so.
template <class Part>
Tensor stacked(const std::vector<Sample>& samples, const Part& part, std::span<const int64_t> indices) {
  const auto describe = [](const Tensor& tensor) {
    return tensor.defined() ? join({tensor.dtype(), tensor.shape()}) : "nothing";
  };
  const std::string first = describe(std::invoke(part, samples[0]));
  Tensors tensors;
  for (size_t i = 0; i < samples.size(); ++i) {
    tensors.push_back(std::invoke(part, samples[i]));
    check(describe(tensors[i]) == first, "Loader", "sample ", indices[i], " has ", describe(tensors[i]),
          " where sample ", indices[0], " has ", first, "; make them alike, or give a collate_fn");
  }
  return tensors[0].defined() ? stack(tensors) : Tensor();
}

Batch collate(const std::vector<Sample>& samples, std::span<const int64_t> indices) {
  Batch batch{stacked(samples, &Sample::inputs, indices), stacked(samples, &Sample::targets, indices)};
  size_t extras = 0;
  for (const Sample& sample : samples) extras = std::max(extras, sample.extras.size());
  for (size_t i = 0; i < extras; ++i) {
    const auto extra = [i](const Sample& sample) { return i < sample.extras.size() ? sample.extras[i] : Tensor(); };
    batch.extras.push_back(stacked(samples, extra, indices));
  }
  return batch;
}

}  // namespace

BatchSource::BatchSource(datasets::Dataset dataset, datasets::LoaderOptions options)
    : dataset_(std::move(dataset)), options_(std::move(options)) {
  constexpr int kMaxWorkers = 256;
  check(options_.batch_size > 0, "Loader", "batch_size must be positive, got ", options_.batch_size);
  check(options_.num_workers >= 0 && options_.num_workers <= kMaxWorkers, "Loader", "num_workers must be 0 to ",
        kMaxWorkers, ", got ", options_.num_workers);
  check(options_.prefetch_factor > 0, "Loader", "prefetch_factor must be positive, got ", options_.prefetch_factor);
  check(samples() >= 0, "Loader", "the dataset's size is ", samples());
  const auto [rank, count] = options_.shard;
  check(rank >= 0 && rank < count, "Loader", "there is no shard ", rank, " among ", count);
  check(samples() == 0 || samples() >= count, "Loader", samples(), " samples are too few for ", count, " shards");
  check(options_.batch_size <= std::numeric_limits<int64_t>::max() / count, "Loader", "batch_size is too large");
  if (count > 1) options_.seed = options_.seed.value_or(0);
}

int64_t BatchSource::batches() const {
  const bool has_short_batch = !options_.drop_last && samples() % whole_batch_size() >= options_.shard.count;
  return samples() / whole_batch_size() + (has_short_batch ? 1 : 0);
}

PassPlan BatchSource::draw_plan(int64_t epoch) const {
  constexpr uint64_t kSpread = 0x9e3779b97f4a7c15;  // so that neighbouring seeds share no pass
  std::optional<LocalSeed> own_stream;
  if (options_.seed) own_stream.emplace(*options_.seed + kSpread * static_cast<uint64_t>(epoch + 1));
  return {options_.shuffle ? randperm(samples()) : Tensor(),
          picks_from_memory() ? 0 : randint(0, std::numeric_limits<int64_t>::max(), {}).item<int64_t>()};
}

Range BatchSource::positions_of(int64_t index) const {
  const int64_t first = index * whole_batch_size();
  const bool takes_the_rest = index + 1 == batches() && !options_.drop_last;
  const Range own =
      share_of(takes_the_rest ? samples() - first : whole_batch_size(), options_.shard.count, options_.shard.rank);
  return {first + own.begin, first + own.end};
}

Batch BatchSource::read(const PassPlan& plan, int64_t index) const {
  const auto [first, end] = positions_of(index);
  const Tensor indices = plan.order.defined() ? plan.order.slice(0, first, end) : arange(first, end);
  if (picks_from_memory()) {
    const Tensor rows = dataset_.rows_.defined() ? index_select(dataset_.rows_, 0, indices) : indices;
    const auto pick = [&](const Tensor& all) { return index_select(all, 0, rows.to(all.device())); };
    Batch batch{pick(dataset_.tensors_->inputs), pick(dataset_.tensors_->targets)};
    std::ranges::transform(dataset_.tensors_->extras, std::back_inserter(batch.extras), pick);
    return batch;
  }
  const LocalSeed own_stream(static_cast<uint64_t>(plan.seed) +
                             static_cast<uint64_t>(index * options_.shard.count + options_.shard.rank));
  const std::vector<int64_t> list = indices.to_vector<int64_t>();
  std::vector<Sample> samples;
  samples.reserve(list.size());
  for (const int64_t sample : list) samples.push_back(dataset_.get(sample));
  return options_.collate_fn ? options_.collate_fn(samples) : collate(samples, list);
}

Batch BatchSource::deliver(const Batch& batch) const {
  const auto moved = [&](const Tensor& tensor) {
    return options_.device && tensor.defined() ? tensor.to(*options_.device) : tensor;
  };
  const Tensor inputs = moved(batch.inputs);
  const bool transforms = picks_from_memory() && dataset_.tensors_->transform;
  Batch delivered{transforms ? dataset_.tensors_->transform(inputs) : inputs, moved(batch.targets)};
  std::ranges::transform(batch.extras, std::back_inserter(delivered.extras), moved);
  return delivered;
}

}  // namespace ebb::detail
