#pragma once

#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/primitives/chain.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail::planning {

/// One block of memory that the steps work on.
struct Buffer {
  enum class Kind : uint8_t {
    temporary,  // lies in the arena
    owned,      // a constant, or the result of a step of the setup
    external,   // older than the recording, such as a weight
    argument,   // given anew for each replay, as are the results
    result,
  };

  Kind kind;
  Device device;
  int64_t bytes = 0;  // of all but externals
  Address address{};
  /// An argument or result of the function itself, whose address changes from call to call. A gradient's seldom does.
  bool address_varies = false;
  Array geometry{};                  // of the tensor that it was given as, or made for
  const Storage* storage = nullptr;  // of an external
  Tensor memory{};                   // of an owned buffer
};

/// An operand: an array within a buffer.
struct Ref {
  static constexpr size_t kAbsent = SIZE_MAX;

  bool exists() const { return buffer != kAbsent; }

  size_t buffer = kAbsent;
  int64_t offset = 0;  // in bytes
  Array array{};       // its address is set for each replay
};

struct Step {
  Primitive primitive;
  Device device;
  std::vector<Ref> inputs, outputs;
  /// Runs on the primitive's result. Its sources end the inputs, and its results the outputs.
  std::optional<Chain> epilogue{};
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

/// A recording, and the plan that the passes make of it.
struct Tape {
  size_t add(Buffer buffer);
  /// A vector that fills a new buffer.
  Ref add_vector(Buffer::Kind kind, Device device, DType dtype, int64_t count);

  bool is_temporary(const Ref& ref) const { return buffers[ref.buffer].kind == Buffer::Kind::temporary; }
  /// Whether `ref` covers each byte of its buffer once.
  bool covers_buffer(const Ref& ref) const;
  std::vector<Uses> uses() const;
  /// Whether an operand is absent, a constant, or an external that the tape does not write.
  bool is_steady(const std::vector<Uses>& uses, const Ref& ref) const;
  /// Removes the steps that were dropped.
  void sweep();

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// These run before the first replay, and again once an external that they depend on has changed.
  std::vector<Step> setup;
};

/// Drops the steps and the optional outputs that nothing reads.
void drop_dead_work(Tape& tape);

}  // namespace ebb::detail::planning
