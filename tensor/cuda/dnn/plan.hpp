#pragma once

#include <ebb/tensor/cuda/dnn/operation_graph.hpp>

namespace ebb::detail::cuda::dnn {

/// The GPU to plan for: that of a handle, or one that is only described, as JSON.
struct Target {
  cudnnHandle_t handle = nullptr;
  std::string_view properties{};
};

/// What an engine may do to the numbers.
struct Demands {
  /// If not, it must keep f32 factors whole.
  bool allows_tensor_cores;
  bool is_deterministic;
};

/// One of cuDNN's ways to run a graph.
struct Engine {
  Descriptor configuration;
  bool is_compiled;  // when its plan is made, which takes about a second
};

/// Those that meet the demands and sum the products directly, in the order of cuDNN's heuristics. FFT and Winograd's
/// method would lose digits and spread NaN.
std::vector<Engine> find_engines(const OperationGraph& graph, const Target& target, const Demands& demands);

/// An engine, ready to run.
class Plan {
 public:
  /// Null if the engine turns out not to work here.
  static std::shared_ptr<const Plan> make(const OperationGraph& graph, const Engine& engine, const Target& target);
  Plan(Descriptor descriptor, const OperationGraph& graph);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  /// Takes the addresses of the graph's operands. Nothing is queued unless it succeeds.
  cudnnStatus_t queue(cudnnHandle_t handle, std::span<void* const> operands, std::byte* workspace) const;

 private:
  Descriptor descriptor_;
  std::vector<Binding> bindings_;
  int64_t scratch_bytes_;
  int64_t workspace_bytes_;
};

}  // namespace ebb::detail::cuda::dnn
