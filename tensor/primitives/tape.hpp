#pragma once

#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/primitives/chain.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail::planning {

/// In place of an index.
inline constexpr size_t kAbsent = SIZE_MAX;

/// One block of memory that the steps work on. No two overlap.
struct Buffer {
  enum class Kind : uint8_t {
    temporary,  // lies in the arena
    constant,   // belongs to the plan, and never changes
    prepared,   // a form of a weight, which the plan shares
    external,   // has its values before the run, and is given anew for each
    result,     // is given anew for each run, and gets its values there
  };

  Kind kind;
  Device device;
  int64_t bytes = 0;  // of all but externals
  Address address{};
  /// That of an argument or a result of the function changes from call to call. A weight's or a gradient's seldom does.
  bool address_varies = false;
  /// Of an external that is likely to keep its values: whether to keep its packed forms, and its copies too.
  bool keeps_packed = false;
  bool keeps_copies = false;
  Storage* storage = nullptr;         // of such an external, or of a prepared buffer
  std::shared_ptr<Storage> memory{};  // of a constant
};

/// An operand: an array within a buffer.
struct Ref {
  bool exists() const { return buffer != kAbsent; }
  /// Whether the two begin at one address on every run.
  bool starts_with(const Ref& other) const {
    return buffer == other.buffer && offset == other.offset && shift == other.shift;
  }
  /// Another array that begins where this one does.
  Ref with(const Array& other) const { return {buffer, offset, other, shift}; }

  size_t buffer = kAbsent;
  int64_t offset = 0;  // in bytes
  Array array{};       // its address is set for each replay
  /// If the offset varies, as that of `cache[position]` does: the index of what a run adds to it.
  size_t shift = kAbsent;
};

struct Step {
  Primitive primitive;
  Device device;
  std::vector<Ref> inputs, outputs;
  /// Runs on the primitive's result. Its sources end the inputs, and its results the outputs.
  std::optional<Chain> epilogue{};
  /// If a number in the primitive varies: the index of the primitive that a run puts in its place.
  size_t renewal = kAbsent;
  bool is_dropped = false;

  template <class P>
  bool is() const {
    return !is_dropped && std::holds_alternative<P>(primitive);
  }
  Ref& operator[](Input input) { return inputs[input.index]; }
  Ref& operator[](Output output) { return outputs[output.index]; }
  const Ref& operator[](Input input) const { return inputs[input.index]; }
  const Ref& operator[](Output output) const { return outputs[output.index]; }

  /// The primitive if that is a Chain, and otherwise the epilogue, or null.
  const Chain* chain() const { return epilogue ? &*epilogue : std::get_if<Chain>(&primitive); }
  Chain* chain() { return epilogue ? &*epilogue : std::get_if<Chain>(&primitive); }

  /// Leaves a gap, which Tape::sweep() closes.
  void drop() {
    inputs.clear();
    outputs.clear();
    is_dropped = true;
  }

  bool reads(size_t buffer) const;
  bool writes(size_t buffer) const;
  /// Whether the two must keep their order.
  bool conflicts_with(const Step& other) const;
};

/// A step's operands as a backend takes them. The step must stay where it is.
class StepArrays {
 public:
  explicit StepArrays(const Step& step);

  Operands operands() const {
    const std::span<const Array* const> all(arrays_);
    return {all.first(input_count_), all.subspan(input_count_)};
  }
  /// Null makes it absent.
  void set_input(size_t index, const Array* array) { arrays_[index] = array; }

 private:
  std::vector<const Array*> arrays_;
  size_t input_count_;
};

/// Calls `visit` for each operand that `step` has.
template <class MaybeConstStep, class Visit>
void for_each_ref(MaybeConstStep& step, const Visit& visit) {
  for (auto* refs : {&step.inputs, &step.outputs}) {
    for (auto& ref : *refs) {
      if (ref.exists()) visit(ref);
    }
  }
}

/// The steps that read and write one buffer, in order.
struct Uses {
  std::vector<size_t> readers, writers;
};

/// Where a prepared buffer comes from.
struct WeightPreparation {
  Ref source;  // in an external, or in an earlier prepared buffer
  size_t buffer;
  Preparation preparation;

  /// A kernel can do without a packed form, but not without a copy.
  bool is_optional() const { return !std::holds_alternative<Copy>(preparation.primitive); }
};

/// A recording, and the plan that the passes make of it.
struct Tape {
  size_t add(Buffer buffer);
  /// A vector that fills a new buffer.
  Ref add_vector(Buffer::Kind kind, Device device, DType dtype, int64_t count);

  bool is_temporary(const Ref& ref) const { return buffers[ref.buffer].kind == Buffer::Kind::temporary; }
  /// Whether `ref` covers each byte of its buffer once.
  bool covers_buffer(const Ref& ref) const;
  std::vector<Uses> uses() const;
  /// Removes the steps that were dropped.
  void sweep();

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// These compute constants, once.
  std::vector<Step> setup;
  std::vector<WeightPreparation> preparations;
};

/// Drops the steps and the optional outputs that nothing reads.
void drop_dead_work(Tape& tape);

}  // namespace ebb::detail::planning
