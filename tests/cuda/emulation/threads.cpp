// Runs a kernel's threads as fibers. Each warp goes as far as it can before the next one starts, so that a missing
// barrier shows.

#include <cuda_runtime.h>

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <numeric>
#include <span>
#include <vector>

#include "cuda/emulation/machine.hpp"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace ebb::emulation {
namespace {

using Fiber = boost::context::fiber;

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = size_t{256} << 10;

enum class State : uint8_t { ready, at_shuffle, at_barrier, done };

struct Thread {
  State state = State::ready;
  Fiber fiber{};  // only from its start to its end
  unsigned posted = 0;
  unsigned partner = 0;
  unsigned received = 0;
};

class Multiprocessor {
 public:
  void run_block(const std::function<void()>& body) {
    body_ = &body;
    threads_.clear();
    threads_.resize(blockDim.x);
    std::vector<unsigned> warps(blockDim.x / kWarp);
    std::iota(warps.begin(), warps.end(), 0);
    for (;;) {
      std::ranges::shuffle(warps, dice());
      for (const unsigned warp : warps) run_warp(warp * kWarp);
      if (!release(threads_, State::at_barrier, "all threads of a block reach a barrier")) return;
    }
  }

  /// Gives way to the other threads, on a thread's own fiber.
  Thread& pause(State state) {
    Thread& thread = current();
    thread.state = state;
    scheduler_ = std::move(scheduler_).resume();
    return thread;
  }

  Thread& current() { return threads_[threadIdx.x]; }

 private:
  void run_warp(unsigned first) {
    const std::span<Thread> lanes = std::span(threads_).subspan(first, kWarp);
    for (;;) {
      const auto start = static_cast<unsigned>(dice()());
      const unsigned odd_step = start >> 8U | 1U;
      for (unsigned i = 0; i < kWarp; ++i) resume(first + (start + i * odd_step) % kWarp);
      if (!release(lanes, State::at_shuffle, "all threads of a warp reach a shuffle")) return;
      for (Thread& lane : lanes) lane.received = lanes[lane.partner].posted;
    }
  }

  /// False if no thread is waiting in `state`.
  static bool release(std::span<Thread> threads, State state, std::string_view rule) {
    const auto waiting = static_cast<size_t>(std::ranges::count(threads, state, &Thread::state));
    if (waiting == 0) return false;
    require(waiting == threads.size(), rule);
    for (Thread& thread : threads) thread.state = State::ready;
    return true;
  }

  void resume(unsigned index) {
    threadIdx = {index, 0, 0};
    Thread& thread = current();
    if (!thread.fiber) thread.fiber = idle_fiber();
    thread.fiber = std::move(thread.fiber).resume();
    if (thread.state == State::done) idle_.push_back(std::move(thread.fiber));
  }

  Fiber idle_fiber() {
    if (idle_.empty()) {
      return {std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes),
              [this](Fiber&& caller) -> Fiber {
                scheduler_ = std::move(caller);
                for (;; pause(State::done)) (*body_)();
              }};
    }
    Fiber fiber = std::move(idle_.back());
    idle_.pop_back();
    return fiber;
  }

  const std::function<void()>* body_ = nullptr;
  std::vector<Thread> threads_;
  std::vector<Fiber> idle_;
  Fiber scheduler_;
};

Multiprocessor& multiprocessor() {
  static auto* instance = new Multiprocessor;
  return *instance;
}

void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread) {
  gridDim = grid;
  blockDim = block;
  std::vector<unsigned> blocks(grid.x);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, dice());
  for (const unsigned index : blocks) {
    blockIdx = {index, 0, 0};
    multiprocessor().run_block(thread);
  }
}

}  // namespace
}  // namespace ebb::emulation

using namespace ebb::emulation;

void __syncthreads() { multiprocessor().pause(State::at_barrier); }

unsigned __shfl_xor_sync(unsigned mask, unsigned value, int lane_mask) {
  require(mask == ~0U && lane_mask >= 0 && lane_mask < static_cast<int>(kWarp), "a shuffle is within one whole warp");
  Thread& thread = multiprocessor().current();
  thread.posted = value;
  thread.partner = threadIdx.x % kWarp ^ static_cast<unsigned>(lane_mask);
  return multiprocessor().pause(State::at_shuffle).received;
}

cudaError_t emulate_launch(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const Entry entry("cudaLaunchKernelEx");
  if (entry.must_fail()) return failure(cudaErrorUnknown);
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > 1024)
    return failure(cudaErrorInvalidConfiguration);
  require(grid.y * grid.z * block.y * block.z == 1 && block.x % kWarp == 0, "a launch is one row of whole warps");
  enqueue(config.stream, [=, body = std::move(thread)] { run_grid(grid, block, body); });
  return cudaSuccess;
}
