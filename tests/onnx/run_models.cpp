// For each line "MODEL INPUTS OUTPUTS" of its input, runs a model and prints "ok", or the error on one line. The files
// are safetensors, with tensors named "in.0", "in.1" and so on, and likewise "out.0". Given an "upstream", it also
// writes "grad.NAME" for each parameter and input. With --captured, it runs the model three times from a plan. With
// --saved or --traced, it runs what save_onnx() makes of the model, which it leaves in OUTPUTS.onnx.

#include <algorithm>
#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>
#include <iostream>

using namespace ebb;

namespace {

Tensors inputs_for(const OnnxModel& model, const StateDict& given) {
  Tensors inputs;
  for (size_t i = 0; i < model.inputs().size(); ++i) inputs.push_back(given.at("in." + std::to_string(i)));
  return inputs;
}

/// With the dynamic axes that it has.
void save_traced(const std::string& path, const OnnxModel& model, const StateDict& given) {
  SaveOnnxOptions options;
  for (int64_t input = 0; input < std::ssize(model.inputs()); ++input) {
    for (int64_t axis = 0; const auto& [size, name] : model.inputs()[input].shape.value_or(std::vector<OnnxAxis>())) {
      if (!size) options.dynamic_axes.push_back({input, axis, name});
      ++axis;
    }
  }
  save_onnx(path, model, inputs_for(model, given), options);
}

StateDict run(const std::string& path, const StateDict& given, bool is_captured) {
  const OnnxModel model = load_onnx(path);
  Tensors inputs = inputs_for(model, given);
  for (Tensor& input : inputs)
    input = given.contains("upstream") && is_floating_point(input.dtype()) ? variable(input) : input;
  const GradMode mode(given.contains("upstream"));
  const auto captured = capture([&](const Tensors& x) { return model(x); });
  Tensors outputs;
  for (int call = 0; call < (is_captured ? 3 : 1); ++call) outputs = is_captured ? captured(inputs) : model(inputs);

  StateDict results;
  for (size_t i = 0; i < outputs.size(); ++i) results["out." + std::to_string(i)] = outputs[i].detach();
  if (given.contains("upstream")) outputs[0].backward(given.at("upstream"));
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.grad().defined()) results["grad." + name] = parameter.grad();
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].grad().defined()) results["grad.in." + std::to_string(i)] = inputs[i].grad();
  }
  return results;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string option = argc == 2 ? argv[1] : "";
  if (option == "--operators") {
    for (const auto& [name, attributes] : onnx_operators()) std::cout << name << ' ' << attributes << '\n';
    return 0;
  }
  for (std::string model, inputs, outputs; std::cin >> model >> inputs >> outputs;) {
    std::string outcome = "ok";
    try {
      const StateDict given = load_safetensors(inputs);
      if (option == "--saved") save_onnx(outputs + ".onnx", load_onnx(model));
      if (option == "--traced") save_traced(outputs + ".onnx", load_onnx(model), given);
      if (option == "--saved" || option == "--traced") model = outputs + ".onnx";
      save_safetensors(outputs, run(model, given, option == "--captured"));
    } catch (const Error& error) {
      outcome = error.what();
    }
    std::ranges::replace_if(outcome, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    std::cout << outcome << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "not an ebb::Error: " << error.what() << '\n';
  return 1;
}
