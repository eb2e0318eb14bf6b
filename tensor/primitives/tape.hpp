#pragma once

#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/primitives/chain.hpp>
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
  std::byte* data = nullptr;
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
  std::optional<Chain> chain{};

  template <class P>
  bool is() const {
    return std::holds_alternative<P>(primitive);
  }
  /// A chain that follows no primitive has a Movement in its place.
  bool is_bare_chain() const { return is<Movement>() && chain; }
  /// Leaves a gap, which Tape::sweep() closes.
  void drop() { *this = {Movement{}, device, {}, {}}; }
  bool is_dropped() const { return is<Movement>() && !chain; }

  bool reads(size_t buffer) const;
  bool writes(size_t buffer) const;
  /// Whether the two must keep their order.
  bool conflicts_with(const Step& other) const;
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
