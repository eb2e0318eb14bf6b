#pragma once

// What the parts of the emulation share.

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <random>
#include <string_view>

#include "cuda/emulation/emulation.hpp"

namespace ebb::emulation {

/// Ends the program unless `holds`.
void require(bool holds, std::string_view what);

std::recursive_mutex& machine_mutex();
std::mt19937& dice();

/// Holds the machine for one call of an entry point, and counts it.
class Entry {
 public:
  explicit Entry(std::string_view name);
  bool must_fail() const { return must_fail_; }

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
  bool must_fail_;
};

/// Records a runtime error for cudaGetLastError().
cudaError_t failure(cudaError_t status);

/// The entry point that was entered last.
std::string_view current_call();
bool only_counts();

int current_gpu();
int multiprocessors(int gpu);
/// What a block can have, if its kernel asks for it.
int most_shared_bytes();
/// A library's handle works only on a thread that has made its GPU current.
void require_current(int gpu);

/// `stream` must be on the current GPU.
void enqueue(cudaStream_t stream, std::function<void()> work);
/// For work that is running, so that events can time it.
void spend_time(float milliseconds);
/// Ends the program if this thread is capturing a graph.
void require_no_capture();

/// That the bytes lie within one allocation on the current GPU, or of pinned memory.
void require_device(const void* data, int64_t bytes);
void require_pinned(const void* data, int64_t bytes);
bool is_device(const void* data);

/// Opens device memory for a scope.
class DeviceAccess {
 public:
  [[nodiscard]] DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

}  // namespace ebb::emulation

#define EBB_EMULATED_CALL(injected_error)        \
  const ::ebb::emulation::Entry entry(__func__); \
  if (entry.must_fail()) return injected_error

#define EBB_EMULATED_RUNTIME_CALL EBB_EMULATED_CALL(::ebb::emulation::failure(cudaErrorUnknown))
