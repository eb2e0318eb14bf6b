#include <ebb/onnx/export/probes.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/random.hpp>

namespace ebb::detail::onnx {
namespace {

/// The size of its result depends on values. C++ may use that size, so the node counts even if its result does not.
bool counts_values(const TracedNode& node) {
  return node.op == "nonzero" || node.op == "onnx::Compress" || node.op == "onnx::NonMaxSuppression" ||
         node.op == "onnx::Unique";
}

/// What the outputs need, numbered in the order of use.
TracedGraph pruned(TracedGraph whole) {
  std::vector<bool> is_needed(whole.values.size());
  for (const size_t value : whole.outputs) is_needed[value] = true;
  TracedGraph graph{.values = {TracedValue{}}, .inputs = whole.inputs, .outputs = whole.outputs};
  for (size_t i = whole.nodes.size(); i-- > 0;) {
    TracedNode& node = whole.nodes[i];
    const auto needs = [&](size_t value) { return value != TracedGraph::kAbsent && is_needed[value]; };
    if (!counts_values(node) && std::ranges::none_of(node.outputs, needs)) continue;
    for (const size_t value : node.inputs) is_needed[value] = true;
    graph.nodes.push_back(std::move(node));
  }
  std::ranges::reverse(graph.nodes);
  std::vector<size_t> numbers(whole.values.size(), TracedGraph::kAbsent);
  const auto renumber = [&](std::vector<size_t>& values) {
    for (size_t& value : values) {
      if (value != TracedGraph::kAbsent && numbers[value] == TracedGraph::kAbsent) {
        numbers[value] = graph.values.size();
        graph.values.push_back(whole.values[value]);
      }
      value = numbers[value];
    }
  };
  renumber(graph.inputs);
  for (TracedNode& node : graph.nodes) {
    renumber(node.inputs);
    renumber(node.outputs);
  }
  renumber(graph.outputs);
  return graph;
}

/// Whether they differ in numbers alone.
bool are_alike(const TracedGraph& a, const TracedGraph& b) {
  const auto same_attribute = [](const TracedAttribute& x, const TracedAttribute& y) {
    return x.name == y.name && x.text == y.text &&
           std::ranges::equal(x.numbers, y.numbers, {}, &Scalar::dtype, &Scalar::dtype);
  };
  const auto same_node = [&](const TracedNode& x, const TracedNode& y) {
    return x.op == y.op && x.inputs == y.inputs && x.outputs == y.outputs &&
           std::ranges::equal(x.attributes, y.attributes, same_attribute);
  };
  const auto same_value = [](const TracedValue& x, const TracedValue& y) {
    return x.dtype == y.dtype && x.shape.size() == y.shape.size() && x.name == y.name;
  };
  return a.outputs == b.outputs && std::ranges::equal(a.nodes, b.nodes, same_node) &&
         std::ranges::equal(a.values, b.values, same_value);
}

/// Neighbours show rounding, and far sizes show what strides hide. The multiples and the smaller sizes are for
/// functions that refuse others. Each dimension has its own order, so that no two move in step.
std::deque<int64_t> sizes_around(int64_t example, int64_t which) {
  const int64_t n = std::max<int64_t>(example, 3);
  Integers all{n + 1, 2 * n + 1 + which, n / 2 + 1, n + n / 2 + 2 + 2 * which};
  std::ranges::rotate(all, all.begin() + which % std::ssize(all));
  all.push_back(n + n / 4 + 5 + which);
  for (const int64_t quarters : {8, 2, 6, 3, 12, 1, 16}) all.push_back(n * quarters / 4);
  for (int64_t distance = 1; distance <= 16; ++distance) {
    const int64_t own = (distance * (2 * which + 1) - 1) % 16 + 1;
    all.insert(all.end(), {n - own, n + own});
  }
  std::deque<int64_t> sizes;
  for (const int64_t size : all) {
    if (size > 1 && size != example && std::ranges::count(sizes, size) == 0) sizes.push_back(size);
  }
  return sizes;
}

/// Listed sizes are mostly round, and often the same for several axes. That could pass for a rule.
void add_variations(std::deque<int64_t>& sizes, int64_t which) {
  const Integers listed(sizes.begin(), sizes.end());
  const auto at = [&](int64_t index) { return listed[index % listed.size()]; };
  sizes.insert(sizes.end(),
               {at(which), at(2 * which + 1), at(0) + 1 + which, at(1) + 3 - which % 2, at(2) + 6 + which});
}

/// Its own slices, over and over, so that indices stay in range.
Tensor with_size(const Tensor& example, int64_t axis, int64_t size) {
  if (size == example.size(axis)) return example;
  if (example.size(axis) > 0)
    return index_select(example, axis, remainder(arange(size, {.device = example.device()}), example.size(axis)));
  Shape shape = example.shape();
  shape[axis] = size;
  return zeros(shape, {example.dtype(), example.device()});
}

/// Other values that are likely to be valid.
Tensor resampled(const Tensor& values) {
  if (values.numel() == 0) return values;
  if (values.dtype() == DType::boolean) return rand(values.shape(), {.device = values.device()}) < rand({});
  const Tensor picks = randint(0, values.numel(), {values.numel()}).to(values.device());
  return index_select(values.flatten(), 0, picks).reshape(values.shape());
}

}  // namespace

Prober::Prober(const TensorsFunction& function, const Tensors& examples, const std::vector<OnnxDynamicAxis>& axes)
    : function_(function), examples_(examples) {
  for (size_t i = 0; i < examples.size(); ++i) expect(examples[i].defined(), "the example ", i, " is undefined");
  for (const OnnxDynamicAxis& axis : axes) add_axis(axis);
  Integers sizes;
  for (Dimension& dimension : dimensions_) {
    if (dimension.is_listed) add_variations(dimension.untried, std::ssize(sizes));
    if (!dimension.is_listed) dimension.untried = sizes_around(dimension.example, std::ssize(sizes));
    sizes.push_back(dimension.example);
  }
  trace_graph(function, examples);  // a first call may fill a cache
  probes_.push_back({sizes, examples, pruned(trace_graph(function, examples))});
  varies_values_ = dimensions_.empty() || std::ranges::any_of(example().nodes, counts_values);
}

void Prober::add_axis(OnnxDynamicAxis axis) {
  expect(axis.input >= 0 && axis.input < std::ssize(examples_), "a dynamic axis is for the input ", axis.input,
         ", but there are ", examples_.size(), " examples");
  const Shape& shape = examples_[axis.input].shape();
  expect(axis.axis >= -shape.size() && axis.axis < shape.size(), "the input ", axis.input, " has shape ", shape,
         ", and so no dynamic axis ", axis.axis);
  axis.axis = wrapped(axis.axis, shape.size());
  if (axis.name.empty()) axis.name = text_of("input_", axis.input, "_axis_", axis.axis);
  for (const Dimension& dimension : dimensions_) {
    for (const OnnxDynamicAxis& other : dimension.axes)
      expect(other.input != axis.input || other.axis != axis.axis, "the axis ", axis.axis, " of the input ", axis.input,
             " is listed twice");
  }
  const auto known = std::ranges::find(dimensions_, axis.name, &Dimension::name);
  Dimension& dimension =
      known != dimensions_.end() ? *known : dimensions_.emplace_back(Dimension{axis.name, shape[axis.axis]});
  expect(dimension.example == shape[axis.axis], "the axes named \"", axis.name, "\" have the sizes ", dimension.example,
         " and ", shape[axis.axis], " in the examples");
  dimension.axes.push_back(axis);
  if (axis.sizes.empty()) return;
  expect(axis.sizes.size() >= 3 && std::ranges::min(axis.sizes) >= 0, "the dynamic axis \"", axis.name,
         "\" needs at least three sizes to try, and no negative one");
  dimension.is_listed = true;
  dimension.untried.assign(axis.sizes.begin(), axis.sizes.end());
}

std::vector<OnnxValue> Prober::declared_inputs() const {
  std::vector<std::vector<OnnxAxis>> shapes;
  for (const Tensor& example : examples_) {
    shapes.emplace_back();
    for (const int64_t size : example.shape()) shapes.back().push_back({size});
  }
  for (const Dimension& dimension : dimensions_) {
    for (const OnnxDynamicAxis& axis : dimension.axes) shapes[axis.input][axis.axis] = {{}, axis.name};
  }
  std::vector<OnnxValue> inputs;
  for (const Tensor& example : examples_) inputs.push_back({"", example.dtype(), shapes[inputs.size()]});
  return inputs;
}

std::string Prober::describe(const Integers& sizes) const {
  std::string text;
  for (size_t i = 0; i < sizes.size(); ++i) text += text_of(i > 0 ? ", " : "", dimensions_[i].name, " = ", sizes[i]);
  return text;
}

Tensors Prober::inputs_at(const Integers& sizes, uint64_t seed) const {
  const LocalSeed own_stream(seed);
  Tensors inputs = examples_;
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (const OnnxDynamicAxis& axis : dimensions_[i].axes)
      inputs[axis.input] = with_size(inputs[axis.input], axis.axis, sizes[i]);
  }
  if (varies_values_) std::ranges::transform(inputs, inputs.begin(), resampled);
  return inputs;
}

std::optional<Probe> Prober::try_at(const Integers& sizes) {
  const Tensors inputs = inputs_at(sizes, ++attempts_);
  try {
    Probe probe{sizes, inputs, pruned(trace_graph(function_, inputs))};
    for (size_t i = 0; i < sizes.size(); ++i) dimensions_[i].usable.push_back(sizes[i]);
    return probe;
  } catch (const std::exception& error) {
    if (first_failure_.empty())
      first_failure_ = text_of("with ", describe(sizes), ", the function throws: ", error.what());
    return {};
  }
}

/// All dimensions move at once. If that fails, one at a time does.
std::optional<Probe> Prober::next_probe() {
  Integers wishes;
  bool is_new = varies_values_;
  for (Dimension& dimension : dimensions_) {
    if (dimension.untried.empty()) {
      const Integers& usable = dimension.usable;
      wishes.push_back(usable.empty() ? dimension.example
                                      : usable[probes_.size() * (wishes.size() + 1) % usable.size()]);
      continue;
    }
    wishes.push_back(dimension.untried.front());
    dimension.untried.pop_front();
    is_new = true;
  }
  if (!is_new) return {};
  std::optional<Probe> found = try_at(wishes);
  if (found) return found;
  Integers sizes = probes_.back().sizes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    std::deque<int64_t>& untried = dimensions_[i].untried;
    if (sizes.size() > 1) untried.push_front(wishes[i]);
    for (bool has_moved = false; !has_moved && !untried.empty(); untried.pop_front()) {
      Integers moved = sizes;
      moved[i] = untried.front();
      if (std::optional<Probe> probe = try_at(moved)) {
        found = std::move(probe);
        sizes = moved;
        has_moved = true;
      }
    }
  }
  return found;
}

void Prober::add_traces(int64_t count) {
  constexpr int64_t kForCounts = 16;
  if (dimensions_.empty()) count = 1;
  if (std::ranges::any_of(example().nodes, counts_values)) count = kForCounts;
  for (const Dimension& dimension : dimensions_) {
    if (dimension.is_listed) count = std::max(count, std::ssize(dimension.untried));
  }
  for (int64_t i = 0; i < count; ++i) {
    if (std::optional<Probe> probe = next_probe()) probes_.push_back(std::move(*probe));
  }
}

void Prober::check_variety(const std::vector<const Probe*>& group) const {
  constexpr size_t kFewestSizes = 3;
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    std::set<int64_t> seen;
    std::set<int64_t> usable{dimensions_[i].example};
    for (const Probe* probe : group) seen.insert(probe->sizes[i]);
    for (const Probe& probe : probes_) usable.insert(probe.sizes[i]);
    expect(usable.size() >= kFewestSizes, "the axis \"", dimensions_[i].name,
           "\" cannot be dynamic: ", first_failure_.empty() ? "its sizes to try are too few" : first_failure_,
           "; give axes of one size one name, or list sizes that work");
    expect(seen.size() >= kFewestSizes,
           "the function runs other operations for other sizes, as a C++ loop over an axis does, so \"",
           dimensions_[i].name, "\" cannot be dynamic");
  }
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      expect(std::ranges::any_of(group, [&](const Probe* probe) { return probe->sizes[i] != probe->sizes[j]; }),
             "the axes \"", dimensions_[j].name, "\" and \"", dimensions_[i].name,
             "\" are equal wherever the function runs; give them one name");
    }
  }
  const TracedGraph& first = group[0]->graph;
  for (const TracedNode& node : first.nodes) {
    if (!counts_values(node)) continue;
    std::set<int64_t> counts;
    for (const Probe* probe : group) counts.insert(product_of(probe->graph.values[node.outputs[0]].shape));
    expect(counts.size() >= kFewestSizes, node.op,
           " finds nearly the same count for any mix of the examples' values, so Ebb cannot tell what depends on that "
           "count; give larger or more varied examples");
  }
}

Traces Prober::alike() const {
  std::vector<const Probe*> largest;
  for (const Probe& probe : probes_) {
    std::vector<const Probe*> group;
    for (const Probe& other : probes_) {
      if (are_alike(probe.graph, other.graph)) group.push_back(&other);
    }
    if (group.size() > largest.size()) largest = group;
    if (2 * largest.size() > probes_.size()) break;
  }
  check_variety(largest);
  Traces traces;
  for (const Probe* probe : largest) traces.push_back(&probe->graph);
  return traces;
}

void Prober::go_past(const std::map<Series, int64_t>& limits) {
  const Traces used = alike();
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    Series sizes;
    for (const Probe& probe : probes_) {
      if (std::ranges::count(used, &probe.graph) > 0) sizes.push_back(probe.sizes[i]);
    }
    if (!limits.contains(sizes)) continue;
    const int64_t limit = limits.at(sizes);
    std::deque<int64_t>& untried = dimensions_[i].untried;
    untried.insert(untried.begin(), {limit, limit + 1, 2 * limit + 3});
  }
}

void Prober::add_smallest() {
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    for (const int64_t size : {1, 2}) {
      Integers sizes = probes_[0].sizes;
      if (dimensions_[i].is_listed || std::exchange(sizes[i], size) == size) continue;
      if (std::optional<Probe> probe = try_at(sizes)) probes_.push_back(std::move(*probe));
    }
  }
}

std::vector<Probe> Prober::trials() {
  const Traces used = alike();
  std::vector<Probe> all;
  for (const Probe& probe : probes_) {
    if (all.empty() || &probe == &probes_.back() || std::ranges::count(used, &probe.graph) == 0)
      all.push_back({probe.sizes, probe.inputs, {}});
  }
  if (std::optional<Probe> fresh = next_probe()) all.push_back(std::move(*fresh));
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    Integers sizes = probes_[0].sizes;
    if (dimensions_[i].is_listed || std::exchange(sizes[i], 1) == 1) continue;
    has_tried_one_ = true;
    if (std::optional<Probe> smallest = try_at(sizes)) all.push_back(std::move(*smallest));
  }
  return all;
}

}  // namespace ebb::detail::onnx
