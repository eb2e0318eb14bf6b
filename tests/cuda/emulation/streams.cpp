// A stream is a queue that runs only as far as someone waits for it.

#include <deque>
#include <memory>
#include <set>

#include "cuda/emulation/machine.hpp"

using namespace ebb::emulation;

namespace {

struct Queue {
  /// Runs the first `count` pieces of work that were ever queued.
  void run_until(int64_t count) {
    if (done >= count) return;
    const DeviceAccess access;
    for (; done < count; ++done) {
      work.front()();
      work.pop_front();
    }
  }
  int64_t queued() const { return done + static_cast<int64_t>(work.size()); }

  std::deque<std::function<void()>> work;
  int64_t done = 0;
};

}  // namespace

struct CUstream_st {
  int gpu = current_gpu();
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
};

/// A place in a queue. An event that was never recorded has happened.
struct CUevent_st {
  void wait() const { queue->run_until(place); }

  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  int64_t place = 0;
};

namespace {

std::set<cudaStream_t>& streams() {
  static auto* live = new std::set<cudaStream_t>;
  return *live;
}

const std::shared_ptr<Queue>& queue_of(cudaStream_t stream) {
  require(streams().contains(stream), "a stream was created, and not destroyed; the default stream is never used");
  require(stream->gpu == current_gpu(), "a stream is on the thread's current GPU");
  return stream->queue;
}

}  // namespace

void ebb::emulation::enqueue(cudaStream_t stream, std::function<void()> work) {
  queue_of(stream)->work.push_back(std::move(work));
}

int64_t ebb::emulation::pending_work() {
  int64_t count = 0;
  for (cudaStream_t stream : streams()) count += static_cast<int64_t>(stream->queue->work.size());
  return count;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
  EBB_EMULATED_RUNTIME_CALL;
  *pStream = *streams().insert(new CUstream_st).first;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  EBB_EMULATED_RUNTIME_CALL;
  if (streams().erase(stream) == 0) return failure(cudaErrorInvalidResourceHandle);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  EBB_EMULATED_RUNTIME_CALL;
  queue_of(stream)->run_until(queue_of(stream)->queued());
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  EBB_EMULATED_RUNTIME_CALL;
  enqueue(stream, [as_recorded = *event] { as_recorded.wait(); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  EBB_EMULATED_RUNTIME_CALL;
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  EBB_EMULATED_RUNTIME_CALL;
  *event = {queue_of(stream), queue_of(stream)->queued()};
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  EBB_EMULATED_RUNTIME_CALL;
  return event->queue->done >= event->place ? cudaSuccess : failure(cudaErrorNotReady);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  EBB_EMULATED_RUNTIME_CALL;
  event->wait();
  return cudaSuccess;
}
