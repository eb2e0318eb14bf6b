#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/cuda/global_context.hpp>
#include <ebb/tensor/cuda/gpus.hpp>
#include <ebb/tensor/cuda/status.hpp>

namespace ebb::detail::cuda {
namespace {

constinit Context* instance = nullptr;
constinit std::optional<int> choice;

int threads_gpu() {
  int index = 0;
  EBB_CUDA_CALL(cudaGetDevice, &index);
  return index;
}

}  // namespace

std::recursive_mutex& context_mutex() {
  static auto* mutex = new std::recursive_mutex;
  return *mutex;
}

int chosen_gpu() {
  if (instance != nullptr) return instance->gpu();
  if (choice) return *choice;
  return gpus().count > 0 ? threads_gpu() : 0;
}

void choose_gpu(int index) {
  check_usable("set_device", index);
  if (instance != nullptr && instance->gpu() != index) {
    fail("set_device", "GPU ", instance->gpu(), " is in use already; choose before the first tensor goes there");
  }
  choice = index;
}

Context* existing_context() { return instance; }

ContextLock::ContextLock() : lock_(context_mutex()) {
  const int gpu = chosen_gpu();
  if (instance == nullptr) check_usable("cuda", gpu);
  // A new thread reports GPU 0 without having its context, which cuBLAS and cuDNN expect to be there.
  thread_local bool has_context = false;
  if (!has_context || threads_gpu() != gpu) EBB_CUDA_CALL(cudaSetDevice, gpu);
  has_context = true;
  if (instance == nullptr) instance = new Context(gpu);
}

}  // namespace ebb::detail::cuda
