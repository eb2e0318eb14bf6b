#pragma once

// From traces that differ only in their numbers, to one ONNX graph.

#include <ebb/onnx/export/sizes.hpp>

namespace ebb::detail::onnx {

using Traces = std::vector<const TracedGraph*>;

/// Few runtimes compute in bf16, so a file only stores it.
inline DType computed(DType dtype) { return dtype == DType::bf16 ? DType::f32 : dtype; }
/// Nor do they have much arithmetic on bytes or on bool.
inline Symbol widened(const Symbol& x) { return element_size(x.dtype) == 1 ? cast(x, DType::i32) : x; }

class Translation {
 public:
  Translation(Traces traces, int64_t opset) : traces_(std::move(traces)), builder_(opset) {}

  /// The inputs are declared in full, and the outputs have their names.
  WrittenModel run(const std::vector<OnnxValue>& inputs, const Names& output_names);
  const SizeRules& rules() const { return rules_; }

 private:
  friend class Step;

  Series sizes_of(size_t value, int64_t axis) const;
  Symbol symbol_of(size_t value);
  Symbol varying_constant(size_t value);
  void define(size_t value, const Symbol& symbol);
  OnnxValue declared_output(size_t value, const std::vector<OnnxValue>& inputs) const;

  Traces traces_;
  const TracedGraph& first_ = *traces_[0];
  Builder builder_;
  SizeRules rules_{builder_};
  Symbols symbols_ = Symbols(first_.values.size());
  std::map<size_t, Symbols> parts_;
};

/// One node, in all the traces.
class Step {
 public:
  Step(Translation& translation, size_t position) : translation_(translation), position_(position) {}

  const TracedNode& node() const { return translation_.first_.nodes[position_]; }
  Builder& builder() const { return translation_.builder_; }
  SizeRules& rules() const { return translation_.rules_; }

  // Inputs

  bool has(size_t index) const { return index < node().inputs.size() && node().inputs[index] != TracedGraph::kAbsent; }
  /// In the first trace.
  const TracedValue& input(size_t index) const { return translation_.first_.values[node().inputs[index]]; }
  int64_t rank(size_t index = 0) const { return input(index).shape.size(); }
  /// In its own dtype, or in that of the result. One that is left out stays so.
  Symbol operator[](size_t index) const;
  Symbol as_result(size_t index) const { return cast((*this)[index], dtype()); }
  Series sizes(size_t index, int64_t axis) const { return translation_.sizes_of(node().inputs[index], axis); }
  /// As a vector of one.
  Symbol size(size_t index, int64_t axis) const { return rules().integer(sizes(index, axis)); }
  /// Where a rule that takes an input apart keeps the parts, for its other uses.
  Symbols& parts_of(size_t index) const { return translation_.parts_[node().inputs[index]]; }
  /// An input's size, which must not change.
  int64_t fixed_size(size_t index, int64_t axis) const;

  // The first result

  const TracedValue& result() const { return translation_.first_.values[node().outputs[0]]; }
  DType dtype() const { return computed(result().dtype); }
  int64_t result_rank() const { return result().shape.size(); }
  Series result_sizes(int64_t axis) const { return translation_.sizes_of(node().outputs[0], axis); }
  /// From this axis on.
  Symbol result_shape(int64_t from = 0) const;

  // Attributes

  const TracedAttribute& attribute(std::string_view name) const;
  Series series(std::string_view name, size_t element = 0) const;
  /// None if it changes.
  std::optional<Scalar> if_fixed(std::string_view name) const;
  /// Without dimensions. It may change.
  Symbol number(std::string_view name, DType dtype) const;
  /// These must not change.
  Scalar fixed(std::string_view name) const;
  int64_t integer(std::string_view name) const { return fixed(name).integer(); }
  bool flag(std::string_view name) const { return integer(name) != 0; }
  Integers integers(std::string_view name) const;
  /// The attribute under ONNX's name for it.
  TracedAttribute renamed(std::string_view name, std::string_view onnx_name) const;

 private:
  std::vector<Scalar> numbers(std::string_view name, size_t element) const;

  Translation& translation_;
  size_t position_;
};

/// A rule's results are converted to the dtypes that the traces have.
struct Results : Symbols {
  Results(const Symbol& only) : vector{only} {}
  Results(Symbols several) : vector(std::move(several)) {}
};
using Translator = std::function<Results(const Step&)>;
using Translators = std::map<std::string_view, Translator>;

// Each has a file.
Translators elementwise_translators();
Translators indexing_translators();
Translators layer_translators();
Translators reduction_translators();
Translators sequence_translators();
Translators view_translators();
Translators window_translators();

// What they share.

/// `x` with this many axes kept in front, and all others as one.
Symbol flatten_from(const Symbol& x, int64_t kept);
/// For each stretch [starts[i], ends[i]) of the last axis, a copy of that axis with `filler` outside the stretch.
Symbol spread_over_stretches(const Symbol& x, const Symbol& starts, const Symbol& ends, Scalar filler);

}  // namespace ebb::detail::onnx
