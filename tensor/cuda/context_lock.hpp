#pragma once

// Each GPU's Context. None is ever destroyed: static tensors may outlive any other object, CUDA's too.

#include <atomic>
#include <ebb/tensor/cuda/context.hpp>
#include <mutex>

namespace ebb::detail::cuda {

struct Gpu {
  /// Guards the context. It is recursive, because kernels reserve their workspace under it.
  std::recursive_mutex mutex;
  std::atomic<Context*> context = nullptr;  // made on first use
};

/// `index` must be below gpus().count.
Gpu& gpu_at(int index);

bool has_any_context();

/// The GPU that Device::cuda stands for.
int chosen_gpu();
void choose_gpu(int index);

/// Takes a GPU's mutex, makes its context on first use, and makes it the thread's current GPU.
/// A thread that needs two takes the lower index first.
class ContextLock {
 public:
  [[nodiscard]] explicit ContextLock(int gpu);
  ~ContextLock();
  ContextLock(const ContextLock&) = delete;
  ContextLock& operator=(const ContextLock&) = delete;

  Context* operator->() const { return own_; }

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
  Context* outer_;
  Context* own_;
};

/// That of the thread's innermost ContextLock.
Context& context();

}  // namespace ebb::detail::cuda
