#pragma once

#include <ebb/tensor/trace.hpp>

namespace ebb {

/// Until the end of the scope, the first operation on this thread whose result or gradient has a NaN throws an Error
/// that names it. Every result is read for that, which is slow.
class DetectAnomaly {
 public:
  [[nodiscard]] DetectAnomaly();

 private:
  bool input_had_nan_ = false;
  TraceHook hook_;
};

}  // namespace ebb
