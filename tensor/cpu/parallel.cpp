#include <omp.h>

#include <atomic>
#include <ebb/tensor/cpu/parallel.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <exception>
#include <mutex>

namespace ebb {
namespace {

constexpr int kMaxThreads = 1024;
std::atomic<int> chosen_threads = 0;

}  // namespace

void set_num_threads(int count) {
  detail::check(count >= 1 && count <= kMaxThreads, "set_num_threads", "expected 1 to ", kMaxThreads, ", got ", count);
  chosen_threads = count;
}

int get_num_threads() {
  const int count = chosen_threads;
  return count > 0 ? count : omp_get_max_threads();
}

void detail::cpu::run_team(int64_t count, int threads, const std::function<void(Range, int)>& body) {
  std::mutex mutex;
  std::exception_ptr failure;
  int failed_thread = threads;
#pragma omp parallel num_threads(threads)
  {
    // Inside a caller's own parallel region the team may be smaller than was asked.
    const int thread = omp_get_thread_num();
    try {
      body(share_of(count, omp_get_num_threads(), thread), thread);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (thread < failed_thread) {
        failed_thread = thread;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ebb
