#pragma once

#include <ebb/datasets/detail/batch_source.hpp>
#include <ebb/datasets/detail/prefetcher.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <mutex>
#include <tuple>

namespace ebb::detail {

/// Where a loader stands. Of several passes at once, it follows the latest.
struct LoaderProgress {
  /// The caller holds the mutex.
  void end_pass() {
    if (plan) ++epoch;
    plan.reset();
    position = 0;
    resumes = was_left = false;
  }

  std::mutex mutex;
  int64_t epoch = 0;
  std::shared_ptr<const PassPlan> plan;  // of the pass under way
  int64_t position = 0;
  bool resumes = false;
  bool was_left = false;  // early, and its iterators are gone
};

/// One pass through the batches, which the copies of an iterator share.
class LoaderPass {
 public:
  /// The caller holds the progress's mutex.
  LoaderPass(std::shared_ptr<const BatchSource> source, std::shared_ptr<LoaderProgress> progress)
      : source_(std::move(source)),
        progress_(std::move(progress)),
        plan_(progress_->plan),
        index_(progress_->position) {
    if (const datasets::LoaderOptions& options = source_->options(); options.num_workers > 0) {
      prefetcher_ = std::make_unique<Prefetcher>([this](int64_t index) { return source_->read(*plan_, index); },
                                                 Range{index_, source_->batches()}, options.num_workers,
                                                 int64_t{options.num_workers} * options.prefetch_factor);
    }
  }

  ~LoaderPass() {
    abandon_if_orphaned();
    const std::scoped_lock lock(progress_->mutex);
    if (progress_->plan == plan_) progress_->was_left = true;
  }
  LoaderPass(const LoaderPass&) = delete;
  LoaderPass& operator=(const LoaderPass&) = delete;

  bool is_over() const { return index_ >= source_->batches(); }

  datasets::Batch batch() {
    refuse_while_frozen("Loader", "take the batch outside, and pass it as arguments");
    if (is_over()) throw Error("Loader: the pass has no more batches");
    abandon_if_orphaned();
    if (!batch_) batch_ = source_->deliver(prefetcher_ ? prefetched().get() : source_->read(*plan_, index_));
    report(index_ + 1);
    return *batch_;
  }

  void advance() {
    if (is_over()) return;
    abandon_if_orphaned();
    if (prefetcher_) prefetched();
    prefetched_ = {};
    batch_.reset();
    ++index_;
    report_and_end_if_over();
  }

  void report_and_end_if_over() const {
    report(index_);
    const std::scoped_lock lock(progress_->mutex);
    if (is_over() && progress_->plan == plan_) progress_->end_pass();
  }

 private:
  /// After a fork(), the child reads the rest of the pass itself.
  void abandon_if_orphaned() {
    if (prefetcher_ && prefetcher_->is_orphaned()) std::ignore = prefetcher_.release();
  }

  const std::shared_future<datasets::Batch>& prefetched() {
    if (!prefetched_.valid()) prefetched_ = prefetcher_->take();
    return prefetched_;
  }

  void report(int64_t position) const {
    const std::scoped_lock lock(progress_->mutex);
    if (progress_->plan == plan_) progress_->position = position;
  }

  std::shared_ptr<const BatchSource> source_;
  std::shared_ptr<LoaderProgress> progress_;
  std::shared_ptr<const PassPlan> plan_;
  int64_t index_;
  std::optional<datasets::Batch> batch_;
  std::shared_future<datasets::Batch> prefetched_;
  std::unique_ptr<Prefetcher> prefetcher_;
};

}  // namespace ebb::detail
