#include <algorithm>
#include <bit>
#include <ebb/tensor/capture/held_work.hpp>
#include <ebb/tensor/core/kernel_call.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb::detail::planning {
namespace {

// The structure has a StepWord for each primitive, and then an OperandWord, a shape and strides for each operand.
// It ends with the slots. No word has padding, so that equal ones have equal bits.

struct StepWord {
  uint32_t kind : 8, device_kind : 8, device_index : 16;
  uint32_t operands;
};

struct OperandWord {
  uint32_t slot;
  uint8_t is_output, is_present;
  DType dtype;
  uint8_t rank;
};

}  // namespace

/// Turns the words back into operands, primitive by primitive.
class HeldWork::Reader {
 public:
  explicit Reader(const HeldWork& work) : word_(work.structure_.data()), offset_(work.offsets_.data()) {}

  /// Returns the device.
  Device read(std::vector<Ref>& inputs, std::vector<Ref>& outputs) {
    const auto step = std::bit_cast<StepWord>(*word_++);
    for (uint32_t i = 0; i < step.operands; ++i) {
      const auto operand = std::bit_cast<OperandWord>(*word_++);
      Ref& ref = (operand.is_output != 0 ? outputs : inputs).emplace_back();
      if (operand.is_present == 0) continue;
      ref.buffer = operand.slot;
      ref.offset = *offset_++;
      ref.array.dtype = operand.dtype;
      for (uint8_t dim = 0; dim < operand.rank; ++dim) {
        ref.array.shape.push_back(*word_++);
        ref.array.strides.push_back(*word_++);
      }
    }
    return {kDeviceKinds[step.device_kind].current, static_cast<int>(step.device_index)};
  }

 private:
  const int64_t* word_;
  const int64_t* offset_;
};

size_t HeldWork::Index::position_of(const Storage* storage) const {
  const size_t mask = entries_.size() - 1;
  size_t position = (reinterpret_cast<uintptr_t>(storage) * 0x9e3779b97f4a7c15 >> 32U) & mask;
  while (entries_[position].first != nullptr && entries_[position].first != storage) position = (position + 1) & mask;
  return position;
}

void HeldWork::Index::add(const Storage* storage, size_t slot) {
  if (2 * used_.size() >= entries_.size()) {
    const std::vector<Entry> before = std::exchange(entries_, std::vector<Entry>(2 * entries_.size()));
    for (size_t& position : used_) {
      const Entry& entry = before[position];
      entries_[position = position_of(entry.first)] = entry;
    }
  }
  entries_[used_.emplace_back(position_of(storage))] = {storage, slot};
}

void HeldWork::Index::clear() {
  for (const size_t position : used_) entries_[position] = {};
  used_.clear();
}

void HeldWork::set_arguments(const Tensors& arguments) {
  arguments_.clear();
  for (const Tensor& argument : arguments) {
    if (argument.defined()) arguments_.emplace_back(impl(argument).storage.get(), array(argument).address.offset);
  }
  std::ranges::sort(arguments_);
}

void HeldWork::set_results(const Tensors& results) {
  for (const Tensor& result : results) {
    const Slot* slot = result.defined() ? find(*impl(result).storage) : nullptr;
    if (slot != nullptr && slot->is_new) slots_[slot - slots_.data()].is_argument_or_result = true;
  }
}

const HeldWork::Slot* HeldWork::find(Storage& storage) const {
  if (storage.holds().writer.load(std::memory_order_relaxed) == holder_) return &slots_[storage.holds().writers_slot];
  const auto& [known, slot] = index_.find(&storage);
  return known != nullptr ? &slots_[slot] : nullptr;
}

size_t HeldWork::add_slot(const TensorImpl& tensor, Access access) {
  Storage& storage = *tensor.storage;
  const size_t number = slots_.size();
  Slot& slot = slots_.emplace_back(Slot{.storage = tensor.storage, .is_new = !storage.has_memory()});
  if (access == Access::read) {
    ++storage.holds().readers;
    index_.add(&storage, number);
  }
  if (slot.is_new) return number;

  unchecked_bytes_ += storage.owned_bytes();
  const auto argument = std::ranges::lower_bound(arguments_, &storage, {}, &decltype(arguments_)::value_type::first);
  if (argument != arguments_.end() && argument->first == &storage) {
    slot.origin = argument->second;
    slot.is_argument_or_result = true;
  } else {
    constexpr int64_t kMostLiteralBytes = 4096;
    slot.is_literal =
        storage.history().is_literal && storage.device() == Device::cpu && storage.owned_bytes() <= kMostLiteralBytes;
    // A part of a plain tensor is more likely a batch of a data set than a weight.
    slot.may_pack =
        storage.is_weight() || tensor.array.numel() * element_size(tensor.array.dtype) == storage.owned_bytes();
    slot.may_copy = storage.is_weight() && !is_grad_enabled();
  }
  return number;
}

void HeldWork::add_operand(const Tensor& operand, Access access) {
  const uint8_t is_output = access == Access::write ? 1 : 0;
  if (!operand.defined()) return structure_.push_back(std::bit_cast<int64_t>(OperandWord{0, is_output, 0, {}, 0}));

  const TensorImpl& tensor = *TensorAccess::pointer(operand);
  const Slot* known = find(*tensor.storage);
  const auto number = static_cast<uint32_t>(known != nullptr ? known - slots_.data() : add_slot(tensor, access));
  Slot& slot = slots_[number];
  slot.last_use = primitives_.size() - 1;
  if (access == Access::write && !std::exchange(slot.is_written, true)) {
    Storage::Holds& holds = tensor.storage->holds();
    holds.writers_slot = number;
    holds.writer.store(holder_, std::memory_order_release);
    if (known != nullptr) --holds.readers;
  }

  const Array& view = tensor.array;
  offsets_.push_back(view.address.offset - slot.origin);
  structure_.push_back(
      std::bit_cast<int64_t>(OperandWord{number, is_output, 1, view.dtype, static_cast<uint8_t>(view.rank())}));
  for (int64_t dim = 0; dim < view.rank(); ++dim) {
    structure_.push_back(view.shape.begin()[dim]);
    structure_.push_back(view.strides.begin()[dim]);
  }
}

void HeldWork::add(const Call& call, Device device) {
  const auto* map = std::get_if<Map>(&call.primitive);
  const size_t kind = map != nullptr ? 255 - static_cast<size_t>(map->op) : call.primitive.index();
  primitives_.push_back(call.primitive);
  structure_.push_back(std::bit_cast<int64_t>(
      StepWord{static_cast<uint8_t>(kind), static_cast<uint8_t>(device.kind()), static_cast<uint16_t>(device.index()),
               static_cast<uint32_t>(call.inputs.size() + call.outputs.size())}));
  for (const Tensor& input : call.inputs) add_operand(input, Access::read);
  for (const Tensor& output : call.outputs) add_operand(output, Access::write);
}

bool HeldWork::is_full() {
  constexpr size_t kMostPrimitives = 8192;
  constexpr int64_t kMostUnusedBytes = int64_t{32} << 20;
  if (primitives_.size() >= kMostPrimitives) return true;
  if (unchecked_bytes_ < kMostUnusedBytes) return false;
  unchecked_bytes_ = 0;
  int64_t unused_bytes = 0;
  for (const Slot& slot : slots_) {
    if (!slot.is_new && slot.storage.use_count() == 1) unused_bytes += slot.storage->owned_bytes();
  }
  return unused_bytes >= kMostUnusedBytes;
}

void HeldWork::close() {
  for (Slot& slot : slots_) {
    const Storage& storage = *slot.storage;
    // Another thread may have given memory to what the work only reads.
    slot.is_new = slot.is_new && !storage.has_memory();
    slot.outlives = slot.is_new && slot.storage.use_count() > 1;
    slot.may_pack = slot.may_pack && !slot.is_written;
    slot.is_literal = slot.is_literal && !slot.is_written;
    const bool may_have_graph = storage.device() != Device::cpu;
    slot.is_argument_or_result = slot.is_argument_or_result && may_have_graph;
    int64_t word = slot.is_new || slot.is_literal ? storage.owned_bytes() : 0;
    for (const bool flag :
         {slot.is_new, slot.is_literal, slot.outlives, slot.may_pack, slot.may_copy, slot.is_argument_or_result})
      word = static_cast<int64_t>(static_cast<uint64_t>(word) << 1U) + (flag ? 1 : 0);
    structure_.push_back(word);
    // Two models of one shape get a graph each.
    if (may_have_graph && storage.is_weight() && !slot.is_new && !slot.is_argument_or_result)
      structure_.push_back(storage.address().offset);
  }
  structure_.push_back(std::ssize(primitives_));
  structure_.push_back(kernel_settings());
}

Tape HeldWork::to_tape() const {
  Tape tape;
  tape.buffers.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    const Buffer::Kind kind_if_new = slot.outlives ? Buffer::Kind::result : Buffer::Kind::temporary;
    tape.add({.kind = slot.is_new ? kind_if_new : Buffer::Kind::external,
              .device = slot.storage->device(),
              .bytes = slot.is_new ? slot.storage->owned_bytes() : 0,
              .address_varies = slot.is_argument_or_result,
              .may_pack = slot.may_pack,
              .may_copy = slot.may_copy});
  }
  Reader reader(*this);
  tape.steps.reserve(primitives_.size());
  for (const Primitive& primitive : primitives_) {
    Step& step = tape.steps.emplace_back(Step{primitive, {}, {}, {}});
    step.device = reader.read(step.inputs, step.outputs);
  }
  return tape;
}

void HeldWork::run_one_by_one() {
  Reader reader(*this);
  std::vector<Ref> operands;
  std::vector<Ref> outputs;
  for (size_t i = 0; i < primitives_.size(); ++i) {
    operands.clear();
    outputs.clear();
    const Device device = reader.read(operands, outputs);
    KernelCall kernel(operands.size(), outputs.size());
    operands.insert(operands.end(), outputs.begin(), outputs.end());
    for (Ref& ref : operands) {
      if (!ref.exists()) {
        kernel.add_absent();
        continue;
      }
      const Slot& slot = slots_[ref.buffer];
      slot.storage->take_memory();
      ref.array.address = Address() + slot.origin + ref.offset;
      kernel.add(ref.array, *slot.storage, slot.may_pack && slot.storage->is_weight());
    }
    kernel.run(primitives_[i], device);
    for (const Ref& ref : operands) {
      if (ref.exists() && slots_[ref.buffer].last_use == i) let_go(slots_[ref.buffer]);
    }
  }
}

void HeldWork::mark_results_lost() {
  for (const Slot& slot : slots_) {
    if (slot.storage && slot.is_new) slot.storage->mark_lost();
  }
}

void HeldWork::let_go(Slot& slot) {
  if (!slot.storage) return;
  Storage::Holds& holds = slot.storage->holds();
  if (slot.is_written) {
    holds.writer.store(nullptr, std::memory_order_release);
  } else {
    --holds.readers;
  }
  slot.storage.reset();
}

void HeldWork::clear() {
  std::ranges::for_each(slots_, let_go);
  slots_.clear();
  structure_.clear();
  offsets_.clear();
  primitives_.clear();
  index_.clear();
  unchecked_bytes_ = 0;
}

}  // namespace ebb::detail::planning
