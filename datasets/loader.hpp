#pragma once

#include <ebb/datasets/dataset.hpp>
#include <ebb/tensor/state_dict.hpp>
#include <iterator>

namespace ebb::detail {
class LoaderPass;
struct LoaderProgress;
}  // namespace ebb::detail

namespace ebb::datasets {

/// One of several processes that go through a dataset together.
struct Shard {
  int rank = 0;
  int count = 1;
};

/// For Loader.
struct LoaderOptions {
  int64_t batch_size = 1;
  /// Draws a new order for each pass, from the stream that manual_seed() sets.
  bool shuffle = false;
  /// Leaves out a last batch that is smaller than the others.
  bool drop_last = false;
  /// Where the batches go. By default they stay on the dataset's device.
  std::optional<Device> device{};
  /// Threads that read batches ahead, and call the dataset's get() at the same time. No batch depends on their number.
  int num_workers = 0;
  /// How many batches each of them may be ahead.
  int prefetch_factor = 2;
  /// Makes a batch of samples. By default they are stacked.
  std::function<Batch(const std::vector<Sample>&)> collate_fn{};
  /// Makes each pass depend on this and its epoch alone, and leaves the random stream as it is.
  std::optional<uint64_t> seed{};
  /// Gives this shard's part of batches of batch_size × count. A last one with fewer samples than shards joins the one
  /// before it. With several shards, `seed` defaults to 0, so that they agree on the order.
  Shard shard{};
};

/// Cuts a dataset into batches, each a copy: `for (auto [x, y] : loader)` is one epoch.
class Loader {
 public:
  /// One pass. Its workers stop when its last copy ends.
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    /// Throws what the dataset threw for this batch, on whichever thread that was.
    Batch operator*() const;
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t end) const;

   private:
    friend Loader;
    explicit Iterator(std::shared_ptr<detail::LoaderPass> pass) : pass_(std::move(pass)) {}

    std::shared_ptr<detail::LoaderPass> pass_;
  };

  explicit Loader(const Dataset& dataset, const LoaderOptions& options = {});
  explicit Loader(const TensorDataset& dataset, const LoaderOptions& options = {})
      : Loader(Dataset(dataset), options) {}

  /// The number of batches in a pass.
  int64_t size() const;
  /// The number of samples in the dataset.
  int64_t samples() const;
  /// Those that it was made with.
  const LoaderOptions& options() const;
  /// Starts a pass. After load_state_dict(), it goes on with the one that was under way.
  Iterator begin() const;
  static std::default_sentinel_t end() { return {}; }

  /// How many passes are over, or were left early.
  int64_t epoch() const;
  /// Gives up the rest of a pass that was left early. Until then, a loader that resumes from this state would read it.
  void end_pass() const;
  /// How many batches the pass under way has given.
  int64_t position() const;

  /// The epoch, and the order and position of the pass under way. A copy of a loader shares them.
  [[nodiscard]] StateDict state_dict() const;
  void load_state_dict(const StateDict& state);
  [[nodiscard]] StateProblems check_state_dict(const StateDict& state) const;

 private:
  std::shared_ptr<const detail::BatchSource> source_;
  std::shared_ptr<detail::LoaderProgress> progress_;
};

}  // namespace ebb::datasets
