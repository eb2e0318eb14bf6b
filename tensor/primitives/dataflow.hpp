#pragma once

// What a backend's passes ask of a tape, and how they change it.

#include <ebb/tensor/primitives/tape.hpp>

namespace ebb::detail::planning {

/// Whether the two are dense, and have the same elements in the same order of memory.
bool is_same_run(const Ref& a, const Ref& b);

/// Knows the users of each buffer while steps are joined. Dropped steps leave gaps, so that pointers to steps last.
class Dataflow {
 public:
  explicit Dataflow(Tape& tape) : tape_(tape), uses_(tape.uses()) {}
  ~Dataflow() { tape_.sweep(); }
  Dataflow(const Dataflow&) = delete;
  Dataflow& operator=(const Dataflow&) = delete;

  /// The step that has last written the input's buffer, or null.
  Step* last_writer(const Step& step, const Ref& input) const;
  /// The first few steps after `step` that read the buffer, and the first that uses it at all.
  std::vector<Step*> readers_after(const Step& step, const Ref& ref) const;
  Step* next_user(const Step& step, const Ref& ref) const;
  /// Whether nothing but `reader` needs what `writer` has put in `ref`.
  bool serves_only(const Step& writer, const Ref& ref, const Step& reader) const;
  bool is_written_between(const Ref& ref, const Step& first, const Step& last) const;

  /// Changes a step's operands.
  void replace(Step& step, Step changed);
  /// Puts `joined` in the place of one of the two steps, and drops the other. Null if neither can move to the other.
  Step* join(Step& a, Step& b, Step joined);
  void drop(Step& step);

 private:
  size_t index_of(const Step& step) const { return static_cast<size_t>(&step - tape_.steps.data()); }
  bool can_pass(const Step& step, size_t first, size_t last) const;

  Tape& tape_;
  std::vector<Uses> uses_;
};

/// The gradient of a split is zeros, to which each piece is copied or added.
struct GradientSlice {
  Step* step;
  Ref term;
};

/// The steps that fill the result of `zeros` piece by piece. None unless that is a Fill with 0, and they cover it.
std::vector<GradientSlice> slices_after(const Dataflow& flow, const Step& zeros);

}  // namespace ebb::detail::planning
