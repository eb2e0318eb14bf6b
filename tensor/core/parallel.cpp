#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/cores.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/core/threads.hpp>
#include <ebb/tensor/core/workers.hpp>
#include <exception>
#include <mutex>
#include <utility>

namespace ebb {

using detail::kMaxThreads;

namespace {

std::atomic<int> chosen_threads = 0;
thread_local bool works_alone = false;

/// OMP_NUM_THREADS may be a list, whose first number is for the outermost loops.
int default_threads() {
  const char* setting = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe): Ebb never sets one
  std::string_view text = setting != nullptr ? setting : "";
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  int count = 0;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return std::min(count > 0 ? count : detail::available_cores(), kMaxThreads);
}

}  // namespace

void set_num_threads(int count) {
  detail::check(count >= 1 && count <= kMaxThreads, "set_num_threads", "expected 1 to ", kMaxThreads, ", got ", count);
  chosen_threads = count;
}

void detail::keep_work_on_this_thread() { works_alone = true; }

int get_num_threads() {
  if (works_alone) return 1;
  if (const int count = chosen_threads; count > 0) return count;
  static const int count = default_threads();
  return count;
}

void detail::run_team(int64_t count, int threads, const std::function<void(Range, int)>& body) {
  const int shares = threads_within_reach(threads);
  std::mutex mutex;
  std::exception_ptr failure;
  int failed_share = shares;
  const auto run = [&, count, shares](int share) {
    const bool was_alone = std::exchange(works_alone, true);  // a loop within this one has its threads already
    try {
      body(share_of(count, shares, share), share);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (share < failed_share) {
        failed_share = share;
        failure = std::current_exception();
      }
    }
    works_alone = was_alone;
  };
  run_shares(shares, std::cref(run));
  if (failure) std::rethrow_exception(failure);
}

void detail::run_balanced(int64_t count, int threads, int64_t smallest, const std::function<void(Range, int)>& body) {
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
