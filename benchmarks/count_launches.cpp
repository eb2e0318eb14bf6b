// What a replay of each workload's captured step asks of an H100, counted by the real backend on a runtime that runs
// nothing. docs/cuda.md has the method.

#include <CLI/CLI.hpp>
#include <ebb/tensor/cuda/backend.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "benchmarks/workloads.hpp"
#include "tests/cuda/emulation/emulation.hpp"

using namespace ebb;

namespace {

int64_t moved_bytes = 0;

/// An element that an array repeats counts once.
int64_t bytes_of(const detail::Array& array) {
  int64_t bytes = element_size(array.dtype);
  for (int64_t dim = 0; dim < array.rank(); ++dim) bytes *= array.strides[dim] != 0 ? array.shape[dim] : 1;
  return bytes;
}

/// Takes all scratch memory to be written once and read once.
class MeteredScratch final : public detail::Allocator {
 public:
  explicit MeteredScratch(Allocator& owner) : owner_(owner) {}

  detail::Address allocate(int64_t bytes) override {
    moved_bytes += 2 * bytes;
    return owner_.allocate(bytes);
  }
  void deallocate(detail::Address address, int64_t bytes) noexcept override { owner_.deallocate(address, bytes); }

 private:
  Allocator& owner_;
};

class MeteredGraph final : public detail::Graph {
 public:
  MeteredGraph(std::unique_ptr<Graph> graph, int64_t bytes) : graph_(std::move(graph)), bytes_(bytes) {}

  void launch() const override {
    moved_bytes += bytes_;
    graph_->launch();
  }

 private:
  std::unique_ptr<Graph> graph_;
  int64_t bytes_;
};

/// The first GPU, as a platform of its own.
class MeteredGpu final : public detail::cuda::CudaBackend, public detail::Platform {
 public:
  MeteredGpu() : CudaBackend(0) {}

  bool is_usable() override { return true; }
  Backend& backend(int /*index*/) override { return *this; }

  void run(const detail::Job& job, detail::Workspace& workspace) override {
    const auto& [inputs, outputs, epilogue] = job.operands;
    const bool reads_outputs = std::holds_alternative<detail::OptimizerStep>(job.primitive);
    for (const detail::Array* input : inputs) moved_bytes += input != nullptr ? bytes_of(*input) : 0;
    for (const detail::Array* output : outputs)
      moved_bytes += output != nullptr ? bytes_of(*output) * (reads_outputs ? 2 : 1) : 0;
    MeteredScratch scratch(workspace.owner());
    detail::Workspace metered(scratch);
    CudaBackend::run(job, metered);
  }

  std::unique_ptr<detail::Graph> record_graph(const std::function<void()>& queue_work) override {
    const int64_t before = moved_bytes;
    auto graph = CudaBackend::record_graph(queue_work);
    return std::make_unique<MeteredGraph>(std::move(graph), std::exchange(moved_bytes, before) - before);
  }
};

struct Counts {
  int launches = 0;
  double gigabytes = 0;
};

/// Each call has a batch at another address, as a loader's would.
Counts count_replay(const std::string& name, bool prints_plan) {
  const benchmarks::Workload workload = benchmarks::workloads().at(name);
  const auto step = capture(workload.start(Device::cuda).step);
  std::vector<datasets::Batch> batches(6);
  for (auto& [x, y] : batches) {
    x = empty(workload.x, {workload.x_dtype, Device::cuda});
    y = empty(workload.y, {workload.y_dtype, Device::cuda});
    emulation::take_launches();
    moved_bytes = 0;
    step(x, y);
  }
  if (prints_plan) std::cout << step.plan();
  Counts counts{.gigabytes = static_cast<double>(moved_bytes) / 1e9};
  std::cout << name << ": " << counts.gigabytes << " GB";
  for (const auto& [call, count] : emulation::take_launches()) {
    std::cout << ", " << count << ' ' << call;
    counts.launches += count;
  }
  std::cout << '\n';
  return counts;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, Counts> budgets{{"tiny", {18, 1}},  {"mlp", {18, 1}},     {"lenet", {30, 1}},
                                              {"gru", {50, 1}},   {"resnet", {100, 1}}, {"gpt", {150, 1}},
                                              {"gpt2", {500, 45}}};
  std::vector<std::string> names{"tiny", "mlp", "lenet", "gru", "resnet", "gpt", "gpt2"};
  std::vector<std::string> disabled_paths;
  bool prints_plan = false;
  CLI::App app("Prints the launches in one replay of each workload as JSON, and fails if one is over its budget.");
  app.add_option("workloads", names)->check(CLI::IsMember(budgets));
  app.add_option("--without", disabled_paths, "Fast paths to turn off")->allow_extra_args(false);
  app.add_flag("--plan", prints_plan, "Print each plan");
  CLI11_PARSE(app, argc, argv);

  emulation::count_only();
  static auto* gpu = new MeteredGpu;
  detail::register_platform(Device::Kind::cuda, *gpu);
  benchmarks::disable_fast_paths(disabled_paths);
  nlohmann::ordered_json launches;
  bool is_within_budget = true;
  for (const std::string& name : names) {
    const Counts counts = count_replay(name, prints_plan);
    const Counts& budget = budgets.at(name);
    launches[name] = counts.launches;
    if (counts.launches <= budget.launches && counts.gigabytes <= budget.gigabytes) continue;
    is_within_budget = false;
    std::cout << name << " is over its budget of " << budget.launches << " launches and " << budget.gigabytes
              << " GB\n";
  }
  std::cout << launches << '\n';
  return is_within_budget ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
