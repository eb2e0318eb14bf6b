#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <deque>

namespace ebb::detail::cuda {

/// Page-locked host memory for transfers, which only from there run beside the host. It comes in segments that are
/// filled in turn, and reused once the stream has passed them.
class PinnedQueue {
 public:
  static constexpr int64_t kSegmentBytes = int64_t{4} << 20;
  /// With this many still in flight, reserve() waits for the oldest.
  static constexpr size_t kMaxSegments = 64;

  /// Room for at most kSegmentBytes. The copy that uses it must be queued on `stream` before the next call.
  std::byte* reserve(int64_t bytes, cudaStream_t stream);
  /// Frees all segments. The stream must be idle.
  void release();

 private:
  struct Segment {
    std::byte* data;
    cudaEvent_t passed;
  };

  void open_segment(cudaStream_t stream);

  std::deque<Segment> segments_;  // the last is being filled
  int64_t used_ = 0;
};

}  // namespace ebb::detail::cuda
