// Runs a kernel's threads as fibers. Each warp goes as far as it can before the next one starts, so that a missing
// barrier shows.

#include <cuda_runtime.h>

#include <cooperative_groups.h>

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <numeric>
#include <set>
#include <span>
#include <vector>

#include "cuda/emulation/machine.hpp"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace ebb::detail::cuda {
alignas(32) thread_local std::byte dynamic_shared_bytes[100 << 10];  // NOLINT(modernize-avoid-c-arrays)
}  // namespace ebb::detail::cuda

namespace ebb::emulation {
namespace {

using Fiber = boost::context::fiber;

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = size_t{256} << 10;

enum class State : uint8_t { ready, at_shuffle, at_barrier, at_grid_barrier, done };

struct Thread {
  State state = State::ready;
  Fiber fiber{};  // only from its start to its end
  unsigned posted = 0;
  unsigned partner = 0;
  unsigned received = 0;
};

class Multiprocessor {
 public:
  void start_block(const std::function<void()>& body) {
    body_ = &body;
    threads_.clear();
    threads_.resize(blockDim.x);
  }

  /// Whether the block waits for the others of its grid. If not, it has ended.
  bool run_block() {
    std::vector<unsigned> warps(blockDim.x / kWarp);
    std::iota(warps.begin(), warps.end(), 0);
    do {
      std::ranges::shuffle(warps, dice());
      for (const unsigned warp : warps) run_warp(warp * kWarp);
    } while (release(threads_, State::at_barrier, "all threads of a block reach a barrier"));
    return release(threads_, State::at_grid_barrier, "all threads of a block reach the grid's barrier");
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

Multiprocessor* running = nullptr;
bool is_cooperative = false;
bool refuses_cooperation = false;

Multiprocessor& multiprocessor(size_t index) {
  static auto* all = new std::map<size_t, Multiprocessor>;
  return (*all)[index];
}

/// Those that may take more than 48 KiB of shared memory, with their GPUs.
std::set<std::pair<const void*, int>>& large_kernels() {
  static auto* kernels = new std::set<std::pair<const void*, int>>;
  return *kernels;
}

/// A block's dynamic shared memory, which starts as NaN and has a gap after it.
class SharedMemory {
 public:
  explicit SharedMemory(size_t bytes) : saved_(bytes > 0 ? bytes + kGap : 0, kUnwritten) {}

  void open() const { std::ranges::copy(saved_, std::begin(detail::cuda::dynamic_shared_bytes)); }
  void close() {
    if (saved_.empty()) return;
    std::copy_n(std::begin(detail::cuda::dynamic_shared_bytes), saved_.size(), saved_.begin());
    require(std::count(saved_.end() - kGap, saved_.end(), kUnwritten) == kGap, "a block stays in its shared memory");
  }

 private:
  static constexpr int kGap = 1024;
  static constexpr std::byte kUnwritten{0xff};

  std::vector<std::byte> saved_;
};

/// The blocks start together, and take turns from one barrier of the grid to the next.
void run_together(std::span<const unsigned> blocks, size_t shared_bytes, const std::function<void()>& thread) {
  std::vector<SharedMemory> memories(blocks.size(), SharedMemory(shared_bytes));
  std::vector<size_t> turns(blocks.size());
  std::iota(turns.begin(), turns.end(), 0);
  for (const size_t turn : turns) multiprocessor(turn).start_block(thread);
  for (size_t waiting = blocks.size(); waiting > 0;) {
    waiting = 0;
    std::ranges::shuffle(turns, dice());
    for (const size_t turn : turns) {
      blockIdx = {blocks[turn], 0, 0};
      running = &multiprocessor(turn);
      memories[turn].open();
      waiting += running->run_block() ? 1 : 0;
      memories[turn].close();
    }
    require(waiting == 0 || waiting == blocks.size(), "all blocks reach the grid's barrier");
  }
}

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  is_cooperative = config.numAttrs > 0;
  spend_time(0.1F);
  std::vector<unsigned> blocks(gridDim.x);
  std::iota(blocks.begin(), blocks.end(), 0);
  if (is_cooperative) return run_together(blocks, config.dynamicSmemBytes, thread);
  std::ranges::shuffle(blocks, dice());
  for (const unsigned& block : blocks) run_together({&block, 1}, config.dynamicSmemBytes, thread);
}

}  // namespace

void refuse_cooperative_launches(bool refuses) { refuses_cooperation = refuses; }

}  // namespace ebb::emulation

using namespace ebb::emulation;

void __syncthreads() { running->pause(State::at_barrier); }

void __syncwarp() { __shfl_xor_sync(~0U, 0, 0); }

void cooperative_groups::grid_group::sync() {
  require(is_cooperative, "blocks wait for each other only in a cooperative launch");
  running->pause(State::at_grid_barrier);
}

unsigned __shfl_xor_sync(unsigned mask, unsigned value, int lane_mask) {
  require(mask == ~0U && lane_mask >= 0 && lane_mask < static_cast<int>(kWarp), "a shuffle is within one whole warp");
  Thread& thread = running->current();
  thread.posted = value;
  thread.partner = threadIdx.x % kWarp ^ static_cast<unsigned>(lane_mask);
  return running->pause(State::at_shuffle).received;
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  EBB_EMULATED_RUNTIME_CALL;
  require(attr == cudaFuncAttributeMaxDynamicSharedMemorySize && value == most_shared_bytes(),
          "a kernel asks for all shared memory");
  large_kernels().emplace(func, current_gpu());
  return cudaSuccess;
}

cudaError_t emulate_launch(const cudaLaunchConfig_t& config, const void* kernel, std::function<void()> thread) {
  const Entry entry("cudaLaunchKernelEx");
  if (entry.must_fail()) return failure(cudaErrorUnknown);
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > 1024)
    return failure(cudaErrorInvalidConfiguration);
  require(grid.y * grid.z * block.y * block.z == 1 && block.x % kWarp == 0, "a launch is one row of whole warps");
  const int room = large_kernels().contains({kernel, current_gpu()}) ? most_shared_bytes() : 48 << 10;
  if (std::cmp_greater(config.dynamicSmemBytes, room)) return failure(cudaErrorInvalidValue);
  if (config.numAttrs > 0) {
    require(config.numAttrs == 1 && config.attrs->id == cudaLaunchAttributeCooperative, "it knows the attributes");
    if (refuses_cooperation || std::cmp_greater(grid.x, multiprocessors(current_gpu())))
      return failure(cudaErrorCooperativeLaunchTooLarge);
  }
  enqueue(config.stream, [config, body = std::move(thread)] { run_grid(config, body); });
  return cudaSuccess;
}
