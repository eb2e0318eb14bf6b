// Describes an ONNX model, runs it on NumPy files, or times it.

#include <chrono>
#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>
#include <iostream>

#include "options.hpp"

using namespace ebb;

namespace {

struct Settings {
  std::string model, output;
  std::vector<std::string> inputs;
  std::map<std::string, int64_t> sizes;
  int bits = 0;
  double seconds = 2;
};

void describe(const OnnxModel& model) {
  for (const OnnxValue& input : model.inputs()) std::cout << "input " << to_string(input) << '\n';
  for (const OnnxValue& output : model.outputs()) std::cout << "output " << to_string(output) << '\n';
  int64_t count = 0;
  for (const Tensor& parameter : model.parameters()) count += parameter.numel();
  std::cout << count << " parameters\n";
  std::map<std::string, int64_t> listed;
  for (const OnnxNode& node : model.nodes()) ++listed[node.op_type];
  for (const auto& [title, counts] : {std::pair("in the file:", listed), {"as Ebb runs it:", model.operators()}}) {
    std::cout << title;
    for (const auto& [name, times] : counts) std::cout << ' ' << name << " ×" << times;
    std::cout << '\n';
  }
}

Tensor made_up(const OnnxValue& input, const Settings& settings) {
  if (!input.shape || !input.dtype)
    throw Error("the model does not tell the shape of " + input.name + "; give a file for each input");
  Shape shape;
  for (const auto& [size, name] : *input.shape)
    shape.push_back(size.value_or(settings.sizes.contains(name) ? settings.sizes.at(name) : 1));
  return is_floating_point(*input.dtype) ? randn(shape, {input.dtype}) : ones(shape, {input.dtype});
}

Tensors inputs_for(const OnnxModel& model, const Settings& settings, Device device) {
  Tensors inputs;
  for (const std::string& path : settings.inputs) inputs.push_back(load_npy(path).to(device));
  for (size_t i = 0; i < model.inputs().size() && settings.inputs.empty(); ++i)
    inputs.push_back(made_up(model.inputs()[i], settings).to(device));
  return inputs;
}

void run(const OnnxModel& model, const Tensors& inputs, const Settings& settings) {
  StateDict outputs;
  for (size_t i = 0; const Tensor& output : model(inputs)) outputs[model.outputs()[i++].name] = output;
  if (!settings.output.empty()) return save_npz(settings.output, outputs);
  for (const auto& [name, output] : outputs) std::cout << name << ' ' << output.shape() << ":\n" << output << '\n';
}

void time_calls(const OnnxModel& model, const Tensors& inputs, double seconds) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kWarmUp = 3;
  const auto step = capture([&](const Tensors& x) { return model(x); });
  std::vector<double> times;
  for (double total = 0; times.size() < 2 * kWarmUp || total < seconds; total += times.back()) {
    const Clock::time_point start = Clock::now();
    step(inputs);
    if (!inputs.empty()) synchronize(inputs[0].device());
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  times.erase(times.begin(), times.begin() + kWarmUp);
  std::ranges::sort(times);
  for (const Tensor& input : inputs) std::cout << input.dtype() << input.shape() << ' ';
  std::cout << "takes " << 1e3 * times[times.size() / 2] << " ms, as the median of " << times.size() << " calls\n";
}

void check_sizes(const OnnxModel& model, std::map<std::string, int64_t> sizes) {
  for (const OnnxValue& input : model.inputs()) {
    for (const OnnxAxis& axis : input.shape.value_or(std::vector<OnnxAxis>())) sizes.erase(axis.name);
  }
  if (!sizes.empty()) throw Error("no input has an axis named " + sizes.begin()->first);
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Describes, runs or times an ONNX model.");
  app.require_subcommand(1);
  CLI::App* info = app.add_subcommand("info", "Print its inputs, outputs and operators");
  CLI::App* running = app.add_subcommand("run", "Run it on files, and print or save its outputs");
  CLI::App* timing = app.add_subcommand("time", "Time it, on files or on made-up inputs");
  for (CLI::App* command : {info, running, timing}) command->add_option("model", settings.model)->required();
  for (CLI::App* command : {running, timing}) {
    command->add_option("inputs", settings.inputs, "An npy file for each input, in their order");
    command->add_option("--bits", settings.bits, "Quantize the weights first")->check(CLI::IsMember({8, 4}));
    examples::add_device_option(*command);
  }
  running->get_option("inputs")->required();
  running->add_option("--output", settings.output, "An npz file for the outputs")->check(examples::check_can_be_saved);
  timing->add_option("--size", settings.sizes, "Of a dynamic axis, as in --size batch 8. The default is 1");
  timing->add_option("--seconds", settings.seconds)->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  for (const std::string& read : settings.inputs)
    examples::check_distinct_files({{"an input", read}, {"--output", settings.output}});
  examples::check_distinct_files({{"the model", settings.model}, {"--output", settings.output}});

  OnnxModel model = load_onnx(settings.model);
  if (*info) {
    describe(model);
    return 0;
  }
  check_sizes(model, settings.sizes);
  const Device device = examples::chosen_device(*running ? *running : *timing);
  if (settings.bits > 0) nn::quantize(model, {.bits = settings.bits});
  model.to(device);
  const NoGrad no_grad;
  const Tensors inputs = inputs_for(model, settings, device);
  *running ? run(model, inputs, settings) : time_calls(model, inputs, settings.seconds);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
