#include <algorithm>
#include <bit>
#include <cstring>
#include <ebb/tensor/capture/held_work.hpp>
#include <ebb/tensor/capture/numbers.hpp>
#include <ebb/tensor/core/kernel_call.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb::detail::planning {
namespace {

// The structure has a StepWord for each primitive, and then an OperandWord, a shape and strides for each operand.
// It ends with the slots.

struct StepWord {
  uint8_t kind, device_kind;
  uint16_t device_index;
  uint32_t operands;
};

/// From the lowest bit: whether it is an output, whether it is there, and then a byte each for the dtype and the rank.
struct OperandWord {
  static int64_t absent(Access access) { return access == Access::write ? 1 : 0; }
  static int64_t of(Access access, uint32_t slot, const Array& view) {
    return absent(access) + 2 + (static_cast<int64_t>(view.dtype) << 8) + (view.rank() << 16) + (int64_t{slot} << 24);
  }

  bool is_output() const { return bits % 2 == 1; }
  bool is_present() const { return bits > 1; }
  DType dtype() const { return static_cast<DType>(bits >> 8 & 255); }
  size_t rank() const { return static_cast<size_t>(bits >> 16 & 255); }
  size_t slot() const { return static_cast<size_t>(bits >> 24); }

  int64_t bits;
};

/// Two threads may write to views that share no element. Without any view there is no need for the slower exchange.
bool become_writer(const std::shared_ptr<Storage>& storage, const Observer* holder) {
  std::atomic<const Observer*>& writer = storage->holds().writer;
  const Observer* nobody = nullptr;
  if (storage.use_count() > 1) return writer.compare_exchange_strong(nobody, holder);
  writer.store(holder, std::memory_order_release);
  return true;
}

int64_t pack(int64_t number, auto... flags) {
  auto word = static_cast<uint64_t>(number);
  ((word = 2 * word + static_cast<uint64_t>(flags)), ...);
  return static_cast<int64_t>(word);
}

}  // namespace

/// Turns the words back into operands, primitive by primitive.
class HeldWork::Reader {
 public:
  explicit Reader(const HeldWork& work) : word_(work.structure().data()), offset_(work.offsets().data()) {}

  /// Returns the device.
  Device read(std::vector<Ref>& inputs, std::vector<Ref>& outputs) {
    const auto step = std::bit_cast<StepWord>(*word_++);
    for (uint32_t i = 0; i < step.operands; ++i) {
      const OperandWord operand{*word_++};
      Ref& ref = (operand.is_output() ? outputs : inputs).emplace_back();
      if (!operand.is_present()) continue;
      ref.buffer = operand.slot();
      ref.offset = *offset_++;
      ref.array.dtype = operand.dtype();
      for (IntList* list : {&ref.array.shape, &ref.array.strides}) {
        *list = IntList(std::span(word_, operand.rank()));
        word_ += operand.rank();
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

/// Finds or makes the slot of a storage that the work has not written so far.
HeldWork::Obstacle HeldWork::claim(const TensorImpl& tensor, Access access, uint32_t& number) {
  Storage& storage = *tensor.storage;
  Storage::Holds& holds = storage.holds();
  // The function may read or write exposed memory between any two operations.
  if (storage.is_exposed() || storage.is_lost() || storage.device().kind() == Device::Kind::meta) return {&storage};
  const int readers = holds.readers;
  const Index::Entry known = readers > 0 ? index_.find(&storage) : Index::Entry();
  if (holds.writer != nullptr || (access == Access::write && readers > (known.first != nullptr ? 1 : 0)))
    return {&storage, access};
  if (access == Access::write && !become_writer(tensor.storage, holder_)) return {&storage, access};

  number = static_cast<uint32_t>(known.first != nullptr ? known.second : slots_.size());
  if (known.first == nullptr) {
    Slot& slot = slots_.emplace_back(tensor.storage);
    if (!slot.is_new) describe_external(slot, access);
    if (access == Access::read) {
      ++holds.readers;
      index_.add(&storage, number);
    }
  }
  if (access == Access::write) {
    Slot& slot = slots_[number];
    slot.is_written = true;
    slot.is_literal = slot.keeps_packed = slot.keeps_copies = false;
    holds.writers_slot = number;
    if (known.first != nullptr) --holds.readers;
  }
  return {};
}

void HeldWork::describe_external(Slot& slot, Access access) {
  constexpr int64_t kMostLiteralBytes = 4096;
  Storage& storage = *slot.storage;
  const int64_t bytes = storage.owned_bytes();
  unchecked_bytes_ += bytes;
  const auto argument = std::ranges::lower_bound(arguments_, &storage, {}, &decltype(arguments_)::value_type::first);
  if (argument != arguments_.end() && argument->first == &storage) {
    slot.origin = argument->second;
    slot.is_argument_or_result = true;
  } else if (access == Access::read) {
    slot.is_literal = storage.history().is_literal && storage.device() == Device::cpu && bytes <= kMostLiteralBytes;
    slot.keeps_packed = storage.is_weight();
    slot.keeps_copies = storage.is_weight() && !is_grad_enabled();
  }
}

template <Access kAccess>
[[gnu::always_inline]] inline HeldWork::Obstacle HeldWork::add_operands(TensorList operands, int64_t*& word,
                                                                        int64_t*& offset) {
  for (const Tensor& operand : operands) {
    if (!operand.defined()) {
      *word++ = OperandWord::absent(kAccess);
      continue;
    }
    const TensorImpl& tensor = *TensorAccess::pointer(operand);
    const Storage::Holds& holds = tensor.storage->holds();
    uint32_t slot = 0;
    if (holds.writer.load(std::memory_order_relaxed) == holder_) {
      slot = holds.writers_slot;
    } else if (const Obstacle obstacle = claim(tensor, kAccess, slot); obstacle.storage != nullptr) {
      return obstacle;
    }

    const Array& view = tensor.array;
    const int64_t rank = view.rank();
    *offset++ = view.address.offset - slots_[slot].origin;
    *word++ = OperandWord::of(kAccess, slot, view);
    // A fixed number of sizes is quicker to copy than the right one. What comes next overwrites the rest.
    const auto copy = [&]<size_t kCount>() {
      std::memcpy(word, view.shape.begin(), kCount * sizeof(int64_t));
      std::memcpy(word + rank, view.strides.begin(), kCount * sizeof(int64_t));
    };
    rank <= 2 ? copy.template operator()<2>() : copy.template operator()<kMaxRank>();
    word += 2 * rank;
  }
  return {};
}

HeldWork::Obstacle HeldWork::add(const Call& call, Device device) {
  const auto* map = std::get_if<Map>(&call.primitive);
  const size_t kind = map != nullptr ? 255 - static_cast<size_t>(map->op) : call.primitive.index();
  const size_t operands = call.inputs.size() + call.outputs.size();
  int64_t* word = structure_.open(1 + operands * (1 + 2 * kMaxRank));
  int64_t* offset = offsets_.open(operands);
  *word++ = std::bit_cast<int64_t>(StepWord{static_cast<uint8_t>(kind), static_cast<uint8_t>(device.kind()),
                                            static_cast<uint16_t>(device.index()), static_cast<uint32_t>(operands)});
  Obstacle obstacle = add_operands<Access::read>(call.inputs, word, offset);
  if (obstacle.storage == nullptr) obstacle = add_operands<Access::write>(call.outputs, word, offset);
  if (obstacle.storage != nullptr) return obstacle;

  if (length_ == primitives_.size() || !are_equal(primitives_[length_], call.primitive)) {
    (length_ == primitives_.size() ? primitives_.emplace_back(Copy{}) : primitives_[length_]) = call.primitive;
    ++edition_;
  }
  ++length_;
  structure_.close(word);
  offsets_.close(offset);
  return {};
}

bool HeldWork::is_full() {
  constexpr size_t kMostPrimitives = 8192;
  constexpr int64_t kMostUnusedBytes = int64_t{32} << 20;
  if (length_ >= kMostPrimitives) return true;
  if (unchecked_bytes_ < kMostUnusedBytes) return false;
  unchecked_bytes_ = 0;
  int64_t unused_bytes = 0;
  for (const Slot& slot : slots_) {
    if (!slot.is_new && slot.storage.use_count() == 1) unused_bytes += slot.storage->owned_bytes();
  }
  return unused_bytes >= kMostUnusedBytes;
}

void HeldWork::close() {
  int64_t* word = structure_.open(2 * slots_.size() + 2);
  int64_t touched_bytes = 0;
  bool leaves_cpu = false;
  for (Slot& slot : slots_) {
    const Storage& storage = *slot.storage;
    const int64_t bytes = storage.owned_bytes();
    const bool may_have_graph = storage.device().kind() != Device::Kind::cpu;
    leaves_cpu |= may_have_graph;
    slot.is_argument_or_result &= may_have_graph;
    slot.is_new = slot.is_new && !storage.has_memory();  // another thread may have given it some
    if (slot.is_new) {
      slot.outlives = slot.storage.use_count() > 1;
      touched_bytes += bytes;
      *word++ = pack(bytes, slot.outlives, slot.is_argument_or_result, true);
      continue;
    }
    *word++ = pack(slot.is_literal ? bytes : 0, slot.is_literal, slot.keeps_packed, slot.keeps_copies,
                   slot.is_argument_or_result, false);
    if (!storage.is_weight()) continue;
    touched_bytes += bytes;
    if (may_have_graph && !slot.is_argument_or_result) *word++ = storage.address().offset;  // each model gets a graph
  }
  *word++ = static_cast<int64_t>(length_);
  *word++ = kernel_settings();
  structure_.close(word);
  touched_bytes_ = touched_bytes;
  leaves_cpu_ = leaves_cpu;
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
              .keeps_packed = slot.keeps_packed,
              .keeps_copies = slot.keeps_copies});
  }
  Reader reader(*this);
  tape.steps.reserve(length_);
  for (const Primitive& primitive : primitives()) {
    Step& step = tape.steps.emplace_back(Step{primitive, {}, {}, {}});
    step.device = reader.read(step.inputs, step.outputs);
  }
  return tape;
}

void HeldWork::run_one_by_one() {
  std::vector<size_t> uses_left(slots_.size());
  Reader counter(*this);
  std::vector<Ref> operands;
  for (size_t i = 0; i < length_; ++i, operands.clear()) {
    counter.read(operands, operands);
    for (const Ref& ref : operands) {
      if (ref.exists()) ++uses_left[ref.buffer];
    }
  }

  Reader reader(*this);
  std::vector<Ref> outputs;
  for (const Primitive& primitive : primitives()) {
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
      kernel.add(ref.array, *slot.storage, slot.keeps_packed);
    }
    kernel.run(primitive, device);
    for (const Ref& ref : operands) {
      if (ref.exists() && --uses_left[ref.buffer] == 0) let_go(slots_[ref.buffer]);
    }
    operands.clear();
    outputs.clear();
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
  length_ = 0;
  index_.clear();
  unchecked_bytes_ = 0;
}

}  // namespace ebb::detail::planning
