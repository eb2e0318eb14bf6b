#pragma once

namespace ebb {

/// Whether this thread records operations for backward(). It starts out true.
bool is_grad_enabled();

/// Turns recording on or off on this thread until the end of the scope.
class GradMode {
 public:
  [[nodiscard]] explicit GradMode(bool enabled);
  ~GradMode();
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;

 private:
  bool previous_;
};

/// Turns recording off on this thread until the end of the scope.
class NoGrad : public GradMode {
 public:
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

}  // namespace ebb
