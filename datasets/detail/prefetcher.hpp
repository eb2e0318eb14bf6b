#pragma once

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <ebb/datasets/dataset.hpp>
#include <ebb/tensor/core/range.hpp>
#include <future>
#include <mutex>
#include <thread>

namespace ebb::detail {

/// Threads that make batches ahead of their use.
class Prefetcher {
 public:
  using Make = std::function<datasets::Batch(int64_t)>;

  Prefetcher(Make make, Range batches, int workers, int64_t ahead);

  /// The next batch in order, or what making it threw.
  std::future<datasets::Batch> take();
  /// In the child of a fork(), the workers are gone. Nothing may then be asked of this, not even its destructor.
  bool is_orphaned() const { return getpid() != process_; }

 private:
  void request_next();
  void work(const std::stop_token& stop);

  pid_t process_ = getpid();
  Make make_;
  Range unrequested_;
  std::deque<std::future<datasets::Batch>> results_;
  std::mutex mutex_;
  std::condition_variable_any has_tasks_;
  std::deque<std::packaged_task<datasets::Batch()>> tasks_;
  std::vector<std::jthread> workers_;  // last, so that they stop first
};

}  // namespace ebb::detail
