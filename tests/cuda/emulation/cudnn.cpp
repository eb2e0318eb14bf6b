// cuDNN's graph API. Its heuristics are as unhelpful as the documentation allows: they put first the engines that are
// broken, inexact, slow or not deterministic.

#include <algorithm>
#include <span>

#include "cuda/emulation/cudnn_record.hpp"

#define EBB_EMULATED_DNN_CALL EBB_EMULATED_CALL(CUDNN_STATUS_INTERNAL_ERROR)

struct cudnnContext {
  int gpu = ebb::emulation::current_gpu();
  cudaStream_t stream = nullptr;
};

namespace ebb::emulation {
namespace {

CudnnGap cudnn_gap = CudnnGap::none;

enum class EngineKind : int64_t { broken, winograd, tensor_cores, loses_nan, frugal, unordered, exact };

Record& record_of(cudnnBackendDescriptor_t descriptor) { return *static_cast<Record*>(descriptor); }

const auto& operations_of(const Record& graph) { return graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS); }

std::vector<DnnTensor> tensors_of(const Record& graph) {
  std::vector<DnnTensor> tensors;
  for (const auto& operation : operations_of(graph)) {
    for (const auto& [name, parts] : operation->parts) {
      if (parts[0]->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) tensors.emplace_back(*parts[0]);
    }
  }
  return tensors;
}

bool is_channels_last(const ConvolutionParts& conv) {
  return !conv.tensors.empty() &&
         std::ranges::all_of(conv.tensors, [](const DnnTensor& tensor) { return tensor.strides[1] == 1; });
}

std::vector<EngineKind> convolution_engines(const Record& graph, const ConvolutionParts& conv) {
  using enum EngineKind;
  const size_t operations = operations_of(graph).size();
  if (!is_channels_last(conv)) return operations == 1 ? std::vector{winograd, frugal} : std::vector<EngineKind>();
  if (cudnn_gap == CudnnGap::channels_last_in_search || conv.tensors[0].dtype() == DType::f64) return {};
  if (operations > 1) return {tensor_cores, operations == 3 ? loses_nan : broken, exact};
  return {broken, winograd, tensor_cores, conv.written == 2 ? broken : unordered, exact};
}

/// Only halves, in rows of aligned vectors. Blocks add to a sum in f32 in any order.
std::vector<EngineKind> attention_engines(const Record& graph) {
  bool is_ordered = true;
  for (const DnnTensor& tensor : tensors_of(graph)) {
    if (tensor.is_virtual || tensor.shape[2] * tensor.shape[3] == 1 || tensor.shape[3] == 1) continue;
    is_ordered &= tensor.dtype() != DType::f32;
    const auto is_aligned = [](int64_t stride) { return stride % 8 == 0; };
    if (std::ranges::count_if(tensor.strides, is_aligned) != 3 || std::ranges::count(tensor.strides, 1) != 1) return {};
  }
  return {EngineKind::broken, is_ordered ? EngineKind::exact : EngineKind::unordered};
}

std::shared_ptr<const Record> configure(EngineKind kind, const std::shared_ptr<const Record>& graph) {
  const std::map<EngineKind, std::vector<cudnnBackendNumericalNote_t>> notes{
      {EngineKind::winograd, {CUDNN_NUMERICAL_NOTE_WINOGRAD}},
      {EngineKind::tensor_cores, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}},
      {EngineKind::unordered, {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}}};
  Record engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
  engine.put(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, std::vector{kind});
  engine.values[CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE];
  engine.values[CUDNN_ATTR_ENGINE_NUMERICAL_NOTE];
  if (notes.contains(kind)) engine.put(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, notes.at(kind));
  engine.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {graph};
  Record configuration{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true};
  configuration.parts[CUDNN_ATTR_ENGINECFG_ENGINE] = {std::make_shared<Record>(engine)};
  return std::make_shared<Record>(configuration);
}

cudnnStatus_t search(Record& heuristics) {
  if (cudnn_gap == CudnnGap::installation) return CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
  const auto graph = heuristics.parts.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).at(0);
  require_current(graph->get<cudnnHandle_t>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE)->gpu);
  auto& results = heuristics.parts[CUDNN_ATTR_ENGINEHEUR_RESULTS];
  if (heuristics.get<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK)
    return CUDNN_STATUS_NOT_SUPPORTED;
  if (cudnn_gap == CudnnGap::everywhere) return CUDNN_STATUS_SUCCESS;
  const auto conv = ConvolutionParts::of(*operations_of(*graph).at(0));
  for (const EngineKind kind : conv.settings != nullptr ? convolution_engines(*graph, conv) : attention_engines(*graph))
    results.push_back(configure(kind, graph));
  return CUDNN_STATUS_SUCCESS;
}

const Record& engine_of(const Record& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINECFG_ENGINE);
}

cudnnStatus_t finalize(Record& record) {
  switch (record.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR: {
      const DnnTensor tensor(record);
      require(tensor.shape.size() == 4 && tensor.strides.size() == 4, "a tensor has four dimensions");
      return std::ranges::min(tensor.shape) > 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
    }
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: return search(record);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: {
      require_no_capture();
      const auto kind = engine_of(record).get<EngineKind>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
      record.put(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                 std::vector<int64_t>{kind == EngineKind::frugal ? 0 : 30'000});
      return kind == EngineKind::broken ? CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED : CUDNN_STATUS_SUCCESS;
    }
    default: {
      const auto conv = ConvolutionParts::of(record);
      return conv.settings == nullptr || conv.is_valid() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
    }
  }
}

size_t size_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR: return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE: return 8;
    default: return 4;
  }
}

/// The addresses of a run, with a copy of each number that is passed by value.
struct Arguments {
  Arguments(const Record& graph, const Record& pack) {
    const auto pointers = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    for (size_t i = 0; const int64_t id : pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS))
      addresses[id] = pointers.at(i++);
    for (const DnnTensor& tensor : tensors_of(graph)) {
      require(tensor.is_virtual != addresses.contains(tensor.id),
              "just the tensors that are not virtual have addresses");
      if (tensor.is_virtual) continue;
      void*& address = addresses[tensor.id];
      if (tensor.is_by_value) {
        require(!is_device(address) && tensor.dtype() == DType::f32, "a tensor by value is a float on the host");
        address = &(numbers[tensor.id] = *static_cast<const float*>(address));
      } else {
        require(reinterpret_cast<uintptr_t>(address) % 16 == 0, "cuDNN's tensors are aligned to 16 bytes");
        require_device(address, (tensor.offset(tensor.count() - 1) + 1) * element_size(tensor.dtype()));
      }
    }
  }

  std::map<int64_t, void*> addresses;
  std::map<int64_t, float> numbers;
};

}  // namespace

void set_cudnn_gap(CudnnGap where) { cudnn_gap = where; }

}  // namespace ebb::emulation

using namespace ebb;
using namespace ebb::emulation;

size_t cudnnGetVersion() { return CUDNN_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an emulated cudnnStatus_t"; }

void cudnnGetLastErrorString(char* message, size_t /*max_size*/) { *message = 0; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  EBB_EMULATED_DNN_CALL;
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  EBB_EMULATED_DNN_CALL;
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Record{descriptorType};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &record_of(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void* arrayOfElements) {
  Record& record = record_of(descriptor);
  const auto count = static_cast<size_t>(elementCount);
  if (record.is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  if (attributeType != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const auto* first = static_cast<const std::byte*>(arrayOfElements);
    record.values[attributeName].assign(first, first + count * size_of(attributeType));
    return CUDNN_STATUS_SUCCESS;
  }
  for (cudnnBackendDescriptor_t part :
       std::span(static_cast<const cudnnBackendDescriptor_t*>(arrayOfElements), count)) {
    if (!record_of(part).is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    record.parts[attributeName].push_back(std::make_shared<Record>(record_of(part)));
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  EBB_EMULATED_DNN_CALL;
  const cudnnStatus_t status = finalize(record_of(descriptor));
  record_of(descriptor).is_final = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t requestedElementCount,
                                       int64_t* elementCount, void* arrayOfElements) {
  const Record& record = record_of(descriptor);
  if (!record.is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  if (attributeType != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const std::vector<std::byte>& bytes = record.values.at(attributeName);
    *elementCount = static_cast<int64_t>(bytes.size() / size_of(attributeType));
    require(*elementCount <= requestedElementCount, "there is room for an attribute");
    std::ranges::copy(bytes, static_cast<std::byte*>(arrayOfElements));
    return CUDNN_STATUS_SUCCESS;
  }
  const auto& parts = record.parts.at(attributeName);
  *elementCount = std::min<int64_t>(std::ssize(parts), requestedElementCount);
  for (size_t i = 0; std::cmp_less(i, *elementCount); ++i) {
    Record& given = record_of(static_cast<cudnnBackendDescriptor_t*>(arrayOfElements)[i]);
    require(given.type == parts[i]->type, "a descriptor is read into one of its type");
    given = *parts[i];
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  EBB_EMULATED_DNN_CALL;
  require_current(handle->gpu);
  const Record& plan = record_of(executionPlan);
  const Record& pack = record_of(variantPack);
  const auto graph = engine_of(plan).parts.at(CUDNN_ATTR_ENGINE_OPERATION_GRAPH).at(0);
  const auto kind = engine_of(plan).get<EngineKind>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  const auto conv = ConvolutionParts::of(*operations_of(*graph).at(0));
  require(plan.is_final && pack.is_final && kind != EngineKind::winograd,
          "a plan works, and sums its products directly");
  if (cudnn_gap == CudnnGap::channels_last_when_run && is_channels_last(conv)) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;

  const std::span workspace(pack.get<std::byte*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE),
                            plan.get<size_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  if (!workspace.empty()) require_device(workspace.data(), std::ssize(workspace));
  const Habits habits{kind == EngineKind::tensor_cores && conv.tensors[0].dtype() == DType::f32,
                      kind == EngineKind::unordered, kind == EngineKind::loses_nan};
  // Whatever costs accuracy is quicker.
  const float unless_frugal = kind == EngineKind::exact ? 2.F : 1.F;
  const float time = kind == EngineKind::frugal ? 3.F : unless_frugal;
  enqueue(handle->stream, [=, arguments = std::make_shared<Arguments>(*graph, pack)] {
    std::ranges::fill(workspace, std::byte{0xff});
    spend_time(time);
    evaluate(*graph, arguments->addresses, habits);
  });
  return CUDNN_STATUS_SUCCESS;
}
