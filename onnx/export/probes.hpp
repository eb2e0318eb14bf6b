#pragma once

// Traces of one function at several sizes.

#include <deque>
#include <ebb/onnx/export/translation.hpp>

namespace ebb::detail::onnx {

/// The function with one set of inputs.
struct Probe {
  /// One for each name among the dynamic axes.
  Integers sizes;
  Tensors inputs;
  /// Only what the outputs need.
  TracedGraph graph;
};

class Prober {
 public:
  /// It traces the examples. What the function throws for those passes on.
  Prober(const TensorsFunction& function, const Tensors& examples, const std::vector<OnnxDynamicAxis>& axes);

  /// With their dynamic axes, and without names.
  std::vector<OnnxValue> declared_inputs() const;
  const TracedGraph& example() const { return probes_[0].graph; }

  /// Makes up to this many more traces, passing over sizes for which the function throws.
  void add_traces(int64_t count);
  /// The next traces go beyond these sizes, of the dimensions that have had those series.
  void go_past(const std::map<Series, int64_t>& limits);
  bool has_tried_one() const { return has_tried_one_; }
  /// Traces each dimension at 1 and at 2.
  void add_smallest();
  /// The most traces that have the same operations. It throws if they are too few to tell how numbers change.
  Traces alike() const;
  /// What a file from those is to be checked with: the examples, the other traces, sizes of 1, and new sizes.
  std::vector<Probe> trials();
  /// Such as "batch = 3, length = 8".
  std::string describe(const Integers& sizes) const;

 private:
  struct Dimension {
    std::string name;
    int64_t example;
    std::vector<OnnxDynamicAxis> axes{};
    bool is_listed = false;
    std::deque<int64_t> untried{};
    Integers usable{};
  };

  void add_axis(OnnxDynamicAxis axis);
  Tensors inputs_at(const Integers& sizes, uint64_t seed) const;
  std::optional<Probe> try_at(const Integers& sizes);
  std::optional<Probe> next_probe();
  void check_variety(const std::vector<const Probe*>& group) const;

  const TensorsFunction& function_;
  const Tensors& examples_;
  std::vector<Dimension> dimensions_;
  std::deque<Probe> probes_;
  bool varies_values_ = false, has_tried_one_ = false;
  uint64_t attempts_ = 0;
  std::string first_failure_;
};

}  // namespace ebb::detail::onnx
