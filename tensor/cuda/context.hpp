#pragma once

#include <ebb/tensor/cuda/allocator.hpp>
#include <ebb/tensor/cuda/fault.hpp>
#include <ebb/tensor/cuda/gpus.hpp>
#include <ebb/tensor/cuda/pinned_queue.hpp>
#include <memory>
#include <set>

struct cublasContext;
struct cublasLtContext;
struct cudnnContext;

namespace ebb::detail::cuda {

/// One GPU, with its one stream, its memory and the libraries' handles.
class Context {
 public:
  static constexpr int64_t kTickets = 512;
  static constexpr int64_t kBlasWorkspaceBytes = int64_t{32} << 20;  // what cuBLAS recommends from Hopper on

  /// What a graph needs for as long as it lives.
  using Retained = std::set<std::shared_ptr<const void>>;

  /// `gpu` must be the thread's current one.
  explicit Context(int gpu);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  int gpu() const { return gpu_; }
  const GpuLimits& limits() const { return limits_; }
  /// Enough to fill the GPU several times over. Kernels loop where there is more work.
  int64_t max_blocks() const { return int64_t{32} * limits_.multiprocessors; }
  DeviceAllocator& allocator() { return allocator_; }

  cudaStream_t stream() const { return stream_; }
  void set_stream(cudaStream_t stream);
  /// The same, but the new stream does not wait for the old one, which it returns.
  cudaStream_t exchange_stream(cudaStream_t stream);

  /// Each library is set up when it is first needed, which takes long.
  cublasContext* blas();
  cublasLtContext* blas_lt();
  std::byte* blas_workspace();
  cudnnContext* dnn();

  /// Work is being recorded as a graph from now until the next call with null.
  void set_recording(Retained* retained) { retained_ = retained; }
  /// If so, nothing may wait for the GPU.
  bool is_recording() const { return retained_ != nullptr; }
  /// Keeps an object alive for the graph that is being recorded, if one is.
  void retain(std::shared_ptr<const void> object) {
    if (is_recording()) retained_->insert(std::move(object));
  }

  /// Where a kernel that is about to be queued can note a bad index.
  Fault* fault();
  /// Has the next synchronize() look for one.
  void expect_faults() { may_have_fault_ = true; }
  /// kTickets counters in device memory, which a kernel finds at 0 and leaves at 0.
  unsigned* tickets() { return reinterpret_cast<unsigned*>(&signals_->tickets); }

  /// `source` is free again on return, though the copy may not have begun.
  void upload(std::byte* destination, const std::byte* source, int64_t bytes);
  /// Synchronizes.
  void download(std::byte* destination, const std::byte* source, int64_t bytes);
  /// The same for a few bytes, and it leaves a fault to a later read.
  void peek(std::byte* destination, const std::byte* source, int64_t bytes);
  /// Marks the end of the work so far. The event lasts until the next mark.
  cudaEvent_t mark();
  /// Has later work wait for a mark, which may be another GPU's.
  void wait_for(cudaEvent_t mark);

  /// Waits for the queued work, and throws its fault.
  void synchronize();
  /// Only waits.
  void wait();
  void empty_cache();

 private:
  struct Signals {
    Fault fault;
    std::array<unsigned, kTickets> tickets;
  };

  int gpu_;
  GpuLimits limits_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t handover_ = nullptr;
  DeviceAllocator allocator_{[this] { wait(); }};
  PinnedQueue pinned_;
  Retained* retained_ = nullptr;

  Signals* signals_ = nullptr;      // on the device
  Fault* fault_on_host_ = nullptr;  // pinned
  bool may_have_fault_ = false;

  cublasContext* blas_ = nullptr;
  cublasLtContext* blas_lt_ = nullptr;
  std::byte* blas_workspace_ = nullptr;
  cudnnContext* dnn_ = nullptr;
  bool blas_has_stream_ = false;
  bool dnn_has_stream_ = false;
};

}  // namespace ebb::detail::cuda
