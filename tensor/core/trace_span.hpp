#pragma once

#include <ebb/tensor/trace.hpp>

namespace ebb::detail {

/// Whether this thread has hooks to tell.
bool is_traced();

/// Tells the hooks of one step of work: at its construction, and at finish() unless the work throws.
class TraceSpan {
 public:
  TraceSpan(TraceEvent::Kind kind, std::string_view name, std::span<const Tensor> inputs,
            std::span<const Tensor> outputs);
  ~TraceSpan();
  TraceSpan(const TraceSpan&) = delete;
  TraceSpan& operator=(const TraceSpan&) = delete;

  void finish(std::span<const Tensor> outputs);

 private:
  void tell(TraceHook::Callback TraceHook::* callback) const;

  TraceEvent event_;
  std::string_view outer_gradient_of_;
};

}  // namespace ebb::detail
