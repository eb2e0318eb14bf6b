#pragma once

#include <ebb/datasets/dataset.hpp>
#include <iterator>

namespace ebb::datasets {

struct LoaderOptions {
  int64_t batch_size = 1;
  /// Draws a new order for each pass, from the stream that manual_seed() sets.
  bool shuffle = false;
  /// Leaves out a last batch that is smaller than the others.
  bool drop_last = false;
  /// Where the batches go. By default they stay on the dataset's device.
  std::optional<Device> device{};
};

struct Batch {
  Tensor inputs;
  Tensor targets;
};

/// Cuts a dataset into batches, each a copy: `for (auto [x, y] : loader)` is one epoch.
class Loader {
 public:
  /// One pass. It is valid while its loader is.
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    Batch operator*() const { return loader_->batch(order_, index_); }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    void operator++(int) { ++index_; }
    bool operator==(std::default_sentinel_t /*end*/) const { return index_ >= loader_->size(); }

   private:
    friend Loader;
    Iterator(const Loader& loader, Tensor order) : loader_(&loader), order_(std::move(order)) {}

    const Loader* loader_;
    Tensor order_;
    int64_t index_ = 0;
  };

  explicit Loader(TensorDataset dataset, const LoaderOptions& options = {});

  /// The number of batches in a pass.
  int64_t size() const;
  Iterator begin() const;
  static std::default_sentinel_t end() { return {}; }

 private:
  Batch batch(const Tensor& order, int64_t index) const;

  TensorDataset dataset_;
  LoaderOptions options_;
};

}  // namespace ebb::datasets
