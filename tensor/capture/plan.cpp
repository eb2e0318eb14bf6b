#include <algorithm>
#include <ebb/tensor/capture/plan.hpp>

namespace ebb::detail::planning {
namespace {

// A move costs a graph, and a buffer that counts as varying costs a copy on each run. So one move is forgiven.
constexpr int kRestlessnessOfAMove = 16;
constexpr int kMostRestlessness = 24;

bool have_same_words(std::span<const int64_t> a, std::span<const int64_t> b) {
  return std::equal(a.data(), a.data() + a.size(), b.data(), b.data() + b.size());  // which becomes a memcmp
}

std::span<std::byte> bytes_of(const Storage& storage) {
  return {storage.address().pointer(), static_cast<size_t>(storage.owned_bytes())};
}

}  // namespace

Plan::Plan(const HeldWork& work)
    : structure_(work.structure().begin(), work.structure().end()),
      primitives_(work.primitives().begin(), work.primitives().end()),
      edition_(work.edition()),
      offsets_(work.offsets().begin(), work.offsets().end()),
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

bool Plan::admit_primitives(const HeldWork& work) {
  std::vector<size_t> newly_varying;
  for (size_t i = 0; i < primitives_.size(); ++i) {
    if (are_equal(primitives_[i], work.primitives()[i])) continue;
    if (!differ_only_in_numbers(primitives_[i], work.primitives()[i])) return false;
    if (!numbers_vary_[i]) newly_varying.push_back(i);
  }
  for (const size_t i : newly_varying) numbers_vary_[i] = true;
  is_compiled_ &= newly_varying.empty();
  edition_ = work.edition();
  return true;
}

bool Plan::admit(const HeldWork& work) {
  if (!have_same_words(structure_, work.structure()) || (edition_ != work.edition() && !admit_primitives(work)))
    return false;
  const auto has_changed = [&](const auto& literal) {
    return !std::ranges::equal(bytes_of(*literal.second), bytes_of(*work.slots()[literal.first].storage));
  };
  if (std::erase_if(literals_, has_changed) > 0) is_compiled_ = false;
  if (have_same_words(offsets_, work.offsets())) return true;
  for (size_t i = 0; i < offsets_.size(); ++i) {
    if (offset_varies_[i] || offsets_[i] == work.offsets()[i]) continue;
    offset_varies_[i] = true;
    is_compiled_ = false;
  }
  return true;
}

void Plan::compile(const HeldWork& work, Program::Memory memory) {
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
  program_.emplace(std::move(tape), memory);
  footprint_ = {program_->arena_bytes(Device::cpu)};
  for (const HeldWork::Slot& slot : work.slots()) {
    if (slot.outlives && slot.storage->device() == Device::cpu) footprint_.results += slot.storage->owned_bytes();
  }
  bound_slots_.clear();
  // Those that may lie anywhere come last, or they could take the block that another wants back.
  for (const bool address_varies : {false, true}) {
    for (size_t i = 0; i < work.slots().size(); ++i) {
      const Buffer& buffer = program_->buffer(i);
      const bool is_given = buffer.kind == Buffer::Kind::external || buffer.kind == Buffer::Kind::result;
      if (is_given && buffer.address_varies == address_varies) bound_slots_.push_back(i);
    }
  }
  is_compiled_ = true;
}

void Plan::note_move(size_t slot, Address address) {
  const Buffer& buffer = program_->buffer(slot);
  if (buffer.address_varies || !buffer.address || !backend(buffer.device).has_graphs()) return;
  int& restlessness = restlessness_[slot];
  restlessness = buffer.address != address ? restlessness + kRestlessnessOfAMove : std::max(restlessness - 1, 0);
  is_compiled_ = is_compiled_ && restlessness <= kMostRestlessness;
}

void Plan::bind(const HeldWork& work, Arenas& arenas) {
  for (const size_t i : bound_slots_) {
    const HeldWork::Slot& slot = work.slots()[i];
    const Buffer& buffer = program_->buffer(i);
    if (slot.is_new) slot.storage->take_memory(buffer.address_varies ? Address() : buffer.address);
    if (buffer.device != Device::cpu) note_move(i, slot.address());
    program_->bind(i, slot.address(), slot.storage.get());
  }
  if (numbers_->buffer() != kAbsent) program_->bind(numbers_->buffer(), numbers_->take_from(work.primitives()));
  program_->reserve(arenas);
}

void Plan::run(const HeldWork& work, Arenas& arenas) { program_->run(arenas, work.offsets(), work.primitives()); }

}  // namespace ebb::detail::planning
