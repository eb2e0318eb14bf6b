#pragma once

#include <algorithm>
#include <cstddef>

#include "cuda/emulation/machine.hpp"

namespace cub {

/// Without storage, a call only says how much it needs.
inline cudaError_t emulate_call(std::string_view name, void* storage, size_t& bytes, cudaStream_t stream,
                                const std::function<void()>& work) {
  using namespace ebb::emulation;
  constexpr size_t kNeeded = 767;
  const Entry entry(name);
  if (entry.must_fail()) return failure(cudaErrorUnknown);
  if (storage == nullptr) {
    bytes = kNeeded;
    return cudaSuccess;
  }
  if (bytes < kNeeded) return failure(cudaErrorInvalidValue);
  require_device(storage, kNeeded);
  enqueue(stream, [=] {
    std::fill_n(static_cast<std::byte*>(storage), kNeeded, std::byte{0xff});
    work();
  });
  return cudaSuccess;
}

}  // namespace cub
