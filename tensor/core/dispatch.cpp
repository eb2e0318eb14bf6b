#include <algorithm>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/kernel_call.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/core/meta_tensors.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/prepared_weights.hpp>
#include <ebb/tensor/core/trace_span.hpp>
#include <ebb/tensor/core/write_log.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {
namespace {

bool is_meta(const Tensor& tensor) { return tensor.defined() && tensor.device() == Device::meta; }

/// Under skip_init(), a result has no values if one of its operands has none.
Device device_for_mixed(const Call& call) {
  if (!skips_draws() || !(is_meta(call.outputs[0]) || std::ranges::any_of(call.inputs, is_meta)))
    fail_devices(name_of(call.primitive), call.inputs);
  for (const Tensor& output : call.outputs) {
    if (output.defined() && !is_meta(output)) move_without_values(name_of(call.primitive), output, Device::meta);
  }
  return Device::meta;
}

/// What dispatch() needs to know of the operands.
struct Summary {
  Device device;  // whose backend runs the call
  bool is_complex;
  bool requires_grad = false;
};

Summary summary_of(const Call& call) {
  const TensorImpl& result = impl(call.outputs[0]);
  Summary summary{result.storage->device(), is_complex(result.array.dtype)};
  bool is_mixed = false;
  for (const Tensor& input : call.inputs) {
    if (!input.defined()) continue;
    const TensorImpl& own = impl(input);
    is_mixed |= own.storage->device() != summary.device;
    summary.is_complex |= is_complex(own.array.dtype);
    summary.requires_grad |= slot_of(input) != nullptr;
  }
  if (const auto* transfer = std::get_if<Transfer>(&call.primitive)) {
    if (summary.device == Device::cpu) summary.device = transfer->from;
  } else if (is_mixed && !std::holds_alternative<OptimizerStep>(call.primitive)) {
    summary.device = device_for_mixed(call);
  }
  return summary;
}

void check_recordable(std::string_view op, const Tensor& target) {
  const Tensor& whole = base_of(target);
  check(!whole.requires_grad() || !whole.is_leaf(), op,
        "cannot write in place to a variable, or to a view of one; write under NoGrad, or to a clone()");
  check(!impl(target).is_unlinked_alias, op,
        "cannot record a write to a view that was made under NoGrad, or by a Function, checkpoint(), real() or imag(); "
        "clone() it first");
  check(!is_expanded(whole.shape(), whole.strides()), op,
        "cannot record a write to a part of an expanded tensor; clone() it first");
  check(impl(target).storage->history().born_in_log >= WriteLog::newest(), op,
        "within checkpoint(), cannot record a write to a tensor from outside; clone() it first");
}

void begin_in_place(const Call& call) {
  for (const Tensor& output : call.outputs) check_writable(name_of(call.primitive), output);
  if (WriteLog::newest() == 0) return;
  for (const Tensor& output : call.outputs) WriteLog::note(output);
}

/// This comes after any earlier kernels have run, or one of them might prepare the old values as the new.
void note_writes(const Call& call, Write write) {
  if (write == Write::fresh) return;
  for (const Tensor& output : call.outputs) impl(output).storage->note_write();
}

void run_now(const Call& call, Device device, Write write) {
  KernelCall kernel(call.inputs.size(), call.outputs.size());
  for (const Tensor& input : call.inputs) {
    if (!input.defined()) {
      kernel.add_absent();
      continue;
    }
    const TensorImpl& own = impl(input);
    settle(*own.storage, Access::read);
    kernel.add(own.array, *own.storage, is_weight_in_inference(*own.storage));
  }
  for (const Tensor& output : call.outputs) {
    if (!output.defined()) {
      kernel.add_absent();
      continue;
    }
    const TensorImpl& own = impl(output);
    settle(*own.storage, Access::write);
    kernel.add(own.array, *own.storage);
  }
  note_writes(call, write);
  try {
    kernel.run(call.primitive, device);
  } catch (...) {
    if (observer != nullptr) observer->on_failure();
    throw;
  }
}

void run_or_hold(const Call& call, Device device, Write write) {
  if (observer != nullptr && observer->on_dispatch(call, device)) return note_writes(call, write);
  run_now(call, device, write);
}

[[gnu::noinline]] void run_traced(const Call& call, Device device, Write write) {
  const bool is_movement = std::holds_alternative<Movement>(call.primitive);
  const Tensors inputs(call.inputs.begin(), call.inputs.end());
  const Tensors outputs(call.outputs.begin(), call.outputs.end());
  TraceSpan span(is_movement ? TraceEvent::Kind::view : TraceEvent::Kind::primitive, name_of(call.primitive), inputs,
                 outputs);
  if (!is_movement) run_or_hold(call, device, write);
  if (is_movement && observer != nullptr) observer->on_movement(call);
  span.finish(outputs);
}

void run_and_record(const Call& call, const Summary& summary, Write write) {
  if (write == Write::in_place) begin_in_place(call);
  const bool is_movement = std::holds_alternative<Movement>(call.primitive);
  const bool joins_graph = summary.requires_grad && is_grad_enabled();
  if (summary.is_complex && !is_movement && !std::holds_alternative<Transfer>(call.primitive)) {
    run_on_parts(call);
    note_writes(call, write);
  } else if (is_traced()) {
    run_traced(call, summary.device, write);
  } else if (!is_movement) {
    run_or_hold(call, summary.device, write);
  }
  if (joins_graph) autograd_hooks().record(call);
}

/// The primitive writes to another name for the elements, so that the target's old slot can be among its inputs.
[[gnu::noinline]] void write_in_graph(const Call& call, const Summary& summary) {
  const Tensor& target = call.outputs[0];
  check_recordable(name_of(call.primitive), target);
  const Tensor written = target.detach();
  run_and_record({call.primitive, call.inputs, {written}}, summary, Write::in_place);
  const auto is_target = [&](const Tensor& input) { return same_tensor(input, target); };
  autograd_hooks().record_write(target, written, std::ranges::any_of(call.inputs, is_target));
}

}  // namespace

void fail_devices(std::string_view op, TensorList operands) {
  std::string places;
  for (const Tensor& operand : operands) {
    if (operand.defined()) append_item(places, {operand.shape(), " on ", operand.device()});
  }
  fail(op, "the operands must be on one device, got ", places, "; ",
       std::ranges::any_of(operands, is_meta) ? kMetaHasNoValues : "move them with to()");
}

bool is_supported(const Primitive& primitive, TensorList inputs) {
  if (observer != nullptr && observer->declines(primitive)) return false;
  const Tensor& first = *std::ranges::find_if(inputs, &Tensor::defined);
  KernelCall kernel(inputs.size(), 0);
  for (const Tensor& input : inputs)
    input.defined() ? kernel.add(array(input), *impl(input).storage) : kernel.add_absent();
  return backend(first.device()).supports(primitive, kernel.operands().inputs);
}

bool packs_any_layout(const Call& call) {
  KernelCall kernel(call.inputs.size(), call.outputs.size());
  for (const TensorList& tensors : {call.inputs, call.outputs}) {
    for (const Tensor& tensor : tensors)
      tensor.defined() ? kernel.add(array(tensor), *impl(tensor).storage) : kernel.add_absent();
  }
  const std::optional<Packing> packing =
      backend(call.outputs[0].device()).packing_for({call.primitive, kernel.operands()});
  return packing && packing->takes_any_layout;
}

void require(const Tensor& condition, std::string_view op, std::string message) {
  const auto run = [op, message = std::move(message)](const Operands& operands) {
    check(*operands[HostCode::result].as<bool>(), op, message);
  };
  dispatch(HostCode{op, run}, {}, {condition.to(Device::cpu)});
}

bool is_recorded(TensorList inputs) {
  return is_grad_enabled() &&
         std::ranges::any_of(inputs, [](const Tensor& input) { return input.defined() && slot_of(input) != nullptr; });
}

void dispatch(const Primitive& primitive, TensorList inputs, TensorList outputs, Write write) {
  const Call call{primitive, inputs, outputs};
  const Summary summary = summary_of(call);
  const bool is_write_in_graph = write == Write::in_place && (summary.requires_grad || outputs[0].requires_grad()) &&
                                 is_grad_enabled() && !is_integral(outputs[0].dtype());
  is_write_in_graph ? write_in_graph(call, summary) : run_and_record(call, summary, write);
}

}  // namespace ebb::detail
