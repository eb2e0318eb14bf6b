#pragma once

// How the fusing passes join a step with its neighbours.

#include <ebb/tensor/primitives/dataflow.hpp>

namespace ebb::detail::planning {

/// Whether the step is a Map or a Copy whose operands are all there, and all dense in one layout. Their shape then
/// means nothing, so another kernel can do its work position by position.
bool is_flat(const Step& step);
/// A flat Map that computes and stores in `dtype`.
bool is_flat(const Step& step, MapOp op, DType dtype);
/// `ref`'s elements in the shape and layout of `model`.
Ref shaped_as(const Ref& ref, const Ref& model);
/// Makes room for the operand, and sets it.
void set_operand(Step& step, Input input, const Ref& ref);
void set_operand(Step& step, Output output, const Ref& ref);

/// The step of a fusion that the backend has a run() for.
template <class Fused>
Fusion fusion_of(std::string name, const Fused& fused) {
  return {std::move(name),
          [fused](const Operands& operands, Workspace& workspace) { run(fused, operands, workspace); }};
}

/// A step that takes in its neighbours, one by one.
class Growth {
 public:
  Growth(Dataflow& flow, Step& step, std::string_view name) : flow_(flow), step_(&step), name_(name) {}

  Step& step() const { return *step_; }
  const Ref& operator[](Input input) const { return (*step_)[input]; }
  const Ref& operator[](Output output) const { return (*step_)[output]; }
  bool has_grown() const { return has_grown_; }

  /// `edit` gives a copy of the step the operands that it needs to do the work of `other` too. It fails if an input
  /// would then share a buffer with an output, unless it is among `in_place` and starts where that output does.
  /// It also fails if the later of the two steps would still read a result of the earlier from memory.
  bool absorb(Step& other, const std::function<void(Step&)>& edit, std::initializer_list<Input> in_place = {});
  /// Reads an input from before its cast from a half to f32. The cast stays for its other readers, if there are any.
  void skip_cast(Input input);

  template <class Fused>
  void finish(const Fused& fused) const {
    if (has_grown_) step_->primitive = fusion_of(name_, fused);
  }

 private:
  Dataflow& flow_;
  Step* step_;
  std::string name_;
  bool has_grown_ = false;
};

}  // namespace ebb::detail::planning
