#include <algorithm>
#include <ebb/onnx/detail/call.hpp>
#include <ebb/onnx/detail/loading.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/autocast.hpp>
#include <set>

namespace ebb {

using namespace detail;
using namespace detail::onnx;

namespace {

/// A submodule that only holds the weights whose names start alike.
struct WeightFolder : nn::Module {
  using Module::add, Module::add_buffer, Module::add_linear_weight, Module::add_parameter, Module::add_statistic;
};

/// Some names cannot be a path of submodules, such as "a.b" beside "a". Their dots become underscores.
std::vector<std::string> paths_for(const std::vector<Weight>& weights) {
  constexpr int64_t kDeepest = 30;
  std::set<std::string, std::less<>> taken;
  for (const Weight& weight : weights) taken.insert(weight.name);
  std::vector<std::string> paths;
  for (const Weight& weight : weights) {
    std::string& path = paths.emplace_back(weight.name);
    bool is_fit = !path.starts_with('.') && !path.ends_with('.') && path.find("..") == std::string::npos &&
                  std::ranges::count(path, '.') <= kDeepest;
    for (size_t dot = path.find('.'); is_fit && dot != std::string::npos; dot = path.find('.', dot + 1))
      is_fit = !taken.contains(std::string_view(path).substr(0, dot));
    if (!is_fit) std::ranges::replace(path, '.', '_');
  }
  return paths;
}

Tensor checked_input(const OnnxValue& declared, const Tensor& given, const Frame& frame) {
  expect(given.defined(), "the input \"", declared.name, "\" is undefined");
  const DType dtype = frame.current(declared.dtype.value_or(given.dtype()));
  const bool converts = (dtype == DType::i64 && given.dtype() == DType::i32) ||
                        (is_autocast_enabled() && dtype == DType::f32 && given.dtype() == get_autocast_dtype());
  const auto fits = [](const OnnxAxis& axis, int64_t size) { return axis.size.value_or(size) == size; };
  if ((given.dtype() != dtype && !converts) ||
      (declared.shape && !std::ranges::equal(*declared.shape, given.shape(), fits)))
    refuse("expected ", to_string(OnnxValue{declared.name, dtype, declared.shape}), ", got ", given.dtype(),
           given.shape());
  return given.to(dtype);
}

std::string names_of(const std::vector<OnnxValue>& values) {
  std::string names;
  for (const OnnxValue& value : values) names += (names.empty() ? "" : ", ") + value.name;
  return names;
}

}  // namespace

std::string to_string(const OnnxValue& value) {
  std::string text = value.name + ": " + (value.dtype ? to_string(*value.dtype) : "tensor");
  if (!value.shape) return text;
  text += '[';
  for (const OnnxAxis& axis : *value.shape) {
    text += &axis == value.shape->data() ? "" : ", ";
    text += axis.size ? std::to_string(*axis.size) : axis.name + (axis.name.empty() ? "?" : "");
  }
  return text + ']';
}

OnnxModel::OnnxModel(const std::filesystem::path& path, const LoadOnnxOptions& options) {
  const auto program = std::make_shared<Program>();
  within([&] { return "load_onnx: " + path.string(); },
         [&] {
           const MappedFile file(path);
           TensorReader reader(path, file, options.max_bytes);
           *program = load_program(parse_model(file.bytes()), options.outputs,
                                   [&](const StoredTensor& stored) { return reader.read(stored); });
           add_weights(*program);
         });
  program_ = program;
  eval();
}

void OnnxModel::add_weights(Program& program) {
  const auto add_to = [&](auto& module, const std::string& name, Weight& weight) -> const Tensor& {
    const Tensor values = std::exchange(weight.values, {});
    switch (weight.role) {
      case Weight::Role::parameter: return module.add_parameter(name, values);
      case Weight::Role::statistic: return module.add_statistic(name, values);
      case Weight::Role::buffer: return module.add_buffer(name, values);
      default: return module.add_linear_weight(name, values, {weight.role == Weight::Role::transposed_linear});
    }
  };
  std::map<std::string, WeightFolder*> folders;
  const std::vector<std::string> paths = paths_for(program.weights);
  for (const std::string& path : paths) {
    WeightFolder* folder = nullptr;
    size_t start = 0;
    for (size_t dot = 0; (dot = path.find('.', start)) != std::string::npos; start = dot + 1) {
      WeightFolder*& inner = folders[path.substr(0, dot)];
      const std::string name = path.substr(start, dot - start);
      if (inner == nullptr) inner = folder != nullptr ? &folder->add(name, WeightFolder()) : &add(name, WeightFolder());
      folder = inner;
    }
    Weight& weight = program.weights[weights_.size()];
    weights_.push_back(folder != nullptr ? &add_to(*folder, path.substr(start), weight) : &add_to(*this, path, weight));
  }
}

Tensors OnnxModel::operator()(const Tensors& inputs) const {
  Tensors outputs;
  const auto run = [&](const Tensor& first) {
    Frame frame(*program_, weights_, is_training());
    Values given;
    Device device = frame.device();
    for (size_t i = 0; i < inputs.size(); ++i) {
      given.emplace_back(checked_input(program_->inputs[i], i == 0 ? first : inputs[i], frame));
      if (inputs[i].device() != Device::cpu) device = inputs[i].device();
    }
    for (const Value& output : frame.run(program_->graph, std::move(given)))
      outputs.push_back(frame.tensor_of(output).to(device).contiguous());
    return outputs[0];
  };
  return within([] { return std::string("OnnxModel"); },
                [&] {
                  if (inputs.size() != program_->inputs.size())
                    refuse("expected ", program_->inputs.size(), " inputs (", names_of(program_->inputs), "), got ",
                           inputs.size());
                  const Tensor first = inputs.empty() ? run({}) : hooked(run, inputs[0]);
                  outputs.resize(program_->outputs.size());
                  outputs[0] = first;
                  return outputs;
                });
}

StateDict OnnxModel::operator()(const StateDict& inputs) const {
  const std::vector<OnnxValue>& declared = program_->inputs;
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::count(declared, name, &OnnxValue::name) == 0)
      refuse("OnnxModel: it has no input \"", name, "\", only ", names_of(declared));
  }
  Tensors ordered;
  for (const OnnxValue& input : declared) {
    expect(inputs.contains(input.name), "OnnxModel: the input \"", input.name, "\" is missing");
    ordered.push_back(inputs.at(input.name));
  }
  StateDict named;
  for (size_t i = 0; const Tensor& output : (*this)(ordered)) named[program_->outputs[i++].name] = output;
  return named;
}

Tensor OnnxModel::operator()(const Tensor& input) const { return (*this)(Tensors{input})[0]; }

const std::vector<OnnxValue>& OnnxModel::inputs() const { return program_->inputs; }
const std::vector<OnnxValue>& OnnxModel::outputs() const { return program_->outputs; }
const std::map<std::string, std::string>& OnnxModel::metadata() const { return program_->metadata; }
const std::vector<OnnxNode>& OnnxModel::nodes() const { return program_->listed_nodes; }

std::map<std::string, int64_t> OnnxModel::operators() const {
  std::map<std::string, int64_t> counts;
  for (const Node& node : program_->graph.nodes) ++counts[std::string(node.op->name)];
  return counts;
}

OnnxModel load_onnx(const std::filesystem::path& path, const LoadOnnxOptions& options) {
  return OnnxModel(path, options);
}

}  // namespace ebb
