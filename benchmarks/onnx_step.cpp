// Loads an ONNX model, and times its captured inference on the inputs "in.0", "in.1", ... of a safetensors file.
// It prints its figures at once, and again for each line that it reads, so that it can take turns with a peer.

#include <CLI/CLI.hpp>
#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "benchmarks/measure.hpp"

using namespace ebb;

int main(int argc, char** argv) try {
  std::string path;
  std::string case_path;
  std::string output_path;
  double seconds = 1;
  bool autocasts = false;
  bool prints_plan = false;
  CLI::App app("Times an ONNX model.");
  app.add_option("model", path)->required();
  app.add_option("case", case_path)->required();
  app.add_option("--output", output_path, "Where the first output goes, as npy");
  app.add_option("--seconds", seconds);
  app.add_flag("--bf16", autocasts);
  app.add_flag("--plan", prints_plan);
  CLI11_PARSE(app, argc, argv);

  const auto start = std::chrono::steady_clock::now();
  const OnnxModel model = load_onnx(path);
  const std::chrono::duration<double, std::milli> loading = std::chrono::steady_clock::now() - start;
  Tensors inputs;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    const std::string name = "in." + std::to_string(i);
    inputs.push_back(load_safetensors(case_path, {.names = {name}}).at(name));
  }

  const NoGrad no_grad;
  const Autocast autocast({.enabled = autocasts});
  const auto step = capture([&](const Tensors& x) { return model(x); });
  for (int call = 0; call < 3; ++call) step(inputs);
  if (!output_path.empty()) save_npy(output_path, step(inputs)[0].to(DType::f32));
  if (prints_plan) std::cout << nlohmann::json(model.operators()) << '\n' << step.plan();
  for (std::string line; std::cin; std::getline(std::cin, line)) {
    const double time = benchmarks::median(benchmarks::time_calls(seconds, [&] { step(inputs); }));
    const nlohmann::json figures{
        {"ms", time / 1e3}, {"load_ms", loading.count()}, {"peak_mb", benchmarks::peak_megabytes()}};
    std::cout << figures << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
