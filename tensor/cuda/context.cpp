#include <algorithm>
#include <cstring>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/cuda/context.hpp>
#include <ebb/tensor/cuda/library_status.hpp>
#include <utility>

namespace ebb::detail::cuda {
namespace {

[[noreturn]] void throw_fault(const Fault& fault) {
  const FaultSite& site = fault.site;
  const std::string op = join({site.op, " (queued earlier on the GPU)"});
  if (fault.is_label) fail_label(op, fault.index, fault.position, site.shape[site.dim]);
  fail_index(op, fault.index, site.dim, site.shape);
}

/// A library takes device memory of its own, and has several statuses for lacking it.
template <class Status, class Handle>
Handle make_handle(Status (*create)(Handle*), std::string_view call, DeviceAllocator& allocator) {
  Handle handle = nullptr;
  if (create(&handle) == Status{}) return handle;
  allocator.empty_cache();
  check_status(create(&handle), call);
  return handle;
}

}  // namespace

Context::Context(int gpu) : gpu_(gpu), limits_(limits_of(gpu)) {
  void* address = nullptr;
  EBB_CUDA_CALL(cudaMalloc, &address, sizeof(Signals));  // first, as the likeliest to fail
  signals_ = static_cast<Signals*>(address);
  EBB_CUDA_CALL(cudaHostAlloc, &address, sizeof(Fault), cudaHostAllocDefault);
  fault_on_host_ = static_cast<Fault*>(address);
  EBB_CUDA_CALL(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking);
  EBB_CUDA_CALL(cudaEventCreateWithFlags, &handover_, cudaEventDisableTiming);
  EBB_CUDA_CALL(cudaMemsetAsync, signals_, 0, sizeof(Signals), stream_);
}

void Context::set_stream(cudaStream_t stream) {
  check(stream != cudaStreamPerThread, "set_stream", "cudaStreamPerThread is another stream on each thread");
  if (stream == stream_) return;
  // Cached blocks, pinned segments and the tensors themselves all rely on one order of work.
  EBB_CUDA_CALL(cudaStreamWaitEvent, stream, mark(), cudaEventWaitDefault);
  exchange_stream(stream);
}

cudaStream_t Context::exchange_stream(cudaStream_t stream) {
  blas_has_stream_ = dnn_has_stream_ = false;
  return std::exchange(stream_, stream);
}

cublasHandle_t Context::blas() {
  if (blas_has_stream_) return blas_;
  std::byte* workspace = blas_workspace();
  if (blas_ == nullptr) blas_ = make_handle(cublasCreate, "cublasCreate", allocator_);
  // Otherwise a product of halves may add up its partial sums in half precision.
  EBB_CUDA_CALL(cublasSetMathMode, blas_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  EBB_CUDA_CALL(cublasSetStream, blas_, stream_);  // resets the workspace, so it comes first
  EBB_CUDA_CALL(cublasSetWorkspace, blas_, workspace, kBlasWorkspaceBytes);
  blas_has_stream_ = true;
  return blas_;
}

cublasLtHandle_t Context::blas_lt() {
  if (blas_lt_ == nullptr) blas_lt_ = make_handle(cublasLtCreate, "cublasLtCreate", allocator_);
  return blas_lt_;
}

std::byte* Context::blas_workspace() {
  if (blas_workspace_ == nullptr) blas_workspace_ = allocator_.allocate(kBlasWorkspaceBytes).pointer();
  return blas_workspace_;
}

cudnnHandle_t Context::dnn() {
  if (dnn_has_stream_) return dnn_;
  if (dnn_ == nullptr) dnn_ = make_handle(cudnnCreate, "cudnnCreate", allocator_);
  EBB_CUDA_CALL(cudnnSetStream, dnn_, stream_);
  dnn_has_stream_ = true;
  return dnn_;
}

Fault* Context::fault() {
  expect_faults();
  return &signals_->fault;
}

void Context::upload(std::byte* destination, const std::byte* source, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += PinnedQueue::kSegmentBytes) {
    const int64_t piece = std::min(bytes - done, PinnedQueue::kSegmentBytes);
    const auto size = static_cast<size_t>(piece);
    std::byte* staged = pinned_.reserve(piece, stream_);
    std::memcpy(staged, source + done, size);
    EBB_CUDA_CALL(cudaMemcpyAsync, destination + done, staged, size, cudaMemcpyHostToDevice, stream_);
  }
}

void Context::download(std::byte* destination, const std::byte* source, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += PinnedQueue::kSegmentBytes) {
    const int64_t piece = std::min(bytes - done, PinnedQueue::kSegmentBytes);
    const auto size = static_cast<size_t>(piece);
    std::byte* staged = pinned_.reserve(piece, stream_);
    EBB_CUDA_CALL(cudaMemcpyAsync, staged, source + done, size, cudaMemcpyDeviceToHost, stream_);
    synchronize();
    std::memcpy(destination + done, staged, size);
  }
}

void Context::peek(std::byte* destination, const std::byte* source, int64_t bytes) {
  const auto size = static_cast<size_t>(bytes);
  std::byte* staged = pinned_.reserve(bytes, stream_);
  EBB_CUDA_CALL(cudaMemcpyAsync, staged, source, size, cudaMemcpyDeviceToHost, stream_);
  wait();
  std::memcpy(destination, staged, size);
}

cudaEvent_t Context::mark() {
  EBB_CUDA_CALL(cudaEventRecord, handover_, stream_);
  return handover_;
}

void Context::wait_for(cudaEvent_t mark) { EBB_CUDA_CALL(cudaStreamWaitEvent, stream_, mark, cudaEventWaitDefault); }

void Context::wait() { EBB_CUDA_CALL(cudaStreamSynchronize, stream_); }

void Context::synchronize() {
  if (may_have_fault_) {
    EBB_CUDA_CALL(cudaMemcpyAsync, fault_on_host_, &signals_->fault, sizeof(Fault), cudaMemcpyDeviceToHost, stream_);
  }
  wait();
  if (!std::exchange(may_have_fault_, false) || fault_on_host_->is_claimed == 0) return;
  EBB_CUDA_CALL(cudaMemsetAsync, &signals_->fault, 0, sizeof(Fault), stream_);
  throw_fault(*fault_on_host_);
}

void Context::empty_cache() {
  wait();
  allocator_.empty_cache();
  pinned_.release();
}

}  // namespace ebb::detail::cuda
