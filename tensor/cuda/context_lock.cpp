#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/gpus.hpp>
#include <ebb/tensor/cuda/status.hpp>
#include <vector>

namespace ebb::detail::cuda {
namespace {

constexpr int kUnsettled = -1;
constinit std::atomic<int> choice = kUnsettled;
constinit std::atomic<bool> is_any_in_use = false;
constinit thread_local Context* innermost = nullptr;

int threads_gpu() {
  int index = 0;
  EBB_CUDA_CALL(cudaGetDevice, &index);
  return index;
}

void make_current(int gpu) {
  // A new thread reports GPU 0 without having its context, which cuBLAS and cuDNN expect to be there.
  thread_local bool has_context = false;
  if (!has_context || threads_gpu() != gpu) EBB_CUDA_CALL(cudaSetDevice, gpu);
  has_context = true;
}

}  // namespace

Gpu& gpu_at(int index) {
  static auto* all = new std::vector<Gpu>(static_cast<size_t>(gpus().count));
  return all->at(static_cast<size_t>(index));
}

bool has_any_context() { return is_any_in_use; }

int chosen_gpu() {
  if (const int chosen = choice; chosen != kUnsettled) return chosen;
  return gpus().count > 0 ? threads_gpu() : 0;
}

void choose_gpu(int index) {
  check_usable("set_device", index);
  choice = index;
}

ContextLock::ContextLock(int gpu) : lock_(gpu_at(gpu).mutex), outer_(innermost), own_(gpu_at(gpu).context) {
  if (own_ == nullptr) {
    // From now on Ebb changes the thread's GPU itself, so that no longer shows what the caller wants.
    int unsettled = kUnsettled;
    choice.compare_exchange_strong(unsettled, chosen_gpu());
    is_any_in_use = true;
  }
  make_current(gpu);
  if (own_ == nullptr) gpu_at(gpu).context = own_ = new Context(gpu);
  innermost = own_;
}

ContextLock::~ContextLock() {
  innermost = outer_;
  if (outer_ != nullptr && outer_ != own_ && cudaSetDevice(outer_->gpu()) != cudaSuccess) cudaGetLastError();
}

Context& context() { return *innermost; }

}  // namespace ebb::detail::cuda
