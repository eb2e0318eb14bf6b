#pragma once

#include <cuda_runtime.h>

#include <ebb/tensor/cuda/context_lock.hpp>

namespace ebb::detail::cuda {

/// The indices that are valid along one dimension, and where to report the others.
class Bounds {
 public:
  Bounds(std::string_view op, const Shape& shape, int64_t dim)
      : site_{op, shape, dim}, size_(shape[dim]), fault_(context().fault()) {}

  __device__ bool admits_index(int64_t index) const { return admits(index, false, 0); }
  __device__ bool admits_label(int64_t label, int64_t position) const { return admits(label, true, position); }

 private:
  __device__ bool admits(int64_t index, bool is_label, int64_t position) const {
    if (index >= 0 && index < size_) return true;
    if (atomicExch(&fault_->is_claimed, 1U) == 0) {
      fault_->is_label = is_label;
      fault_->index = index;
      fault_->position = position;
      fault_->site = site_;
    }
    return false;
  }

  FaultSite site_;
  int64_t size_;
  Fault* fault_;
};

}  // namespace ebb::detail::cuda
