#pragma once

#include <ebb/tensor/dtype.hpp>
#include <optional>

namespace ebb {

/// For Autocast.
struct AutocastOptions {
  /// bf16 or f16.
  DType dtype = DType::bf16;
  /// False makes a scope of full precision inside another.
  bool enabled = true;
};

/// Mixed precision on this thread, on every device, until the end of the scope. matmul, its fused forms, linear and
/// conv2d round their operands to the dtype; exp, log, pow, sum, softmax and the losses compute in f32. f64 tensors are
/// left alone, and parameters and their gradients keep their own dtype.
class Autocast {
 public:
  [[nodiscard]] explicit Autocast(const AutocastOptions& options = {});
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  std::optional<DType> previous_;
};

/// Whether this thread is in an enabled Autocast scope.
bool is_autocast_enabled();
/// The dtype of that scope, and otherwise bf16.
DType get_autocast_dtype();

}  // namespace ebb
