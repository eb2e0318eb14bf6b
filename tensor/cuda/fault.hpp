#pragma once

// A kernel cannot throw, and a trap would ruin the CUDA context. So it skips a bad index, and leaves a note in device
// memory that the next synchronization turns into an error.

#include <ebb/tensor/shape.hpp>
#include <string_view>

namespace ebb::detail::cuda {

/// What an index was meant to point into. Kernels only copy this.
struct FaultSite {
  std::string_view op;  // a literal
  Shape shape;
  int64_t dim;
};

/// All zeros while there is none.
struct Fault {
  unsigned is_claimed;  // by the first thread to find one
  bool is_label;
  int64_t index;
  int64_t position;  // of a label
  FaultSite site;
};

}  // namespace ebb::detail::cuda
