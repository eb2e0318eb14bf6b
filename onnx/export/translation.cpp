#include <ebb/onnx/export/translation.hpp>
#include <ebb/tensor/logic.hpp>

namespace ebb::detail::onnx {
namespace {

constexpr std::string_view kOnnxPrefix = "onnx::";

/// A node that a loaded model, or a user's trace_as(), has named after an operator of ONNX.
Results pass_through(const Step& step, std::vector<DType> results) {
  Symbols inputs;
  for (size_t i = 0; i < step.node().inputs.size(); ++i) inputs.push_back(step[i]);
  TracedAttributes attributes;
  for (const TracedAttribute& attribute : step.node().attributes)
    attributes.push_back(step.renamed(attribute.name, attribute.name));
  std::ranges::transform(results, results.begin(), computed);
  return step.builder().node(step.node().op.substr(kOnnxPrefix.size()), inputs, attributes, results);
}

Translators all_translators() {
  Translators all;
  for (const auto family : {elementwise_translators, indexing_translators, layer_translators, reduction_translators,
                            sequence_translators, view_translators, window_translators})
    all.merge(family());
  return all;
}

void refuse_lacks(const TracedGraph& graph, const Translators& translators) {
  std::set<std::string> lacks;
  for (const TracedNode& node : graph.nodes) {
    if (!translators.contains(node.op) && !node.op.starts_with(kOnnxPrefix)) lacks.insert(node.op);
  }
  std::string list;
  for (const std::string& lack : lacks) list += (list.empty() ? "" : ", ") + lack;
  expect(lacks.empty(), "Ebb has no ONNX form for ", list);
}

bool are_same(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && all((a == b) | (isnan(a) & isnan(b))).item<bool>();
}

}  // namespace

Series Translation::sizes_of(size_t value, int64_t axis) const {
  Series sizes;
  for (const TracedGraph* trace : traces_) sizes.push_back(trace->values[value].shape[axis]);
  return sizes;
}

/// A short list that C++ has computed from the sizes.
Symbol Translation::varying_constant(size_t value) {
  const TracedValue& first = first_.values[value];
  expect(first.constant.numel() <= Numbers::kMost &&
             std::ranges::all_of(traces_, [&](const auto* trace) { return trace->values[value].shape == first.shape; }),
         "it takes a tensor that differs from call to call, and was made of C++ values or on another thread; "
         "compute it with operations such as arange()");
  Symbols elements;
  for (int64_t i = 0; i < first.constant.numel(); ++i) {
    std::vector<double> series;
    for (const TracedGraph* trace : traces_)
      series.push_back(trace->values[value].constant.flatten()[i].item<double>());
    const auto rule = [&] {
      return is_floating_point(first.dtype) ? rules_.real(series) : rules_.integer({series.begin(), series.end()});
    };
    const Symbol number = is_fixed(series) ? builder_.constant(first.constant.flatten().slice(0, i, i + 1)) : rule();
    elements.push_back(cast(number, computed(first.dtype)));
  }
  return emit("Reshape", {concat(elements, 0), Integers(first.shape.begin(), first.shape.end())});
}

Symbol Translation::symbol_of(size_t value) {
  const auto& [dtype, shape, constant, name, is_parameter] = first_.values[value];
  Symbol& symbol = symbols_[value];
  if (symbol.exists() || !constant.defined()) return symbol;
  expect(constant.device() != Device::meta, name, " is on the meta device, and has no values");
  if (!name.empty()) {
    symbol = builder_.weight({name, constant, is_parameter ? "PARAMETER" : "BUFFER"});
  } else {
    const auto agrees = [&](const TracedGraph* trace) {
      return are_same(trace->values[value].constant, first_.values[value].constant);
    };
    symbol = std::ranges::all_of(traces_, agrees) ? builder_.constant(constant) : varying_constant(value);
  }
  return symbol = cast(symbol, computed(dtype));
}

void Translation::define(size_t value, const Symbol& symbol) {
  symbols_[value] = cast(symbol, computed(first_.values[value].dtype));
  for (int64_t axis = 0; axis < first_.values[value].shape.size(); ++axis)
    rules_.learn(symbol, axis, sizes_of(value, axis));
}

OnnxValue Translation::declared_output(size_t value, const std::vector<OnnxValue>& inputs) const {
  std::map<Series, std::string> names;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (int64_t axis = 0; const OnnxAxis& declared : inputs[i].shape.value_or(std::vector<OnnxAxis>()))
      names.emplace(sizes_of(first_.inputs[i], axis++), declared.name);
  }
  std::vector<OnnxAxis> axes;
  for (int64_t axis = 0; axis < first_.values[value].shape.size(); ++axis) {
    const Series sizes = sizes_of(value, axis);
    axes.push_back(is_fixed(sizes) ? OnnxAxis{sizes[0]} : OnnxAxis{{}, names[sizes]});
  }
  return {"", first_.values[value].dtype, axes};
}

WrittenModel Translation::run(const std::vector<OnnxValue>& inputs, const Names& output_names) {
  const Translators translators = all_translators();
  refuse_lacks(first_, translators);
  for (const OnnxValue& input : inputs) builder_.reserve(input.name);
  for (const std::string& name : output_names) builder_.reserve(name);
  for (size_t i = 0; i < inputs.size(); ++i) define(first_.inputs[i], builder_.input(inputs[i]));

  for (size_t position = 0; position < first_.nodes.size(); ++position) {
    const TracedNode& node = first_.nodes[position];
    const Step step(*this, position);
    std::vector<DType> dtypes;
    dtypes.reserve(node.outputs.size());
    for (const size_t output : node.outputs) dtypes.push_back(first_.values[output].dtype);
    const Results results = within(
        [&] { return node.op; },
        [&] { return node.op.starts_with(kOnnxPrefix) ? pass_through(step, dtypes) : translators.at(node.op)(step); });
    for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
      if (node.outputs[i] != TracedGraph::kAbsent) define(node.outputs[i], results[i]);
    }
  }
  for (size_t i = 0; i < output_names.size(); ++i) {
    const size_t value = first_.outputs[i];
    OnnxValue declared = declared_output(value, inputs);
    declared.name = output_names[i];
    const Symbol symbol =
        within([&] { return "the output \"" + declared.name + '"'; }, [&] { return symbol_of(value); });
    builder_.output(cast(symbol, first_.values[value].dtype), declared);
  }
  return builder_.finish();
}

Symbol Step::operator[](size_t index) const {
  return has(index) ? translation_.symbol_of(node().inputs[index]) : Symbol();
}

int64_t Step::fixed_size(size_t index, int64_t axis) const {
  expect(is_fixed(sizes(index, axis)), "ONNX needs a fixed size for axis ", axis, " of its input ", index);
  return input(index).shape[axis];
}

Symbol Step::result_shape(int64_t from) const {
  std::vector<Series> list;
  for (int64_t axis = from; axis < result_rank(); ++axis) list.push_back(result_sizes(axis));
  return rules().integers(list);
}

const TracedAttribute& Step::attribute(std::string_view name) const {
  const auto found = std::ranges::find(node().attributes, name, &TracedAttribute::name);
  expect(found != node().attributes.end(), "it lacks the attribute ", name);
  return *found;
}

std::vector<Scalar> Step::numbers(std::string_view name, size_t element) const {
  const size_t which = &attribute(name) - node().attributes.data();
  std::vector<Scalar> all;
  for (const TracedGraph* trace : translation_.traces_)
    all.push_back(trace->nodes[position_].attributes[which].numbers.at(element));
  return all;
}

Series Step::series(std::string_view name, size_t element) const {
  Series all;
  for (const Scalar number : numbers(name, element))
    all.push_back(number.dtype() == DType::f64 ? std::bit_cast<int64_t>(number.real()) : number.integer());
  return all;
}

std::optional<Scalar> Step::if_fixed(std::string_view name) const {
  return is_fixed(series(name)) ? std::optional(attribute(name).numbers[0]) : std::nullopt;
}

Symbol Step::number(std::string_view name, DType dtype) const {
  if (const std::optional<Scalar> value = if_fixed(name)) return builder().number(*value, dtype);
  std::vector<double> reals;
  for (const Scalar number : numbers(name, 0)) reals.push_back(number.real());
  const bool is_real = attribute(name).numbers[0].dtype() == DType::f64;
  return cast(squeeze(is_real ? rules().real(reals) : rules().integer(series(name)), {0}), dtype);
}

TracedAttribute Step::renamed(std::string_view name, std::string_view onnx_name) const {
  TracedAttribute own = attribute(name);
  for (size_t i = 0; i < own.numbers.size(); ++i)
    expect(is_fixed(series(name, i)), "its ", name, " differs from call to call, but ONNX needs it fixed");
  own.name = onnx_name;
  return own;
}

Scalar Step::fixed(std::string_view name) const { return renamed(name, name).numbers.at(0); }

Integers Step::integers(std::string_view name) const {
  Integers all;
  for (const Scalar number : renamed(name, name).numbers) all.push_back(number.integer());
  return all;
}

}  // namespace ebb::detail::onnx
