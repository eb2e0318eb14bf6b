#include <algorithm>
#include <cstring>
#include <ebb/tensor/capture/recorder.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <utility>

namespace ebb::detail::planning {

Tensor exported(const Tensor& result) {
  const NoGrad no_grad;
  Tensor copy = result.clone();
  if (result.requires_grad()) impl(copy).grad_slot = impl(result).grad_slot->dead_end();
  return copy;
}

Recorder::Recorder(Bundle& arguments) {
  const Aside aside(*this);
  for (size_t i = 0; i < arguments.tensors.size(); ++i) {
    Tensor& argument = arguments.tensors[i];
    if (!argument.defined()) continue;
    if (argument.requires_grad() && argument.is_leaf()) {
      note_use(argument);
    } else {
      argument = stand_in_for(argument, {.index = i});
    }
  }
}

Recorder::~Recorder() {
  const Aside aside(*this);
  for (Gradient& gradient : gradients_) restore(gradient);
}

Tensor Recorder::stand_in_for(const Tensor& tensor, Port port) {
  const TensorImpl& original = impl(tensor);
  Tensor stand_in = make_tensor(original.array, std::make_shared<Storage>(original.storage));
  if (original.grad_slot) impl(stand_in).grad_slot = original.grad_slot->dead_end();
  port.buffer = recording_.tape.add({.kind = Buffer::Kind::argument,
                                     .device = tensor.device(),
                                     .bytes = Extent(original.array).bytes(),
                                     .address = original.array.address,
                                     .address_varies = port.variable == nullptr,
                                     .geometry = original.array});
  storages_[impl(stand_in).storage.get()] = {impl(stand_in).storage, port.buffer};
  recording_.inputs.push_back(std::move(port));
  return stand_in;
}

void Recorder::on_new_storage(const Tensor& owner) {
  const Aside aside(*this);
  const std::shared_ptr<Storage>& storage = impl(owner).storage;
  const size_t buffer = recording_.tape.add({.kind = Buffer::Kind::temporary,
                                             .device = storage->device(),
                                             .bytes = storage->owned_bytes(),
                                             .address = storage->owned_memory(),
                                             .geometry = array(owner)});
  storages_[storage.get()] = {storage, buffer, true};
}

void Recorder::on_new_tensor(const Tensor& tensor) {
  tensors_[TensorAccess::pointer(tensor).get()] = {TensorAccess::pointer(tensor), true};
}

void Recorder::on_handle(const Tensor& handle) noexcept {
  if (is_aside_) return;
  const Aside aside(*this);
  try {
    std::weak_ptr<const Tensor*>& known = handles_[&handle];
    if (!known.expired()) return;
    known = TensorAccess::presence(handle);
    recording_.assumptions.handles.push_back({known, &handle, TensorAccess::pointer(handle).get()});
    if (handle.defined()) note_use(handle);
  } catch (...) {  // out of memory
    is_sound_ = false;
  }
}

void Recorder::note_use(const Tensor& tensor) {
  const TensorImpl& used = impl(tensor);
  if (!tensors_.try_emplace(&used, KnownTensor{TensorAccess::pointer(tensor), false}).second) return;
  recording_.assumptions.tensors.push_back(
      {TensorAccess::pointer(tensor), &used, used.storage.get(), tensor.requires_grad()});
  known_storage(tensor);
}

Recorder::KnownStorage& Recorder::known_storage(const Tensor& tensor) {
  const std::shared_ptr<Storage>& storage = impl(tensor).storage;
  if (const auto known = storages_.find(storage.get()); known != storages_.end()) return known->second;
  recording_.assumptions.storages.push_back(storage);
  const size_t buffer = recording_.tape.add({.kind = Buffer::Kind::external,
                                             .device = tensor.device(),
                                             .address = array(tensor).address,
                                             .storage = storage.get()});
  return storages_[storage.get()] = {storage, buffer};
}

Ref Recorder::ref_to(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  KnownStorage& storage = known_storage(tensor);
  storage.is_untouched = false;
  if (storage.is_filled_by_host) keep_as_constant(storage);
  return {storage.buffer, array(tensor).address.offset - recording_.tape.buffers[storage.buffer].address.offset,
          array(tensor)};
}

/// A copy puts it in place on each replay. Unless a later step writes there, that copy is dropped.
void Recorder::keep_as_constant(KnownStorage& storage) {
  Tape& tape = recording_.tape;
  const size_t buffer = storage.buffer;
  const int64_t bytes = tape.buffers[buffer].bytes;
  // The host may have kept the address, and written again.
  if (storage.snapshot != nullptr &&
      std::memcmp(storage.snapshot, tape.buffers[buffer].address.pointer(), static_cast<size_t>(bytes)) == 0)
    return;
  const Ref constant = tape.add_vector(Buffer::Kind::owned, Device::cpu, DType::u8, bytes);
  Buffer& owned = tape.buffers[constant.buffer];
  const ObserverScope unobserved(nullptr);
  owned.memory = allocate({bytes}, DType::u8, Device::cpu);
  owned.address = array(owned.memory).address;
  storage.snapshot = owned.address.pointer();
  std::memcpy(owned.address.pointer(), tape.buffers[buffer].address.pointer(), static_cast<size_t>(bytes));
  const Array all = array(owned.memory);
  tape.steps.push_back({Copy{}, Device::cpu, {{constant.buffer, 0, all}}, {{buffer, 0, all}}});
}

void Recorder::on_dispatch(const Call& call, Device device) {
  const Aside aside(*this);
  for (const TensorList& operands : {call.inputs, call.outputs}) {
    for (const Tensor& operand : operands) {
      if (operand.defined()) note_use(operand);
    }
  }
  if (std::holds_alternative<Movement>(call.primitive)) return;
  Step step{call.primitive, device, {}, {}};
  for (const Tensor& input : call.inputs) step.inputs.push_back(ref_to(input));
  for (const Tensor& output : call.outputs) {
    step.outputs.push_back(ref_to(output));
    if (output.defined()) known_storage(output).is_filled_by_host = false;
  }
  recording_.tape.steps.push_back(std::move(step));
}

void Recorder::on_host_access(const Tensor& tensor) {
  const Aside aside(*this);
  KnownStorage& storage = known_storage(tensor);
  if (!storage.is_untouched || tensor.device() != Device::cpu) {
    refuse_while_recording("data", "it can only fill a constant that empty() has just made on the CPU");
  }
  storage.is_filled_by_host = true;
}

/// A gradient that is read before it is replaced is one more argument.
void Recorder::on_gradient(const Tensor& variable, bool is_read) {
  const Aside aside(*this);
  note_use(variable);
  TensorImpl& owner = impl(variable);
  handles_[&owner.grad] = TensorAccess::presence(owner.grad);  // it has a port, and so needs no assumption
  KnownTensor& known = tensors_.at(&owner);
  if (known.is_new || std::exchange(known.has_gradient_entry, true)) return;
  Gradient& gradient = gradients_.emplace_back(Gradient{TensorAccess::pointer(variable)});
  if (!is_read) return;
  if (!owner.grad.defined()) {
    recording_.inputs.push_back({.variable = &owner});
    return;
  }
  gradient.original = std::move(owner.grad);
  owner.grad = stand_in_for(gradient.original, {.variable = &owner});
  gradient.stand_in = TensorAccess::pointer(owner.grad);
}

void Recorder::on_setting(const std::shared_ptr<double>& setting) {
  std::vector<Assumptions::Setting>& settings = recording_.assumptions.settings;
  if (std::ranges::find(settings, setting.get(), &Assumptions::Setting::value) != settings.end()) return;
  settings.push_back({setting, setting.get(), *setting});
}

/// Puts the original gradient back if its stand-in is still there, and tells whether it was.
bool Recorder::restore(Gradient& gradient) {
  const std::shared_ptr<TensorImpl> variable = gradient.variable.lock();
  const std::shared_ptr<TensorImpl> stand_in = gradient.stand_in.lock();
  if (!variable || !stand_in || TensorAccess::pointer(variable->grad) != stand_in) return false;
  variable->grad = gradient.original;
  return true;
}

/// Only the copy outlives the call, so whatever else does has been kept by the step itself.
void Recorder::export_copy(Tensor& tensor, Port port) {
  if (port.variable != nullptr && tensor.defined() && !tensor.requires_grad() &&
      recording_.tape.buffers[known_storage(tensor).buffer].kind == Buffer::Kind::external) {
    note_use(tensor);
    tensors_.at(&impl(tensor)).is_new = false;
    port.external = tensor;
  } else if (tensor.defined()) {
    const Tensor copy = exported(tensor);
    port.dead_end = impl(copy).grad_slot;
    port.buffer = known_storage(copy).buffer;
    port.pool = std::make_shared<ResultPool>();
    port.pool->add(copy);
    recording_.tape.buffers[port.buffer].kind = Buffer::Kind::result;
    recording_.tape.buffers[port.buffer].address_varies = port.variable == nullptr;
    tensors_.at(&impl(copy)).is_new = false;
    tensor = copy;
  }
  recording_.outputs.push_back(std::move(port));
}

void Recorder::look_for_leftovers() {
  for (const auto& [address, tensor] : tensors_) {
    if (tensor.is_new && !tensor.alive.expired()) leftover_ = address->array;
  }
  for (const auto& [address, storage] : storages_) {
    const Buffer& buffer = recording_.tape.buffers[storage.buffer];
    const bool is_new = buffer.kind == Buffer::Kind::temporary || buffer.kind == Buffer::Kind::argument;
    if (is_new && !storage.alive.expired() && !leftover_) leftover_ = buffer.geometry;
  }
}

Recording Recorder::finish(Bundle& results) {
  const Aside aside(*this);
  for (Gradient& gradient : gradients_) {
    const std::shared_ptr<TensorImpl> variable = gradient.variable.lock();
    if (variable && !restore(gradient)) export_copy(variable->grad, {.variable = variable.get()});
  }
  for (Tensor& result : results.tensors) export_copy(result, {});
  recording_.result_lengths = results.lengths;
  look_for_leftovers();
  // The step's own handles and layers have come and gone by now.
  const auto is_gone = [](const auto& assumption) { return assumption.alive.expired(); };
  std::erase_if(recording_.assumptions.handles, is_gone);
  std::erase_if(recording_.assumptions.settings, is_gone);
  return std::move(recording_);
}

}  // namespace ebb::detail::planning
