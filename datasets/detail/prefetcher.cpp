#include <ebb/datasets/detail/prefetcher.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/threads.hpp>
#include <system_error>

namespace ebb::detail {

Prefetcher::Prefetcher(Make make, Range batches, int workers, int64_t ahead)
    : make_(std::move(make)), unrequested_(batches) {
  for (int64_t i = 0; i < std::min(ahead, batches.size()); ++i) request_next();
  try {
    for (int i = 0; i < workers; ++i) workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  } catch (const std::system_error& error) {
    fail("Loader", "the system could start only ", workers_.size(), " of ", workers, " workers: ", error.what());
  }
}

std::future<datasets::Batch> Prefetcher::take() {
  if (unrequested_.size() > 0) request_next();
  std::future<datasets::Batch> next = std::move(results_.front());
  results_.pop_front();
  return next;
}

void Prefetcher::request_next() {
  const std::scoped_lock lock(mutex_);
  results_.push_back(tasks_.emplace_back([this, index = unrequested_.begin++] { return make_(index); }).get_future());
  has_tasks_.notify_one();
}

void Prefetcher::work(const std::stop_token& stop) {
  keep_work_on_this_thread();
  while (true) {
    std::unique_lock lock(mutex_);
    has_tasks_.wait(lock, stop, [&] { return !tasks_.empty(); });
    if (stop.stop_requested()) return;
    std::packaged_task<datasets::Batch()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace ebb::detail
