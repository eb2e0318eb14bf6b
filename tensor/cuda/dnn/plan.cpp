#include <algorithm>
#include <ebb/tensor/cuda/dnn/plan.hpp>

namespace ebb::detail::cuda::dnn {
namespace {

Descriptor describe_gpu(std::string_view properties) {
  return Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
      .set_array(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(properties),
                 &properties.front())
      .finalize();
}

bool meets(const Descriptor& engine, const Demands& demands) {
  const auto notes = engine.read<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return !demands.allows_tensor_cores;
    if (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) return demands.is_deterministic;
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION || note == CUDNN_NUMERICAL_NOTE_FFT ||
           note == CUDNN_NUMERICAL_NOTE_WINOGRAD;
  });
}

bool compiles(const Descriptor& engine) {
  const auto notes = engine.read<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                                             CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

}  // namespace

std::vector<Engine> find_engines(const OperationGraph& graph, const Target& target, const Demands& demands) {
  constexpr int64_t kMostConfigurations = 64;
  const std::optional<Descriptor> described = graph.describe(target.handle);
  if (!described) return {};
  std::vector<Engine> engines;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, *described)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (target.handle == nullptr) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, describe_gpu(target.properties));
    if (declines(heuristics.try_finalize(), "cudnnBackendFinalize")) continue;
    for (const Descriptor& configuration : heuristics.read_parts(
             CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigurations)) {
      for (const Descriptor& engine :
           configuration.read_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)) {
        if (meets(engine, demands)) engines.push_back({configuration, compiles(engine)});
      }
    }
  }
  return engines;
}

std::shared_ptr<const Plan> Plan::make(const OperationGraph& graph, const Engine& engine, const Target& target) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine.configuration);
  if (target.handle == nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, describe_gpu(target.properties));
  // An engine that cannot compile or load its kernel says so with one of many statuses.
  if (plan.try_finalize() != CUDNN_STATUS_SUCCESS) return nullptr;
  return std::make_shared<const Plan>(plan, graph);
}

Plan::Plan(Descriptor descriptor, const OperationGraph& graph)
    : descriptor_(std::move(descriptor)),
      bindings_(graph.bindings()),
      scratch_bytes_(graph.scratch_bytes()),
      workspace_bytes_(scratch_bytes_ +
                       descriptor_.read<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0)) {
}

cudnnStatus_t Plan::queue(cudnnHandle_t handle, std::span<void* const> operands, std::byte* workspace) const {
  std::vector<int64_t> ids;
  std::vector<const void*> addresses;
  for (size_t i = 0; i < bindings_.size(); ++i) {
    const Binding& binding = bindings_[i];
    switch (binding.kind) {
      case Binding::Kind::none: continue;
      case Binding::Kind::host_number:
      case Binding::Kind::operand: addresses.push_back(operands[static_cast<size_t>(binding.place)]); break;
      case Binding::Kind::constant: addresses.push_back(&binding.constant); break;
      case Binding::Kind::scratch: addresses.push_back(workspace + binding.place); break;
    }
    ids.push_back(static_cast<int64_t>(i) + 1);
  }
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(addresses),
                 static_cast<const void*>(addresses.data()))
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace + scratch_bytes_)
      .finalize();
  return cudnnBackendExecute(handle, descriptor_.get(), arguments.get());
}

}  // namespace ebb::detail::cuda::dnn
