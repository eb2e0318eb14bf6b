#pragma once

#include <ebb/tensor/cuda/allocator.hpp>
#include <ebb/tensor/cuda/fault.hpp>
#include <ebb/tensor/cuda/pinned_queue.hpp>

struct cublasContext;
struct cudnnContext;

namespace ebb::detail::cuda {

/// One GPU, with its one stream, its memory and the libraries' handles.
class Context {
 public:
  /// `gpu` must be the thread's current one.
  explicit Context(int gpu);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  int gpu() const { return gpu_; }
  /// Enough to fill the GPU several times over. Kernels loop where there is more work.
  int64_t max_blocks() const { return max_blocks_; }
  DeviceAllocator& allocator() { return allocator_; }

  cudaStream_t stream() const { return stream_; }
  void set_stream(cudaStream_t stream);
  /// The same, but the new stream does not wait for the old one, which it returns.
  cudaStream_t exchange_stream(cudaStream_t stream);

  /// Each library is set up when it is first needed, which takes long.
  cublasContext* blas();
  cudnnContext* dnn();

  /// Where a kernel that is about to be queued can note a bad index.
  Fault* fault();
  /// Has the next synchronize() look for one.
  void expect_faults() { may_have_fault_ = true; }
  /// A counter in device memory, which a kernel finds at 0 and leaves at 0.
  unsigned* ticket() { return &signals_->ticket; }

  /// `source` is free again on return, though the copy may not have begun.
  void upload(std::byte* destination, const std::byte* source, int64_t bytes);
  /// Synchronizes.
  void download(std::byte* destination, const std::byte* source, int64_t bytes);
  /// Marks the end of the work so far. The event lasts until the next mark.
  cudaEvent_t mark();
  /// Has later work wait for a mark, which may be another GPU's.
  void wait_for(cudaEvent_t mark);

  /// Waits for the queued work, and throws its fault.
  void synchronize();
  void empty_cache();

 private:
  struct Signals {
    Fault fault;
    unsigned ticket;
  };

  void wait();

  int gpu_;
  int64_t max_blocks_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t handover_ = nullptr;
  DeviceAllocator allocator_{[this] { wait(); }};
  PinnedQueue pinned_;

  Signals* signals_ = nullptr;      // on the device
  Fault* fault_on_host_ = nullptr;  // pinned
  bool may_have_fault_ = false;

  cublasContext* blas_ = nullptr;
  std::byte* blas_workspace_ = nullptr;
  cudnnContext* dnn_ = nullptr;
  bool blas_has_stream_ = false;
  bool dnn_has_stream_ = false;
};

}  // namespace ebb::detail::cuda
