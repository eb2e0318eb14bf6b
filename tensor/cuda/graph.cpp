#include <algorithm>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/graph.hpp>
#include <ebb/tensor/cuda/status.hpp>
#include <ebb/tensor/error.hpp>

namespace ebb::detail::cuda {
namespace {

/// Errors are dropped: one is on its way already, or CUDA has shut down.
void ignore(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

/// Diverts the context's work into a graph for a scope. It has a stream of its own, because the user's may be the
/// legacy stream, which cannot be captured, or may get work from other threads.
class Capture {
 public:
  Capture(Context& context, Context::Retained& retained) : context_(context) {
    EBB_CUDA_CALL(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking);
    usual_stream_ = context_.exchange_stream(stream_);
    context_.set_recording(&retained);
  }

  ~Capture() {
    if (is_open_) ignore(cudaStreamEndCapture(stream_, &graph_));
    if (graph_ != nullptr) ignore(cudaGraphDestroy(graph_));
    context_.set_recording(nullptr);
    context_.exchange_stream(usual_stream_);
    ignore(cudaStreamDestroy(stream_));
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  cudaGraph_t record(const std::function<void()>& queue_work) {
    // The global mode would forbid other threads to allocate meanwhile.
    EBB_CUDA_CALL(cudaStreamBeginCapture, stream_, cudaStreamCaptureModeThreadLocal);
    is_open_ = true;
    queue_work();
    is_open_ = false;
    EBB_CUDA_CALL(cudaStreamEndCapture, stream_, &graph_);
    return graph_;
  }

 private:
  Context& context_;
  cudaStream_t stream_ = nullptr;
  cudaStream_t usual_stream_ = nullptr;
  cudaGraph_t graph_ = nullptr;
  bool is_open_ = false;
};

}  // namespace

Graph::Graph(int gpu, const std::function<void()>& queue_work) : gpu_(gpu) {
  const ContextLock lock(gpu);
  Capture capture(context(), retained_);
  EBB_CUDA_CALL(cudaGraphInstantiate, &executable_, capture.record(queue_work), 0);
}

Graph::~Graph() {
  // CUDA frees the graph once its launches have finished, but the code of a cuDNN plan would go at once.
  const auto is_last_owner = [](const std::shared_ptr<const void>& object) { return object.use_count() == 1; };
  if (std::ranges::any_of(retained_, is_last_owner)) backend(Device(Device::cuda, gpu_)).wait_for_queue();
  ignore(cudaGraphExecDestroy(executable_));
}

void Graph::launch() const {
  const ContextLock context(gpu_);
  context->expect_faults();
  EBB_CUDA_CALL(cudaGraphLaunch, executable_, context->stream());
}

std::optional<float> time_of(const std::function<void()>& queue_work) {
  constexpr int kRuns = 2;
  std::optional<Graph> graph;
  try {
    graph.emplace(context().gpu(), [&] {
      for (int i = 0; i < kRuns; ++i) queue_work();
    });
  } catch (const Error&) {
    return {};
  }
  const auto make_event = [] {
    cudaEvent_t event = nullptr;
    EBB_CUDA_CALL(cudaEventCreateWithFlags, &event, cudaEventDefault);
    return std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>(event, cudaEventDestroy);
  };
  const std::array marks{make_event(), make_event()};
  for (const auto& mark : marks) {  // the first launch also uploads the graph
    graph->launch();
    EBB_CUDA_CALL(cudaEventRecord, mark.get(), context().stream());
  }
  context().wait();
  float time = 0;
  EBB_CUDA_CALL(cudaEventElapsedTime, &time, marks[0].get(), marks[1].get());
  return time / kRuns;
}

}  // namespace ebb::detail::cuda
