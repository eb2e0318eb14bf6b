#pragma once

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/device.hpp>
#include <memory>

namespace ebb::detail {

enum class Combination : uint8_t { sum, product, min, max };

/// Moves the contiguous arrays of one kind of device between the processes, in place.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual void all_reduce(const Array& values, Combination how) = 0;
  /// `values` has a part for each process, and each has filled its own.
  virtual void all_gather(const Array& values) = 0;
  virtual void broadcast(const Array& values, int root) = 0;
};

/// All processes call this together. `host` carries what they need to find each other.
using ConnectGpus = std::unique_ptr<Transport> (*)(Transport& host, int rank, int size, Device gpu);

/// How ebb::nccl joins the program, before any static initializer.
void install_gpu_transport(Device::Kind kind, ConnectGpus connect);

}  // namespace ebb::detail
