#pragma once

#include <ebb/tensor/cuda.hpp>
#include <ebb/tensor/detail/backend.hpp>
#include <functional>
#include <memory>

namespace ebb::detail {

/// Work that has been recorded with its addresses and arguments, and is queued by one call.
class GpuGraph {
 public:
  virtual ~GpuGraph() = default;
  virtual void launch() const = 0;
};

/// The backend of Device::cuda. The functions of <ebb/tensor/cuda.hpp> come here, so that they link without it.
class GpuBackend : public Backend {
 public:
  /// If not, allocate() throws with the reason.
  virtual bool is_usable() = 0;
  virtual int device_count() = 0;
  virtual void set_device(int index) = 0;
  virtual int current_device() = 0;
  virtual std::string device_name() = 0;

  virtual ebb::cuda::Stream current_stream() = 0;
  virtual void set_stream(ebb::cuda::Stream stream) = 0;
  virtual void synchronize() = 0;

  virtual ebb::cuda::MemoryStats memory_stats() = 0;
  virtual void reset_peak_memory_stats() = 0;
  virtual void set_memory_caching(bool enabled) = 0;

  /// Nothing runs. The jobs must have run before, and may neither allocate nor transfer.
  virtual std::unique_ptr<GpuGraph> record_graph(const std::function<void()>& queue_work) = 0;
};

/// How ebb::cuda joins the program, before any static initializer.
void install_gpu_backend(GpuBackend& backend);
/// Null if the program does not link ebb::cuda.
GpuBackend* find_gpu_backend();

}  // namespace ebb::detail
