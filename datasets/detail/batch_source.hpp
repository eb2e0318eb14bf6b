#pragma once

#include <ebb/datasets/loader.hpp>
#include <ebb/tensor/core/range.hpp>

namespace ebb::detail {

/// All that is drawn for one pass over a dataset.
struct PassPlan {
  Tensor order;      // undefined if it is not shuffled
  int64_t seed = 0;  // for the draws within get()
};

/// Makes any batch of a pass.
class BatchSource {
 public:
  BatchSource(datasets::Dataset dataset, datasets::LoaderOptions options);

  const datasets::LoaderOptions& options() const { return options_; }
  int64_t samples() const { return dataset_.size(); }
  int64_t batches() const;
  /// Of all shards together.
  int64_t whole_batch_size() const { return options_.batch_size * options_.shard.count; }

  PassPlan draw_plan(int64_t epoch) const;
  /// On any thread, and in any order.
  datasets::Batch read(const PassPlan& plan, int64_t index) const;
  /// On the thread that uses the batch.
  datasets::Batch deliver(const datasets::Batch& batch) const;

 private:
  Range positions_of(int64_t index) const;
  bool picks_from_memory() const { return dataset_.tensors_ && !options_.collate_fn; }

  datasets::Dataset dataset_;
  datasets::LoaderOptions options_;
};

}  // namespace ebb::detail
