#include <algorithm>
#include <ebb/tensor/anomaly.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/logic.hpp>

namespace ebb {

using namespace detail;

namespace {

bool has_nan(std::span<const Tensor> tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& tensor) {
    return tensor.defined() && is_floating_point(tensor.dtype()) && any(isnan(tensor)).item<bool>();
  });
}

/// A derivative rule may compute a NaN only to mask it, so in backward() just its results count.
bool is_judged(const TraceEvent& event) {
  return event.kind == TraceEvent::Kind::gradient ||
         (event.kind == TraceEvent::Kind::primitive && event.gradient_of.empty());
}

[[noreturn]] void report(const TraceEvent& event, bool input_had_nan) {
  std::string shapes;
  for (const Tensor& input : event.inputs) {
    if (input.defined()) shapes += join({shapes.empty() ? " from " : ", ", input.dtype(), input.shape()});
  }
  fail("DetectAnomaly", event.kind == TraceEvent::Kind::gradient ? "the gradient of " : "", event.name, " gave NaN",
       shapes, input_had_nan ? "; its input had one already, from outside this scope" : "");
}

}  // namespace

DetectAnomaly::DetectAnomaly()
    : hook_(
          [this](const TraceEvent& event) {
            if (is_judged(event)) input_had_nan_ = has_nan(event.inputs);  // now, before an in-place write
          },
          [this](const TraceEvent& event) {
            if (is_judged(event) && has_nan(event.outputs)) report(event, input_had_nan_);
          }) {}

}  // namespace ebb
