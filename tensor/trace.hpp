#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>
#include <string_view>

namespace ebb {

namespace detail {
class TraceSpan;
}

/// One step of Ebb's work. Its members are valid only during the call of the hook.
struct TraceEvent {
  enum class Kind : uint8_t {
    primitive,  // a kernel runs
    view,       // a tensor is seen in another shape, or has been put together by earlier primitives
    gradient,   // backward() differentiates one operation, with the events of the other kinds inside this one
  };

  Kind kind;
  /// Such as "matmul". Many functions are composed of several primitives.
  std::string_view name;
  /// During backward(), the operation that is being differentiated. Otherwise empty.
  std::string_view gradient_of;
  /// Some may be undefined. The outputs have their values only afterwards.
  std::span<const Tensor> inputs, outputs;
};

/// Calls two functions, of which either may be empty, around each step of work on this thread until the end of the
/// scope. They run without gradients and without tracing, and may throw. On a GPU the work has only been queued.
class TraceHook {
 public:
  using Callback = std::function<void(const TraceEvent&)>;

  [[nodiscard]] TraceHook(Callback before, Callback after);
  ~TraceHook();
  TraceHook(const TraceHook&) = delete;
  TraceHook& operator=(const TraceHook&) = delete;

 private:
  friend detail::TraceSpan;

  Callback before_, after_;
  TraceHook* older_;
};

}  // namespace ebb
