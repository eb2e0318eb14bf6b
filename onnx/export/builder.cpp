#include <algorithm>
#include <ebb/onnx/export/builder.hpp>
#include <ebb/tensor/creation.hpp>
#include <numeric>

namespace ebb::detail::onnx {
namespace {

std::string key_of(Scalar number) {
  return number.dtype() == DType::f64 ? text_of('f', std::bit_cast<int64_t>(number.real()))
                                      : text_of('i', number.integer());
}

/// The dtype that a node computes in. A Where's condition has no say.
const Symbol& leading_symbol(std::string_view op_type, const Arguments& arguments) {
  for (const Argument& argument : std::span(arguments).subspan(op_type == "Where" ? 1 : 0)) {
    if (const auto* symbol = std::get_if<Symbol>(&argument); symbol != nullptr && symbol->exists()) return *symbol;
  }
  refuse(op_type, " has no tensor to work on");
}

}  // namespace

void Builder::reserve(const std::string& name) {
  expect(taken_.insert(name).second, "the name \"", name, "\" is empty, or is given twice");
}

std::string Builder::free_name(const std::string& wish) {
  std::string name = wish;
  for (int64_t count = 2; !taken_.insert(name).second; ++count) name = text_of(wish, '_', count);
  return name;
}

Symbol Builder::add_symbol(DType dtype, std::string name) {
  names_.push_back(std::move(name));
  return {this, names_.size() - 1, dtype};
}

Symbol Builder::input(const OnnxValue& value) {
  graph_.add_input(value);
  return add_symbol(value.dtype.value_or(DType::f32), value.name);
}

Symbol Builder::weight(const WrittenTensor& tensor) {
  const Symbol symbol = add_symbol(tensor.values.dtype(), tensor.name.empty() ? "" : free_name(tensor.name));
  initializers_.emplace(symbol.id, tensor);
  return symbol;
}

Symbol Builder::constant(const Tensor& values) {
  if (values.numel() > Numbers::kMost) return weight({"", values, "CONSTANT"});
  std::string key = text_of(values.dtype(), values.shape());
  if (is_floating_point(values.dtype())) {
    for (const double number : values.to_vector<double>()) key += key_of(number);
  } else {
    for (const int64_t number : values.to_vector<int64_t>()) key += key_of(number);
  }
  Symbols& made = made_[key];
  if (made.empty()) made = {weight({"", values, "CONSTANT"})};
  return made[0];
}

Symbol Builder::number(Scalar value, DType dtype) {
  return constant(
      (value.dtype() == DType::f64 ? full({}, value, {DType::f64}) : full({}, value, {DType::i64})).to(dtype));
}

Symbol Builder::integers(const Integers& values) { return constant(tensor(values)); }

Symbols Builder::node(std::string_view op_type, const Symbols& inputs, const TracedAttributes& attributes,
                      const std::vector<DType>& results) {
  Entry entry{std::string(op_type), {}, {}, attributes};
  std::string key = text_of(op_type, ' ', results.size(), ' ', op_type.starts_with("Random") ? nodes_.size() : 0);
  for (const Symbol& input : inputs) key += text_of(' ', entry.inputs.emplace_back(input.id));
  while (!entry.inputs.empty() && entry.inputs.back() == 0) entry.inputs.pop_back();
  for (const TracedAttribute& attribute : attributes) {
    key += text_of(' ', attribute.name, '=', attribute.text);
    for (const Scalar number : attribute.numbers) key += key_of(number);
  }
  Symbols& made = made_[key];
  if (!made.empty()) return made;
  for (const DType dtype : results) entry.outputs.push_back(made.emplace_back(add_symbol(dtype)).id);
  nodes_.push_back(std::move(entry));
  return made;
}

void Builder::output(const Symbol& symbol, const OnnxValue& value) {
  size_t id = symbol.id;
  if (!names_[id].empty() || initializers_.contains(id)) {
    id = add_symbol(symbol.dtype).id;
    nodes_.push_back({"Identity", {symbol.id}, {id}, {}});
  }
  names_[id] = value.name;
  outputs_.push_back(id);
  graph_.add_output(value);
}

WrittenModel Builder::finish() {
  std::vector<bool> is_needed(names_.size());
  for (const size_t id : outputs_) is_needed[id] = true;
  std::vector<const Entry*> kept;
  for (size_t i = nodes_.size(); i-- > 0;) {
    if (std::ranges::none_of(nodes_[i].outputs, [&](size_t id) { return is_needed[id]; })) continue;
    for (const size_t id : nodes_[i].inputs) is_needed[id] = true;
    kept.push_back(&nodes_[i]);
  }
  std::ranges::reverse(kept);

  int64_t count = 0;
  const auto names_of = [&](const std::vector<size_t>& ids, std::string_view stem) {
    Names names;
    for (const size_t id : ids) {
      if (id != 0 && names_[id].empty()) names_[id] = free_name(text_of(stem, '_', count++));
      names.push_back(names_[id]);
    }
    return names;
  };
  WrittenModel model{.graph = graph_, .opset = opset_};
  for (const auto& [id, tensor] : initializers_) {
    if (is_needed[id]) model.initializers.push_back({names_of({id}, "constant")[0], tensor.values, tensor.kind});
  }
  for (const Entry* entry : kept) {
    const Names outputs = names_of(entry->outputs, entry->op_type);
    model.graph.add_node(entry->op_type, outputs[0], names_of(entry->inputs, ""), outputs, entry->attributes);
  }
  return model;
}

Symbols emit(std::string_view op_type, const Arguments& arguments, const TracedAttributes& attributes,
             const std::vector<DType>& results) {
  const Symbol& leading = leading_symbol(op_type, arguments);
  Builder& builder = *leading.builder;
  Symbols inputs;
  for (const Argument& argument : arguments) {
    if (const auto* number = std::get_if<Scalar>(&argument)) inputs.push_back(builder.number(*number, leading.dtype));
    if (const auto* list = std::get_if<Integers>(&argument)) inputs.push_back(builder.integers(*list));
    if (const auto* symbol = std::get_if<Symbol>(&argument)) inputs.push_back(*symbol);
  }
  return builder.node(op_type, inputs, attributes, results);
}

Symbol emit(std::string_view op_type, const Arguments& arguments, const TracedAttributes& attributes) {
  DType dtype = leading_symbol(op_type, arguments).dtype;
  if (op_type == "Equal" || op_type.starts_with("Less") || op_type.starts_with("Greater") || op_type.starts_with("Is"))
    dtype = DType::boolean;
  if (op_type == "Shape" || op_type == "NonZero" || op_type.starts_with("Arg")) dtype = DType::i64;
  return emit(op_type, arguments, attributes, {dtype})[0];
}

Symbol cast(const Symbol& x, DType dtype) {
  return !x.exists() || x.dtype == dtype ? x : emit("Cast", {x}, {{"to", code_for(dtype)}}, {dtype})[0];
}

Symbol concat(const Symbols& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : emit("Concat", {parts.begin(), parts.end()}, {{"axis", axis}});
}

Symbol unsqueeze(const Symbol& x, const Integers& axes) { return axes.empty() ? x : emit("Unsqueeze", {x, axes}); }
Symbol squeeze(const Symbol& x, const Integers& axes) { return axes.empty() ? x : emit("Squeeze", {x, axes}); }

Symbol size_of(const Symbol& x, int64_t axis) {
  return emit("Shape", {x}, {{"start", axis}, {"end", axis == -1 ? kMaxRank + 1 : axis + 1}});
}

Symbol range_to(const Symbol& count) { return emit("Range", {0, squeeze(count, {0}), 1}); }

Symbol transpose(const Symbol& x, int64_t rank, int64_t first, int64_t second) {
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[wrapped(first, rank)], order[wrapped(second, rank)]);
  return std::ranges::is_sorted(order) ? x : emit("Transpose", {x}, {{"perm", order}});
}

Symbol where(const Symbol& condition, const Argument& a, const Argument& b) { return emit("Where", {condition, a, b}); }

Symbol operator-(const Symbol& x) { return emit("Neg", {x}); }
Symbol operator!(const Symbol& x) { return emit("Not", {x}); }
Symbol operator+(const Argument& a, const Argument& b) { return emit("Add", {a, b}); }
Symbol operator-(const Argument& a, const Argument& b) { return emit("Sub", {a, b}); }
Symbol operator*(const Argument& a, const Argument& b) { return emit("Mul", {a, b}); }
Symbol operator/(const Argument& a, const Argument& b) { return emit("Div", {a, b}); }
Symbol operator<(const Argument& a, const Argument& b) { return emit("Less", {a, b}); }
Symbol operator<=(const Argument& a, const Argument& b) { return emit("LessOrEqual", {a, b}); }
Symbol operator&(const Symbol& a, const Symbol& b) { return emit("And", {a, b}); }
Symbol is_equal(const Argument& a, const Argument& b) { return emit("Equal", {a, b}); }

}  // namespace ebb::detail::onnx
