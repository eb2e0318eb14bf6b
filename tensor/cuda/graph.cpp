#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/graph.hpp>
#include <ebb/tensor/cuda/status.hpp>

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
  explicit Capture(Context& context) : context_(context) {
    EBB_CUDA_CALL(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking);
    usual_stream_ = context_.exchange_stream(stream_);
  }

  ~Capture() {
    if (is_open_) ignore(cudaStreamEndCapture(stream_, &graph_));
    if (graph_ != nullptr) ignore(cudaGraphDestroy(graph_));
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
  Capture capture(context());
  EBB_CUDA_CALL(cudaGraphInstantiate, &executable_, capture.record(queue_work), 0);
}

/// CUDA frees it once its launches have finished.
Graph::~Graph() { ignore(cudaGraphExecDestroy(executable_)); }

void Graph::launch() const {
  const ContextLock context(gpu_);
  context->expect_faults();
  EBB_CUDA_CALL(cudaGraphLaunch, executable_, context->stream());
}

}  // namespace ebb::detail::cuda
