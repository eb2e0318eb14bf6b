#pragma once

// The process's one Context. It is never destroyed: static tensors may outlive any other object, CUDA's too.

#include <ebb/tensor/cuda/context.hpp>
#include <mutex>

namespace ebb::detail::cuda {

/// Guards the context and the choice of GPU. It is recursive, because kernels reserve their workspace under it.
std::recursive_mutex& context_mutex();

/// The GPU that is or would be used. These three need the mutex.
int chosen_gpu();
void choose_gpu(int index);
/// Null before the first use.
Context* existing_context();

/// Takes the mutex, makes the context on first use, and makes its GPU the thread's current one.
class ContextLock {
 public:
  [[nodiscard]] ContextLock();
  Context* operator->() const { return existing_context(); }

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
};

/// For code that runs under a ContextLock.
inline Context& context() { return *existing_context(); }

}  // namespace ebb::detail::cuda
