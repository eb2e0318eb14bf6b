#include <omp.h>

#include <array>
#include <atomic>
#include <ebb/tensor/cpu/parallel.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/threads.hpp>
#include <exception>
#include <mutex>

namespace ebb {
namespace {

constexpr int kMaxThreads = 1024;
std::atomic<int> chosen_threads = 0;
thread_local bool works_alone = false;

}  // namespace

void set_num_threads(int count) {
  detail::check(count >= 1 && count <= kMaxThreads, "set_num_threads", "expected 1 to ", kMaxThreads, ", got ", count);
  chosen_threads = count;
}

void detail::keep_work_on_this_thread() { works_alone = true; }

int get_num_threads() {
  if (works_alone) return 1;
  const int count = chosen_threads;
  return count > 0 ? count : omp_get_max_threads();
}

void detail::cpu::run_team(int64_t count, int threads, const std::function<void(Range, int)>& body) {
  std::mutex mutex;
  std::exception_ptr failure;
  int failed_thread = threads;
  // Always the whole team: for one of another size, OpenMP would allocate, and end or start threads.
#pragma omp parallel num_threads(std::max(threads, get_num_threads()))
  if (const int thread = omp_get_thread_num(); thread < threads) {
    // Inside a caller's own parallel region the team may be smaller than was asked.
    try {
      body(share_of(count, std::min(omp_get_num_threads(), threads), thread), thread);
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

void detail::cpu::run_balanced(int64_t count, int threads, int64_t smallest,
                               const std::function<void(Range, int)>& body) {
  constexpr int kMaxShares = 64;
  struct alignas(64) Share {
    int64_t next;
  };
  std::array<Share, kMaxShares> shares;
  const int share_count = std::min(threads, kMaxShares);
  for (int i = 0; i < share_count; ++i) shares[i].next = share_of(count, share_count, i).begin;

  parallel_for(threads, threads, [&](Range /*own*/, int thread) {
    for (int i = 0; i < share_count; ++i) {
      const int index = (thread + i) % share_count;
      const std::atomic_ref next(shares[index].next);
      const int64_t end = share_of(count, share_count, index).end;
      // Half of what is left: long ranges at first, and short ones when the finish is near.
      for (int64_t begin = next; begin < end;) {
        const int64_t taken = std::min(std::max((end - begin) / (2 * smallest), int64_t{1}) * smallest, end - begin);
        if (!next.compare_exchange_weak(begin, begin + taken)) continue;
        body({begin, begin + taken}, thread);
        begin = next;
      }
    }
  });
}

}  // namespace ebb
