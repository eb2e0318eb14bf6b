#include <algorithm>
#include <cstring>
#include <ebb/tensor/capture/frozen/recorder.hpp>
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
  for (size_t i = 0; i < arguments.tensors.size(); ++i) {
    Tensor& argument = arguments.tensors[i];
    if (!argument.defined()) continue;
    if (argument.requires_grad() && argument.is_leaf()) {
      recording_.surroundings.variables.push_back(TensorAccess::pointer(argument));
      known_storage(argument);
    } else {
      argument = stand_in_for(argument, {.index = i});
    }
  }
}

Recorder::~Recorder() {
  for (Gradient& gradient : gradients_) restore(gradient);
}

Tensor Recorder::stand_in_for(const Tensor& tensor, Port port) {
  const TensorImpl& original = impl(tensor);
  settle(*original.storage, Access::write);
  Tensor stand_in = make_tensor(original.array, std::make_shared<Storage>(original.storage));
  if (tensor.requires_grad()) impl(stand_in).grad_slot = original.grad_slot->dead_end();
  port.geometry = located(tensor);
  port.buffer = recording_.tape.add({.kind = Buffer::Kind::external,
                                     .device = tensor.device(),
                                     .address = port.geometry.address,
                                     .address_varies = port.variable == nullptr});
  storages_[impl(stand_in).storage.get()] = {impl(stand_in).storage, port.buffer, original.array};
  recording_.inputs.push_back(std::move(port));
  return stand_in;
}

void Recorder::on_new_storage(const Tensor& owner) {
  const std::shared_ptr<Storage>& storage = impl(owner).storage;
  const size_t buffer = recording_.tape.add({.kind = Buffer::Kind::temporary,
                                             .device = storage->device(),
                                             .bytes = storage->owned_bytes(),
                                             .address = storage->address()});
  storages_[storage.get()] = {storage, buffer, array(owner), true};
}

Recorder::KnownStorage& Recorder::known_storage(const Tensor& tensor) {
  const std::shared_ptr<Storage>& storage = impl(tensor).storage;
  if (const auto known = storages_.find(storage.get()); known != storages_.end()) return known->second;
  settle(*storage, Access::read);
  const bool is_exposed = storage->is_exposed();
  recording_.surroundings.storages.push_back({storage, storage.get(), storage->generation()});
  const size_t buffer = recording_.tape.add({.kind = Buffer::Kind::external,
                                             .device = tensor.device(),
                                             .address = storage->address(),
                                             .keeps_packed = !is_exposed,
                                             .keeps_copies = !is_exposed,
                                             .storage = storage.get()});
  return storages_[storage.get()] = {storage, buffer};
}

Ref Recorder::ref_to(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  KnownStorage& storage = known_storage(tensor);
  storage.is_untouched = false;
  if (storage.is_filled_by_host) keep_as_constant(storage);
  const Array view = located(tensor);
  return {storage.buffer, view.address.offset - recording_.tape.buffers[storage.buffer].address.offset, view};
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
  const Ref constant = tape.add_vector(Buffer::Kind::constant, Device::cpu, DType::u8, bytes);
  Buffer& snapshot = tape.buffers[constant.buffer];
  snapshot.memory = std::make_shared<Storage>(Device::cpu, bytes);
  snapshot.address = snapshot.memory->address();
  storage.snapshot = snapshot.address.pointer();
  std::memcpy(snapshot.address.pointer(), tape.buffers[buffer].address.pointer(), static_cast<size_t>(bytes));
  tape.steps.push_back({Copy{}, Device::cpu, {constant}, {{buffer, 0, constant.array}}});
}

bool Recorder::on_dispatch(const Call& call, Device device) {
  Step step{call.primitive, device, {}, {}};
  for (const Tensor& input : call.inputs) step.inputs.push_back(ref_to(input));
  for (const Tensor& output : call.outputs) {
    step.outputs.push_back(ref_to(output));
    if (output.defined()) known_storage(output).is_filled_by_host = false;
  }
  recording_.tape.steps.push_back(std::move(step));
  return false;
}

void Recorder::on_host_access(const Tensor& tensor) {
  KnownStorage& storage = known_storage(tensor);
  if (!storage.is_untouched || tensor.device() != Device::cpu) {
    refuse_while_frozen("data", "it can only fill a constant that empty() has just made on the CPU");
  }
  storage.is_filled_by_host = true;
}

/// A gradient that is read before it is replaced is one more argument.
void Recorder::on_gradient(const Tensor& variable, bool is_read) {
  TensorImpl& owner = impl(variable);
  if (!variables_.insert(&owner).second) return;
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
  if (port.variable != nullptr && tensor.defined() && !tensor.requires_grad() && !known_storage(tensor).made_for) {
    port.external = tensor;
  } else if (tensor.defined()) {
    const Tensor copy = exported(tensor);
    port.dead_end = impl(copy).grad_slot;
    port.buffer = known_storage(copy).buffer;
    port.geometry = array(copy);
    port.pool = std::make_shared<ResultPool>();
    port.pool->add(copy);
    recording_.tape.buffers[port.buffer].kind = Buffer::Kind::result;
    recording_.tape.buffers[port.buffer].address_varies = port.variable == nullptr;
    tensor = copy;
  }
  recording_.outputs.push_back(std::move(port));
}

void Recorder::look_for_leftovers() {
  for (const auto& [address, storage] : storages_) {
    const bool is_result = recording_.tape.buffers[storage.buffer].kind == Buffer::Kind::result;
    if (!storage.made_for || is_result || storage.alive.expired()) continue;
    leftover_ = storage.made_for;
    if (!address->owns_memory()) address->expose();  // a stand-in, which later plans would take for memory of its own
  }
}

Recording Recorder::finish(Bundle& results) {
  for (Tensor& result : results.tensors) export_copy(result, {});
  std::unordered_set<const TensorImpl*> gone = variables_;
  for (Gradient& gradient : gradients_) {
    const std::shared_ptr<TensorImpl> variable = gradient.variable.lock();
    if (!variable) continue;  // it was the step's own
    recording_.surroundings.variables.push_back(variable);
    gone.erase(variable.get());
    if (!restore(gradient)) export_copy(variable->grad, {.variable = variable.get()});
  }
  recording_.result_numbers = results.numbers;
  look_for_leftovers();
  std::erase_if(recording_.inputs, [&](const Port& input) { return gone.contains(input.variable); });
  return std::move(recording_);
}

}  // namespace ebb::detail::planning
