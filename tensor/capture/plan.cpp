#include <algorithm>
#include <ebb/tensor/capture/plan.hpp>

namespace ebb::detail::planning {
namespace {

// A move costs a graph, and a buffer that counts as varying costs a copy on each run. So one move is forgiven.
constexpr int kRestlessnessOfAMove = 16;
constexpr int kMostRestlessness = 24;

std::span<std::byte> bytes_of(const Storage& storage) {
  return {storage.address().pointer(), static_cast<size_t>(storage.owned_bytes())};
}

}  // namespace

Plan::Plan(const HeldWork& work)
    : structure_(work.structure()),
      primitives_(work.primitives()),
      offsets_(work.offsets()),
      numbers_vary_(primitives_.size()),
      offset_varies_(offsets_.size()),
      restlessness_(work.slots().size()) {
  for (size_t i = 0; i < work.slots().size(); ++i) {
    const Storage& storage = *work.slots()[i].storage;
    if (!work.slots()[i].is_literal) continue;
    literals_[i] = std::make_shared<Storage>(Device::cpu, storage.owned_bytes());
    std::ranges::copy(bytes_of(storage), bytes_of(*literals_[i]).begin());
  }
}

bool Plan::matches(const HeldWork& work) const {
  const auto are_alike = [](const Primitive& a, const Primitive& b) {
    return are_equal(a, b) || differ_only_in_numbers(a, b);
  };
  return structure_ == work.structure() && std::ranges::equal(primitives_, work.primitives(), are_alike);
}

bool Plan::admit(const HeldWork& work) {
  for (size_t i = 0; i < primitives_.size(); ++i) {
    if (numbers_vary_[i] || are_equal(primitives_[i], work.primitives()[i])) continue;
    numbers_vary_[i] = true;
    is_current_ = false;
  }
  const auto has_changed = [&](const auto& literal) {
    return !std::ranges::equal(bytes_of(*literal.second), bytes_of(*work.slots()[literal.first].storage));
  };
  if (std::erase_if(literals_, has_changed) > 0) is_current_ = false;
  if (offsets_ == work.offsets()) return is_current_;
  for (size_t i = 0; i < offsets_.size(); ++i) {
    if (offset_varies_[i] || offsets_[i] == work.offsets()[i]) continue;
    offset_varies_[i] = true;
    is_current_ = false;
  }
  return is_current_;
}

void Plan::compile(const HeldWork& work) {
  Tape tape = work.to_tape();
  size_t operand = 0;
  for (Step& step : tape.steps) {
    for_each_ref(step, [&](Ref& ref) {
      if (offset_varies_[operand]) ref = {ref.buffer, 0, ref.array, operand};
      ++operand;
    });
  }
  for (size_t i = 0; i < restlessness_.size(); ++i)
    tape.buffers[i].address_varies |= restlessness_[i] > kMostRestlessness;
  for (const auto& [slot, copy] : literals_)
    tape.buffers[slot] = {.kind = Buffer::Kind::constant,
                          .device = Device::cpu,
                          .bytes = copy->owned_bytes(),
                          .address = copy->address(),
                          .memory = copy};
  numbers_.emplace(tape, numbers_vary_);
  program_.emplace(std::move(tape), false);
  is_current_ = true;
}

void Plan::note_move(size_t slot, Address address) {
  const Buffer& buffer = program_->buffer(slot);
  if (buffer.address_varies || !buffer.address || !backend(buffer.device).has_graphs()) return;
  int& restlessness = restlessness_[slot];
  restlessness = buffer.address != address ? restlessness + kRestlessnessOfAMove : std::max(restlessness - 1, 0);
  is_current_ = is_current_ && restlessness <= kMostRestlessness;
}

void Plan::bind(const HeldWork& work, Arenas& arenas) {
  const std::vector<HeldWork::Slot>& slots = work.slots();
  // Those that may lie anywhere come last, or they could take the block that another wants back.
  for (const bool address_varies : {false, true}) {
    for (size_t i = 0; i < slots.size(); ++i) {
      const HeldWork::Slot& slot = slots[i];
      const Buffer& buffer = program_->buffer(i);
      if ((slot.is_new && !slot.outlives) || buffer.kind == Buffer::Kind::constant ||
          buffer.address_varies != address_varies)
        continue;
      if (slot.is_new) slot.storage->take_memory(address_varies ? Address() : buffer.address);
      if (buffer.device != Device::cpu) note_move(i, slot.address());
      program_->bind(i, slot.address(), slot.storage.get());
    }
  }
  if (numbers_->buffer() != kAbsent) program_->bind(numbers_->buffer(), numbers_->take_from(work.primitives()));
  program_->reserve(arenas);
}

void Plan::run(const HeldWork& work, Arenas& arenas) { program_->run(arenas, work.offsets(), work.primitives()); }

}  // namespace ebb::detail::planning
