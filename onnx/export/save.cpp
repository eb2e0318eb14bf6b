// save_onnx() for a function: trace it, translate that, and run the result against the function.

#include <ebb/onnx/detail/loading.hpp>
#include <ebb/onnx/export/probes.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail::onnx {
namespace {

constexpr int64_t kOldestWritten = 21, kNewestWritten = 23;

bool is_random(const TracedGraph& graph) {
  return std::ranges::any_of(graph.nodes, [](const TracedNode& node) { return node.op.starts_with("rand"); });
}

Names names_for(const Names& given, const std::string& stem, size_t count) {
  expect(given.empty() || given.size() == count, "there are ", given.size(), " ", stem, "_names for ", count, " ", stem,
         "s");
  Names names = given;
  while (names.size() < count) names.push_back(count == 1 ? stem : text_of(stem, '_', names.size()));
  return names;
}

/// A few traces do for plain sizes. Rounding and the like take more, to rule out a fit by chance.
WrittenModel translate(Prober& prober, const SaveOnnxOptions& options) {
  constexpr int64_t kFirstTraces = 4, kFurtherTraces = 14;
  std::vector<OnnxValue> inputs = prober.declared_inputs();
  for (size_t i = 0; const std::string& name : names_for(options.input_names, "input", inputs.size()))
    inputs[i++].name = name;
  expect(!prober.example().outputs.empty(), "the function has no outputs");
  const Names outputs = names_for(options.output_names, "output", prober.example().outputs.size());

  const int64_t opset = options.opset.value_or(is_random(prober.example()) ? kOldestWritten : kNewestWritten);
  prober.add_traces(kFirstTraces);
  Translation attempt(prober.alike(), opset);
  try {
    WrittenModel model = attempt.run(inputs, outputs);
    if (!attempt.rules().needs_more_traces()) return model;
  } catch (const Error&) {
    if (!attempt.rules().needs_more_traces()) throw;
  }
  prober.go_past(attempt.rules().turning_points());
  prober.add_traces(kFurtherTraces);
  return Translation(prober.alike(), opset).run(inputs, outputs);
}

/// How far a file's results may lie from the function's, as a share of the largest usual one. None if they are random.
std::optional<double> tolerance_for(const TracedGraph& graph) {
  constexpr double kExact = 2e-3, kCoarse = 0.15;
  if (is_random(graph)) return {};
  const auto is_coarse = [](const TracedValue& value) {
    return value.dtype == DType::f16 || value.dtype == DType::bf16 || (value.dtype == DType::i8 && !value.name.empty());
  };
  return std::ranges::any_of(graph.values, is_coarse) ? kCoarse : kExact;
}

void compare(const Tensor& actual, const Tensor& expected, std::optional<double> tolerance) {
  expect(actual.dtype() == expected.dtype() && actual.shape() == expected.shape(), "the file would give ",
         actual.dtype(), actual.shape(), " where the function gives ", expected.dtype(), expected.shape());
  if (!tolerance || expected.numel() == 0) return;
  const Tensor found = actual.to(Device::cpu).to(DType::f64);
  const Tensor wanted = expected.to(Device::cpu).to(DType::f64);
  const Tensor agrees = (found == wanted) | (isnan(found) & isnan(wanted));
  if (!is_floating_point(expected.dtype())) {
    // Rounding may tip an argmax or a comparison, and with coarse numbers often does.
    const auto wrong = sum(~agrees).item<double>();
    return expect(wrong <= std::round(4 * *tolerance * static_cast<double>(wanted.numel())),
                  "the file would give other values for ", wrong, " of its ", wanted.numel(), " elements");
  }
  // The huge numbers of a mask say nothing of the others' scale.
  constexpr double kNegligible = 1e-3, kHuge = 1e4;
  const Tensor sizes = abs(where(isfinite(wanted), wanted, 0));
  const auto usual = max(where(sizes < kHuge, sizes, 0)).item<double>();
  const Tensor errors = abs(found - wanted);
  const auto worst =
      max(where(agrees | (errors <= *tolerance * (maximum(sizes, usual) + kNegligible)), 0, errors)).item<double>();
  expect(worst == 0, "the file would be off by ", worst, ", in values of up to ", usual);
}

/// The file, as Ebb would load it.
class Rehearsal {
 public:
  explicit Rehearsal(const WrittenModel& model) {
    std::map<std::string_view, Tensor> tensors;
    for (const WrittenTensor& tensor : model.initializers) tensors[tensor.name] = tensor.values.detach();
    const std::string outline = outline_of(model);
    program_ =
        load_program(parse_model(outline), {}, [&](const StoredTensor& stored) { return tensors.at(stored.name); });
    for (const Weight& weight : program_.weights) weights_.push_back(&weight.values);
  }

  void check(const Tensors& inputs, const Tensors& expected, std::optional<double> tolerance) const {
    const Autocast off({.enabled = false});
    Frame frame(program_, weights_, false);
    const Values outputs = frame.run(program_.graph, {inputs.begin(), inputs.end()});
    expect(outputs.size() == expected.size(), "the function has ", expected.size(), " outputs, and the file ",
           outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      within([&] { return text_of("the output \"", program_.outputs[i].name, '"'); },
             [&] { compare(frame.tensor_of(outputs[i]), expected[i], tolerance); });
    }
  }

 private:
  Program program_;
  std::vector<const Tensor*> weights_;
};

std::string failure_at(const Probe& trial, const Prober& prober) {
  if (trial.sizes.empty()) return "the trace does not hold for every call";
  return text_of("the trace does not hold for ", prober.describe(trial.sizes),
                 " (an axis that never has such a size can list its own sizes)");
}

WrittenModel checked_model(const TensorsFunction& function, Prober& prober, const SaveOnnxOptions& options) {
  WrittenModel model = translate(prober, options);
  const Rehearsal rehearsal(model);
  for (const Probe& trial : prober.trials()) {
    Tensors copies;  // which the function may write to
    for (const Tensor& input : trial.inputs) copies.push_back(input.clone());
    const Tensors expected = function(copies);
    within([&] { return failure_at(trial, prober); },
           [&] { rehearsal.check(trial.inputs, expected, tolerance_for(prober.example())); });
  }
  model.metadata = options.metadata;
  return model;
}

void save(const std::filesystem::path& path, const TensorsFunction& function, const Tensors& examples,
          const SaveOnnxOptions& options) {
  const int64_t opset = options.opset.value_or(kNewestWritten);
  expect(opset >= kOldestWritten && opset <= kNewestWritten, "the opset must be from 21 to 23, got ", opset);
  const NoGrad no_grad;
  const LocalSeed own_stream(0);
  Prober prober(function, examples, options.dynamic_axes);
  std::optional<WrittenModel> model;
  try {
    model = checked_model(function, prober, options);
  } catch (const Error&) {
    if (!prober.has_tried_one()) throw;
    // A bound, as in min(3, n), shows only in the smallest sizes. Their traces come last, since they are often unlike.
    const std::exception_ptr first = std::current_exception();
    prober.add_smallest();
    try {
      model = checked_model(function, prober, options);
    } catch (const Error&) {
      std::rethrow_exception(first);
    }
  }
  write_model(path, *model, options.external_data);
}

}  // namespace
}  // namespace ebb::detail::onnx

void ebb::save_onnx(const std::filesystem::path& path, const TensorsFunction& function, const Tensors& examples,
                    const SaveOnnxOptions& options) {
  detail::within([] { return std::string("save_onnx"); },
                 [&] { detail::onnx::save(path, function, examples, options); });
}
