#include <algorithm>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::detail::onnx {
namespace {

const Graph& graph_at(const Call& call, size_t index) {
  expect(index < call.node().graphs.size(), "it lacks a graph");
  return call.node().graphs[index];
}

bool holds(const Frame& frame, const Value& condition) {
  const std::optional<Scalar> number = condition.number();
  return number ? number->real() != 0 : frame.tensor_of(condition).item<bool>();
}

Values run_if(const Call& call) {
  return call.frame().run(graph_at(call, holds(call.frame(), call.value(0)) ? 0 : 1), {});
}

/// Runs a body again and again. Its first results are carried to the next run, and the others are collected.
class Iteration {
 public:
  Iteration(const Call& call, size_t first, size_t count) : call_(call), body_(graph_at(call, 0)) {
    expect(count <= body_.outputs.size(), "its body has too few outputs");
    for (size_t i = first; i < first + count; ++i) carried.push_back(call.value(i));
    collected.resize(body_.outputs.size() - count);
  }

  void run(Values inputs) {
    Values results = call_.frame().run(body_, std::move(inputs));
    for (size_t i = 0; i < collected.size(); ++i)
      collected[i].push_back(call_.frame().tensor_of(results[carried.size() + i]));
    results.resize(carried.size());
    carried = std::move(results);
  }

  Values carried;
  std::vector<Tensors> collected;

 private:
  const Call& call_;
  const Graph& body_;
};

Values run_loop(const Call& call) {
  const int64_t most = call.integer(0, std::numeric_limits<int64_t>::max());
  expect(call.has(0) || call.has(1), "it has neither a count nor a condition, and would never end");
  Iteration loop(call, 1, std::max<size_t>(call.count(), 2) - 1);
  if (!call.has(1)) loop.carried[0] = Numbers{DType::boolean, false, {true}};
  for (int64_t step = 0; step < most && (!call.has(1) || holds(call.frame(), loop.carried[0])); ++step) {
    Values inputs{Numbers{DType::i64, false, {step}}};
    inputs.insert(inputs.end(), loop.carried.begin(), loop.carried.end());
    loop.run(std::move(inputs));
  }
  Values results(loop.carried.begin() + 1, loop.carried.end());
  for (const Tensors& steps : loop.collected) results.emplace_back(steps.empty() ? empty({0}) : stack(steps));
  return results;
}

Values run_scan(const Call& call) {
  const auto scanned = static_cast<size_t>(call.integer("num_scan_inputs"));
  expect(scanned > 0 && scanned <= call.count(), "it cannot scan ", scanned, " of ", call.count(), " inputs");
  const auto setting = [&](std::string_view name, size_t index) {
    const Integers all = call.integers(name);
    return index < all.size() ? all[index] : 0;
  };
  Iteration scan(call, 0, call.count() - scanned);
  std::vector<Tensors> sources;
  for (size_t i = 0; i < scanned; ++i) {
    Tensors& steps = sources.emplace_back(unbind(call[call.count() - scanned + i], setting("scan_input_axes", i)));
    expect(steps.size() == sources[0].size() && !steps.empty(),
           "the inputs that it scans are empty, or differ in length");
    if (setting("scan_input_directions", i) != 0) std::ranges::reverse(steps);
  }
  for (size_t step = 0; step < sources[0].size(); ++step) {
    Values inputs = scan.carried;
    for (const Tensors& source : sources) inputs.emplace_back(source[step]);
    scan.run(std::move(inputs));
  }
  Values results = scan.carried;
  for (size_t i = 0; i < scan.collected.size(); ++i) {
    if (setting("scan_output_directions", i) != 0) std::ranges::reverse(scan.collected[i]);
    results.emplace_back(stack(scan.collected[i], setting("scan_output_axes", i)));
  }
  return results;
}

const Tensors& sequence_in(const Call& call) {
  const auto* sequence = std::get_if<Sequence>(&call.value(0));
  expect(sequence != nullptr, "its first input is no sequence");
  return sequence->tensors;
}

Values run_insert(const Call& call) {
  Tensors tensors = sequence_in(call);
  const int64_t size = std::ssize(tensors);
  const int64_t position = call.integer(2, size);
  tensors.insert(tensors.begin() + (position == size ? size : wrapped(position, size)), call[1]);
  return {Sequence{tensors}};
}

Values run_erase(const Call& call) {
  Tensors tensors = sequence_in(call);
  tensors.erase(tensors.begin() + wrapped(call.integer(1, -1), std::ssize(tensors)));
  return {Sequence{tensors}};
}

Values run_split_to_sequence(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  if (!call.has(1)) return {Sequence{call.flag("keepdims", true) ? split(x, 1, axis) : unbind(x, axis)}};
  return {Sequence{call[1].dim() == 0 ? split(x, call.integer(1), axis) : split(x, call.integers(1), axis)}};
}

Values run_concat_from_sequence(const Call& call) {
  return {(call.flag("new_axis") ? stack : cat)(sequence_in(call), call.integer("axis"))};
}

}  // namespace

Operators control_operators() {
  return {
      {"ConcatFromSequence", 1, "axis new_axis", run_concat_from_sequence},
      {"If", 1, "then_branch else_branch", run_if},
      {"Loop", 0, "body", run_loop},
      {"Optional", 0, "type", [](const Call& c) -> Values { return {c.value(0)}; }},
      {"OptionalGetElement", 1, "", [](const Call& c) -> Values { return {c.value(0)}; }},
      {"OptionalHasElement", 0, "",
       [](const Call& c) -> Values { return {Numbers{DType::boolean, false, {c.has(0)}}}; }},
      {"Scan", 1, "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
       run_scan},
      {"SequenceAt", 2, "",
       [](const Call& c) -> Values { return {sequence_in(c)[wrapped(c.integer(1), std::ssize(sequence_in(c)))]}; }},
      {"SequenceConstruct", 1, "", [](const Call& c) -> Values { return {Sequence{c.all()}}; }},
      {"SequenceEmpty", 0, "dtype=type", [](const Call&) -> Values { return {Sequence()}; }},
      {"SequenceErase", 1, "", run_erase},
      {"SequenceInsert", 2, "", run_insert},
      {"SequenceLength", 1, "",
       [](const Call& c) -> Values { return {Numbers{DType::i64, false, {sequence_in(c).size()}}}; }},
      {"SplitToSequence", 1, "axis keepdims", run_split_to_sequence},
  };
}

}  // namespace ebb::detail::onnx
