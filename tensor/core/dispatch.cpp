#include <algorithm>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/trace_span.hpp>
#include <ebb/tensor/core/write_log.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {
namespace {

bool holds_complex(const Tensor& tensor) { return tensor.defined() && is_complex(array(tensor).dtype); }

/// The device whose backend runs `call`.
Device device_for(const Call& call) {
  const Device device = call.outputs[0].device();
  if (std::holds_alternative<Transfer>(call.primitive)) return device == Device::cpu ? call.inputs[0].device() : device;
  for (const Tensor& input : call.inputs) {
    if (input.defined() && input.device() != device) fail_devices(name_of(call.primitive), call.inputs);
  }
  return device;
}

void begin_in_place(const Call& call) {
  const std::string_view op = name_of(call.primitive);
  check(!is_recorded(call.outputs), op,
        "cannot write in place to a tensor that requires a gradient; compute a new one (a = a + b), or write under "
        "NoGrad");
  check(!is_recorded(call.inputs), op,
        "an in-place write would lose its source's gradient; compute a new tensor (a = a + b), or detach() the "
        "source if no gradient is wanted");
  for (const Tensor& output : call.outputs) {
    check(!is_expanded(output.shape(), output.strides()), op,
          "cannot write to an expanded tensor, whose positions share elements; clone() it first");
    check_not_failed_view(op, output);
  }
  for (const Tensor& output : call.outputs) {
    WriteLog::note(output);
    impl(output).storage->note_write();
  }
}

void run_on(Backend& target, const Call& call) {
  std::array<const Array*, 12> few;
  std::vector<const Array*> many(
      call.inputs.size() + call.outputs.size() > few.size() ? call.inputs.size() + call.outputs.size() : 0);
  const Array** arrays = many.empty() ? few.data() : many.data();
  const auto array_or_null = [](const Tensor& tensor) { return tensor.defined() ? &array(tensor) : nullptr; };
  const Array** outputs = std::ranges::transform(call.inputs, arrays, array_or_null).out;
  const Array** end = std::ranges::transform(call.outputs, outputs, array_or_null).out;
  Workspace workspace(target);
  try {
    target.run({call.primitive, {arrays, outputs}, {outputs, end}}, workspace);
  } catch (...) {
    if (observer != nullptr) observer->on_failure();
    throw;
  }
}

}  // namespace

void fail_devices(std::string_view op, TensorList operands) {
  std::string places;
  for (const Tensor& operand : operands) {
    if (operand.defined()) append_item(places, {operand.shape(), " on ", operand.device()});
  }
  fail(op, "the operands must be on one device, got ", places, "; move them with to()");
}

void require(const Tensor& condition, std::string_view op, std::string message) {
  const auto run = [op, message = std::move(message)](const Operands& operands) {
    check(*operands.out[0]->as<bool>(), op, message);
  };
  dispatch(HostCode{op, run}, {}, {condition.to(Device::cpu)});
}

bool is_recorded(TensorList inputs) {
  return is_grad_enabled() && std::ranges::any_of(inputs, [](const Tensor& input) {
           return input.defined() && impl(input).grad_slot != nullptr;
         });
}

void dispatch(const Primitive& primitive, TensorList inputs, TensorList outputs, Write write) {
  const Call call{primitive, inputs, outputs};
  const Device device = device_for(call);
  if (write == Write::in_place) begin_in_place(call);
  const bool is_view = std::holds_alternative<Movement>(primitive);
  if (is_complex(outputs[0].dtype()) || std::ranges::any_of(inputs, holds_complex)) {
    check(!is_recorded(inputs), name_of(primitive), "complex tensors have no gradient; detach() the operands");
    if (!is_view) return run_on_parts(call);
  }
  std::optional<TraceSpan> span;
  if (is_traced())
    span.emplace(is_view ? TraceEvent::Kind::view : TraceEvent::Kind::primitive, name_of(primitive), inputs, outputs);
  if (observer != nullptr) observer->on_dispatch(call, device);
  if (!is_view) run_on(backend(device), call);
  if (span) span->finish(outputs);
  if (is_recorded(inputs)) autograd_hooks().record(call);
}

}  // namespace ebb::detail
