// A stream is a queue that runs only as far as someone waits for it.

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "cuda/emulation/machine.hpp"

using namespace ebb::emulation;

namespace ebb::emulation {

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

struct Piece {
  std::string_view call;
  std::function<void()> run;
};

using Work = std::vector<Piece>;

}  // namespace ebb::emulation

namespace {

/// In the thread-local mode, a thread that is capturing may not allocate or wait.
thread_local bool is_capturing = false;

double clock_time = 0;  // in ms

std::map<std::string, int>& launches() {
  static auto* counts = new std::map<std::string, int>;
  return *counts;
}

}  // namespace

/// The work, with the arguments and addresses that it was given.
struct CUgraph_st {
  Work work;
};

struct CUgraphExec_st {
  std::shared_ptr<const Work> work;
  int gpu = current_gpu();
};

struct CUstream_st {
  std::optional<Work> captured;
  int gpu = current_gpu();
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
};

/// A place in a queue. An event that was never recorded has happened.
struct CUevent_st {
  void wait() const { queue->run_until(place); }

  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  int64_t place = 0;
  int gpu = current_gpu();
  std::shared_ptr<double> time{};  // null if it is not for timing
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

Queue& queue_to_wait_for(cudaStream_t stream) {
  require_no_capture();
  return *queue_of(stream);
}

/// Without counting it as a launch.
void push(cudaStream_t stream, std::function<void()> work) {
  Queue& queue = *queue_of(stream);
  require(stream->captured || !is_capturing, "a thread that is capturing queues work to that stream alone");
  if (only_counts()) work = [] {};
  stream->captured ? stream->captured->push_back({current_call(), std::move(work)})
                   : queue.work.push_back(std::move(work));
}

}  // namespace

void ebb::emulation::enqueue(cudaStream_t stream, std::function<void()> work) {
  push(stream, std::move(work));
  if (!stream->captured) ++launches()[std::string(current_call())];
}

std::map<std::string, int> ebb::emulation::take_launches() { return std::exchange(launches(), {}); }

void ebb::emulation::spend_time(float milliseconds) { clock_time += milliseconds; }

void ebb::emulation::require_no_capture() {
  require(!is_capturing, "a thread that is capturing does not allocate, free, wait or copy to or from the host");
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
  const std::scoped_lock lock(machine_mutex());
  if (streams().erase(stream) == 0) return failure(cudaErrorInvalidResourceHandle);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  EBB_EMULATED_RUNTIME_CALL;
  Queue& queue = queue_to_wait_for(stream);
  queue.run_until(queue.queued());
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  EBB_EMULATED_RUNTIME_CALL;
  push(stream, [as_recorded = *event] { as_recorded.wait(); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  EBB_EMULATED_RUNTIME_CALL;
  *event = new CUevent_st;
  if ((flags & cudaEventDisableTiming) == 0) (*event)->time = std::make_shared<double>();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  EBB_EMULATED_RUNTIME_CALL;
  require(event->gpu == stream->gpu, "an event is recorded on the GPU that it was made on");
  if (event->time) push(stream, [time = event->time] { *time = clock_time; });
  event->queue = queue_of(stream);
  event->place = event->queue->queued();
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  EBB_EMULATED_RUNTIME_CALL;
  for (cudaEvent_t event : {start, end}) {
    if (!event->time || event->place == 0) return failure(cudaErrorInvalidResourceHandle);
    if (event->queue->done < event->place) return failure(cudaErrorNotReady);
  }
  *ms = static_cast<float>(*end->time - *start->time);
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  EBB_EMULATED_RUNTIME_CALL;
  require_no_capture();
  return event->queue->done >= event->place ? cudaSuccess : failure(cudaErrorNotReady);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  EBB_EMULATED_RUNTIME_CALL;
  require_no_capture();
  event->wait();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  EBB_EMULATED_RUNTIME_CALL;
  queue_of(stream);
  require(mode == cudaStreamCaptureModeThreadLocal && !is_capturing,
          "a thread has one capture, of the thread-local mode");
  stream->captured.emplace();
  is_capturing = true;
  return cudaSuccess;
}

/// The capture ends even if the call fails.
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  require(stream->captured && is_capturing, "a capture is ended by the thread that began it");
  Work work = *std::exchange(stream->captured, std::nullopt);
  is_capturing = false;
  *pGraph = nullptr;
  EBB_EMULATED_RUNTIME_CALL;
  *pGraph = new CUgraph_st{std::move(work)};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph, unsigned long long /*flags*/) {
  EBB_EMULATED_RUNTIME_CALL;
  *pGraphExec = new CUgraphExec_st{std::make_shared<const Work>(graph->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  EBB_EMULATED_RUNTIME_CALL;
  require_current(graphExec->gpu);
  for (const Piece& piece : *graphExec->work) ++launches()[std::string(piece.call)];
  push(stream, [work = graphExec->work] {
    for (const Piece& piece : *work) piece.run();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  delete graphExec;
  return cudaSuccess;
}
