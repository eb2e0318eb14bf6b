#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/cuda/pinned_queue.hpp>
#include <ebb/tensor/cuda/status.hpp>
#include <utility>

namespace ebb::detail::cuda {
namespace {

constexpr int64_t kAlignment = 256;

bool has_happened(cudaEvent_t event) {
  const cudaError_t status = cudaEventQuery(event);
  if (status == cudaErrorNotReady) {
    cudaGetLastError();
    return false;
  }
  check_status(status, "cudaEventQuery");
  return true;
}

}  // namespace

std::byte* PinnedQueue::reserve(int64_t bytes, cudaStream_t stream) {
  if (segments_.empty() || used_ + bytes > kSegmentBytes) open_segment(stream);
  return segments_.back().data + std::exchange(used_, round_up(used_ + bytes, kAlignment));
}

void PinnedQueue::open_segment(cudaStream_t stream) {
  if (!segments_.empty()) EBB_CUDA_CALL(cudaEventRecord, segments_.back().passed, stream);
  if (segments_.size() == kMaxSegments) EBB_CUDA_CALL(cudaEventSynchronize, segments_.front().passed);
  if (!segments_.empty() && has_happened(segments_.front().passed)) {
    segments_.push_back(segments_.front());
    segments_.pop_front();
  } else {
    cudaEvent_t event = nullptr;
    EBB_CUDA_CALL(cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
    void* data = nullptr;
    const cudaError_t status = cudaHostAlloc(&data, kSegmentBytes, cudaHostAllocDefault);
    if (status != cudaSuccess) EBB_CUDA_CALL(cudaEventDestroy, event);
    check_status(status, "cudaHostAlloc");
    segments_.push_back({static_cast<std::byte*>(data), event});
  }
  used_ = 0;
}

void PinnedQueue::release() {
  while (!segments_.empty()) {
    const Segment segment = segments_.front();
    segments_.pop_front();
    EBB_CUDA_CALL(cudaFreeHost, segment.data);
    EBB_CUDA_CALL(cudaEventDestroy, segment.passed);
  }
}

}  // namespace ebb::detail::cuda
