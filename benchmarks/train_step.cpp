// Ebb's side of the comparison with PyTorch and JAX. peers/README.md has the protocol.

#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "benchmarks/fma_peak.hpp"
#include "benchmarks/measure.hpp"
#include "benchmarks/workloads.hpp"

using namespace ebb;
using benchmarks::Step;

namespace {

struct Settings {
  std::string workload;
  std::string case_file;
  std::string mode = "eager";
  std::string device = "cpu";
  int threads = get_num_threads();
  double seconds = 1;
  std::string trained;
  std::vector<std::string> disabled_paths;
  bool prints_plan = false;
  bool takes_turns = false;
};

using Batches = std::vector<datasets::Batch>;

/// Loads the case's weights into `model`, and returns its batches on `device`.
Batches load_case(const std::string& path, nn::Module& model, Device device) {
  constexpr std::string_view kPrefix = "model.";
  std::map<std::string, Tensor> tensors = load_safetensors(path);
  std::map<std::string, Tensor> weights;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(kPrefix)) weights.emplace(name.substr(kPrefix.size()), tensor);
  }
  model.load_state_dict(weights);
  const Tensor x = tensors["x"];
  const Tensor y = tensors["y"];
  if (!x.defined() || !y.defined() || x.size(0) == 0) throw Error(path + " has no batches x and y");
  Batches batches;
  for (int64_t i = 0; i < x.size(0); ++i) batches.push_back({x[i].to(device), y[i].to(device)});
  return batches;
}

/// For a machine without PyTorch, which writes the case files.
Batches random_batches(const benchmarks::Workload& workload, Device device) {
  constexpr size_t kBatches = 8;
  constexpr int64_t kFewestClasses = 2;
  const auto draw = [&](const Shape& shape, DType dtype) {
    return (dtype == DType::i64 ? randint(0, kFewestClasses, shape) : randn(shape)).to(device);
  };
  Batches batches(kBatches);
  for (datasets::Batch& batch : batches)
    batch = {draw(workload.x, workload.x_dtype), draw(workload.y, workload.y_dtype)};
  return batches;
}

/// Reading the last loss waits for the device.
void run_pass(const Step& step, const Batches& batches) {
  Tensor loss;
  for (const auto& [x, y] : batches) loss = step(x, y);
  loss.item<float>();
}

/// Each mode trains the one model for three passes, and then the next does. So all see the same drift of the machine.
void time_in_turns(const Step& eager, const Batches& batches, double seconds) {
  const std::map<std::string, Step> steps{
      {"eager", eager}, {"captured", capture(eager)}, {"frozen", capture(eager, {.frozen = true})}};
  std::map<std::string, std::vector<double>> times;
  benchmarks::time_calls(seconds, [&] {
    for (const auto& [mode, step] : steps) {
      const std::vector<double> passes = benchmarks::time_calls(0, [&, &own = step] { run_pass(own, batches); });
      times[mode].push_back(benchmarks::median(passes) / static_cast<double>(batches.size()));
    }
  });
  nlohmann::json medians;
  for (const auto& [mode, own] : times) medians[mode] = benchmarks::median(own);
  std::cout << medians << '\n';
}

/// Of those that have met work.
nlohmann::json fast_path_counts() {
  auto counts = nlohmann::json::object();
  for (uint8_t index = 0; const std::string_view name : cuda::kFastPathNames) {
    const auto [taken, declined] = cuda::fast_path_stats(cuda::FastPath{index++});
    if (taken + declined > 0) counts[name] = {{"taken", taken}, {"declined", declined}};
  }
  return counts;
}

void run(const Settings& settings) {
  constexpr int kCheckedPasses = 2;
  const Device device(settings.device);
  const benchmarks::Workload workload = benchmarks::workloads().at(settings.workload);
  const auto [model, eager] = workload.start(device);
  const Batches batches =
      settings.case_file.empty() ? random_batches(workload, device) : load_case(settings.case_file, *model, device);

  if (settings.takes_turns) return time_in_turns(eager, batches, settings.seconds);
  const auto captured = capture(eager, {.frozen = settings.mode == "frozen"});
  const Step step = settings.mode == "eager" ? eager : captured;

  std::vector<double> losses;
  for (int pass = 0; pass < kCheckedPasses; ++pass) {
    for (const auto& [x, y] : batches) {
      const Tensor loss = step(x, y);
      losses.push_back(loss.item<double>());
    }
  }
  if (settings.prints_plan) std::cout << captured.plan();
  if (!settings.trained.empty()) save_safetensors(settings.trained, model->state_dict());
  run_pass(step, batches);
  const std::vector<double> times = benchmarks::time_calls(settings.seconds, [&] { run_pass(step, batches); });
  nlohmann::json figures{{"step_us", benchmarks::median(times) / static_cast<double>(batches.size())},
                         {"losses", losses},
                         {"peak_mb", benchmarks::peak_megabytes()}};
  if (device == Device::cpu) {
    figures["fma_gflops"] = measure_fma_peak(settings.threads);
  } else if (device.kind() == Device::Kind::cuda) {
    figures["fast_paths"] = fast_path_counts();
  }
  std::cout << figures << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Times Ebb's training step on one case file, and prints one line of JSON.");
  app.option_defaults()->always_capture_default();
  app.add_option("workload", settings.workload)->required()->check(CLI::IsMember(benchmarks::workloads()));
  app.add_option("case", settings.case_file, "Weights and batches, as compare.py writes them. By default, random ones");
  app.add_option("--mode", settings.mode)->check(CLI::IsMember({"eager", "captured", "frozen"}));
  app.add_option("--device", settings.device, "cpu, cuda, opencl, opencl:1, ...");
  app.add_option("--threads", settings.threads);
  app.add_option("--seconds", settings.seconds, "How long to time");
  app.add_option("--trained", settings.trained, "Where to save the weights after the checked steps");
  app.add_option("--without", settings.disabled_paths, "Fast paths of CUDA to turn off")->allow_extra_args(false);
  app.add_flag("--plan", settings.prints_plan, "Print the captured step's plan");
  app.add_flag("--in-turns", settings.takes_turns, "Time all three modes, in turns");
  CLI11_PARSE(app, argc, argv);

  set_num_threads(settings.threads);
  benchmarks::disable_fast_paths(settings.disabled_paths);
  run(settings);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
