#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/trace_span.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/trace.hpp>
#include <utility>

namespace ebb {

using namespace detail;

namespace {

thread_local TraceHook* newest_hook = nullptr;
thread_local bool is_in_hook = false;
thread_local std::string_view gradient_of;

struct InHook {
  InHook() { is_in_hook = true; }
  ~InHook() { is_in_hook = false; }

  NoGrad no_grad;
  Autocast full_precision{{.enabled = false}};
};

}  // namespace

TraceHook::TraceHook(Callback before, Callback after)
    : before_(std::move(before)), after_(std::move(after)), older_(std::exchange(newest_hook, this)) {}

/// Hooks that live in a std::optional may end in any order.
TraceHook::~TraceHook() {
  for (TraceHook** link = &newest_hook; *link != nullptr; link = &(*link)->older_) {
    if (*link != this) continue;
    *link = older_;
    break;
  }
}

bool detail::is_traced() { return newest_hook != nullptr && !is_in_hook; }

TraceSpan::TraceSpan(TraceEvent::Kind kind, std::string_view name, std::span<const Tensor> inputs,
                     std::span<const Tensor> outputs)
    : event_{kind, name, kind == TraceEvent::Kind::gradient ? name : gradient_of, inputs, outputs},
      outer_gradient_of_(gradient_of) {
  tell(&TraceHook::before_);
  gradient_of = event_.gradient_of;
}

TraceSpan::~TraceSpan() { gradient_of = outer_gradient_of_; }

void TraceSpan::finish(std::span<const Tensor> outputs) {
  event_.outputs = outputs;
  tell(&TraceHook::after_);
}

void TraceSpan::tell(TraceHook::Callback TraceHook::* callback) const {
  const InHook in_hook;
  for (const TraceHook* hook = newest_hook; hook != nullptr; hook = hook->older_) {
    if (hook->*callback) (hook->*callback)(event_);
  }
}

}  // namespace ebb
