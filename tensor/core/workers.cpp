#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <ebb/tensor/core/cores.hpp>
#include <ebb/tensor/core/workers.hpp>
#include <memory>
#include <mutex>

namespace ebb::detail {
namespace {

using namespace std::chrono_literals;

constexpr size_t kStackBytes = size_t{1} << 20U;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Whether `is_ready()` came true soon. Waking a thread takes longer than most operations, so it pays to look for a
/// while before sleeping. Between looks, any other thread that wants this core gets it.
template <class Condition>
bool spin_until(const Condition& is_ready) {
  constexpr int kLooksBetweenYields = 128;
  constexpr auto kPatience = 1ms;
  std::chrono::steady_clock::time_point deadline;
  for (bool is_first = true;; is_first = false) {
    for (int look = 0; look < kLooksBetweenYields; ++look, relax()) {
      if (is_ready()) return true;
    }
    const auto now = std::chrono::steady_clock::now();
    if (is_first) deadline = now + kPatience;
    if (now > deadline) return false;
    sched_yield();
  }
}

/// std::counting_semaphore can miss a wake-up (GCC bug 104928).
class Semaphore {
 public:
  Semaphore() { sem_init(&semaphore_, 0, 0); }
  void post() { sem_post(&semaphore_); }
  void wait() {
    while (sem_wait(&semaphore_) != 0) {  // a signal has interrupted it
    }
  }

 private:
  sem_t semaphore_;
};

struct Share {
  const std::function<void(int)>* run;
  int index;
  femode_t mode;  // the caller's rounding, so that a result does not depend on who computed it
};

/// A thread, and the mailbox through which the one caller that has hired it hands it a share.
class Worker {
 public:
  /// False if the system has no room for another thread.
  bool start() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread{};
    const auto main = [](void* self) -> void* { static_cast<Worker*>(self)->serve(); };
    const bool has_started = pthread_create(&thread, &attributes, main, this) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
  }

  bool try_hire() { return !is_hired_.load(std::memory_order_relaxed) && !is_hired_.exchange(true); }

  void offer(const Share& share) {
    share_ = share;
    if (state_.exchange(State::offered) == State::asleep) wake_.post();
  }

  /// Succeeds unless the worker has begun.
  bool take_back() { return change(State::offered, State::idle); }

  /// Waits for a share that has begun.
  void dismiss() {
    if (!spin_until([&] { return state_ != State::running; }) && change(State::running, State::awaited)) done_.wait();
    is_hired_.store(false, std::memory_order_release);
  }

 private:
  enum class State : uint8_t { idle, asleep, offered, running, awaited };

  /// It looks first, so that a failure does not take the cache line from the other side.
  bool change(State from, State to) { return state_ == from && state_.compare_exchange_strong(from, to); }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "ebb worker");
    while (true) {
      if (spin_until([&] { return change(State::offered, State::running); })) {
        fesetmode(&share_.mode);
        (*share_.run)(share_.index);
        if (state_.exchange(State::idle) == State::awaited) done_.post();
      } else if (change(State::idle, State::asleep)) {
        wake_.wait();
      }
    }
  }

  alignas(64) std::atomic<State> state_ = State::idle;
  Share share_{};
  alignas(64) std::atomic<bool> is_hired_ = true;  // by the caller that starts it
  Semaphore wake_, done_;
};

class Pool {
 public:
  int capacity() const { return capacity_; }

  /// The first free worker from `position` on, which moves past it. A new one starts while there are fewer than
  /// `wanted`, or than there are other cores. Null if that gives none.
  Worker* hire(int& position, int wanted) {
    while (position < started_) {
      if (Worker* worker = workers_[position++].get(); worker->try_hire()) return worker;
    }
    const int limit = std::min<int>(capacity_, std::max(wanted, available_cores() - 1));
    if (position >= limit) return nullptr;

    const std::scoped_lock lock(mutex_);
    if (started_ >= limit) return nullptr;
    std::unique_ptr<Worker> worker(new (std::nothrow) Worker);
    if (worker == nullptr || !has_room() || !worker->start()) {
      capacity_ = started_.load();
      return nullptr;
    }
    workers_[started_] = std::move(worker);
    position = ++started_;
    return workers_[position - 1].get();
  }

  /// Around fork(), whose child has none of the threads.
  void hold() { mutex_.lock(); }
  void release() { mutex_.unlock(); }
  void forget_workers() {
    while (started_ > 0) workers_[--started_].reset();
    capacity_ = kMaxThreads - 1;
    release();
  }

 private:
  /// Under a limit on the address space, stacks must leave most of it to the tensors.
  bool has_room() const {
    const size_t bytes = 8 * kStackBytes * static_cast<size_t>(started_ + 1);
    void* probe = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
  }

  std::atomic<int> started_ = 0;
  std::atomic<int> capacity_ = kMaxThreads - 1;
  std::array<std::unique_ptr<Worker>, kMaxThreads - 1> workers_;
  std::mutex mutex_;  // for starting one
};

Pool& pool() {
  static Pool* const instance = [] {
    auto* created = new Pool;  // never destroyed: static destructors may still compute
    pthread_atfork([] { pool().hold(); }, [] { pool().release(); }, [] { pool().forget_workers(); });
    return created;
  }();
  return *instance;
}

}  // namespace

int threads_within_reach(int threads) { return std::min(threads, pool().capacity() + 1); }

void run_shares(int shares, const std::function<void(int)>& run) {
  Share share{&run, 0, {}};
  fegetmode(&share.mode);
  // Workers get the shares from 1 up. While they are all busy for others, this thread takes them from the top down.
  std::array<Worker*, kMaxThreads> workers;
  int unclaimed = shares;
  const auto hand_out = [&] {
    for (int position = 0; share.index + 1 < unclaimed;) {
      Worker* worker = pool().hire(position, shares - 1);
      if (worker == nullptr) return false;
      workers[++share.index] = worker;
      worker->offer(share);
    }
    return true;
  };
  hand_out();
  run(0);
  while (!hand_out()) run(--unclaimed);

  for (int index = share.index; index > 0; --index) {
    if (workers[index]->take_back()) run(index);
  }
  for (int index = share.index; index > 0; --index) workers[index]->dismiss();
}

}  // namespace ebb::detail
