#pragma once

#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/cuda.hpp>

namespace ebb::detail {

/// The functions of <ebb/tensor/cuda.hpp> come here, so that they link without the backend.
class CudaPlatform : public Platform {
 public:
  virtual int device_count() = 0;
  virtual void set_device(int index) = 0;
  virtual std::string device_name(int index) = 0;
  /// Does nothing before the GPU's first use.
  virtual void synchronize(int index) = 0;

  virtual ebb::cuda::Stream current_stream(int index) = 0;
  virtual void set_stream(int index, ebb::cuda::Stream stream) = 0;

  virtual ebb::cuda::MemoryStats memory_stats(int index) = 0;
  virtual void reset_peak_memory_stats(int index) = 0;
  virtual void set_memory_caching(bool enabled) = 0;
};

}  // namespace ebb::detail
