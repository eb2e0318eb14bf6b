#include <algorithm>
#include <cmath>
#include <ebb/onnx/detail/call.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::detail::onnx {
namespace {

/// A mask's "lowest number" must not become infinite in a narrower dtype.
Tensor narrowed(const Tensor& values, DType dtype) {
  if (values.dtype() == dtype || !is_floating_point(dtype)) return values.to(dtype);
  const double most = largest_of(dtype);
  return where(isinf(values), values, clamp(values, -most, most)).to(dtype);
}

}  // namespace

Frame::Frame(const Program& program, const std::vector<const Tensor*>& weights, bool is_training)
    : program_(program), values_(program.constants.size()), is_training_(is_training) {
  for (size_t i = 0; i < weights.size(); ++i) {
    const Weight& weight = program.weights[i];
    const Tensor& values = *weights[i];
    values_[weight.slot] = values;
    device_ = values.device();
    if (!stored_dtype_ && is_floating_point(values.dtype()) && weight.role != Weight::Role::statistic) {
      stored_dtype_ = weight.dtype;
      current_dtype_ = values.dtype();
    }
  }
}

Tensor Frame::tensor_of(const Value& value) const {
  if (const auto* given = std::get_if<Tensor>(&value)) return *given;
  if (!value.exists()) return {};
  expect(value.numbers() != nullptr, "expected a tensor, got a sequence");
  const auto& [dtype, is_vector, values] = *value.numbers();
  std::vector<int64_t> integers;
  std::vector<double> reals;
  for (const Scalar number : values)
    is_floating_point(dtype) ? reals.push_back(fitted(number, current(dtype)).real())
                             : integers.push_back(number.integer());
  const Tensor vector = is_floating_point(dtype) ? tensor(reals, {current(dtype)}) : tensor(integers, {dtype});
  return is_vector ? vector : vector.reshape({});
}

Tensor Call::operator[](size_t index) const {
  Tensor given = frame_.tensor_of(value(index));
  if (!given.defined()) return given;
  const bool is_constant = std::holds_alternative<Tensor>(frame_.program().constants[node_.input(index)]);
  if (is_constant && frame_.current(given.dtype()) != given.dtype())
    given = narrowed(given, frame_.current(given.dtype()));
  return given.to(device());
}

Values Frame::run(const Graph& graph, Values inputs) {
  expect(inputs.size() == graph.inputs.size(), "its graph has ", graph.inputs.size(), " inputs, but gets ",
         inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs[i]] = std::move(inputs[i]);
  for (const Node& node : graph.nodes) {
    within([&] { return text_of(node.op->name, " \"", node.name, "\""); }, [&] { run(node); });
    for (const Slot slot : node.released) values_[slot] = {};
  }
  Values outputs;
  for (const Slot slot : graph.outputs) outputs.push_back((*this)[slot]);
  return outputs;
}

void Frame::run(const Node& node) {
  const Call call(*this, node);
  for (size_t i = 0; i < node.op->required_inputs; ++i) expect(call.has(i), "its input ", i, " is missing");
  const auto is_on_host = [&](Slot slot) { return slot == kAbsent || (*this)[slot].numbers() != nullptr; };
  std::optional<Numbers> numbers;
  if (node.op->on_host != nullptr && std::ranges::all_of(node.inputs, is_on_host)) numbers = node.op->on_host(call);
  Values results = numbers ? Values{std::move(*numbers)} : (is_tracing_graph() ? run_traced : node.op->run)(call);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kAbsent) continue;
    expect(i < results.size(), "it has no output ", i);
    values_[node.outputs[i]] = std::move(results[i]);
  }
}

}  // namespace ebb::detail::onnx
