#pragma once

#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/cuda.hpp>

namespace ebb::detail {

/// The backend of Device::cuda. The functions of <ebb/tensor/cuda.hpp> come here, so that they link without it.
class GpuBackend : public Backend {
 public:
  virtual int device_count() = 0;
  virtual void set_device(int index) = 0;
  virtual int current_device() = 0;
  virtual std::string device_name() = 0;

  virtual ebb::cuda::Stream current_stream() = 0;
  virtual void set_stream(ebb::cuda::Stream stream) = 0;

  virtual ebb::cuda::MemoryStats memory_stats() = 0;
  virtual void reset_peak_memory_stats() = 0;
  virtual void set_memory_caching(bool enabled) = 0;
};

}  // namespace ebb::detail
