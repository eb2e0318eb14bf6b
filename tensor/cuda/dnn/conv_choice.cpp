#include <algorithm>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/dnn/conv_choice.hpp>
#include <ebb/tensor/cuda/graph.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/library_status.hpp>
#include <ebb/tensor/cuda/plan_cache.hpp>
#include <ebb/tensor/cuda/relu_probe.hpp>
#include <limits>
#include <map>

namespace ebb::detail::cuda::dnn {
namespace {

/// Of a choice that was not timed, and of one that needs more memory than is wise or than there is.
constexpr float kUntimed = std::numeric_limits<float>::max();
constexpr float kGreedy = std::numeric_limits<float>::infinity();

Array laid_out(const Array& array, const Dims& order) {
  return {array.address, array.dtype, array.shape, dense_strides(array.shape, order)};
}

bool is_in_place(const Array& array, const Dims& order) {
  return reinterpret_cast<uintptr_t>(array.data()) % kAlignment == 0 &&
         same_layout(array.shape, array.strides, dense_strides(array.shape, order));
}

/// Tries engines on a task's own tensors.
class EngineSearch {
 public:
  EngineSearch(const ConvTask& task, const Demands& demands, bool times)
      : task_(task), demands_(demands), times_(times) {}

  void add(const Dims& order, ConvTail tail, size_t most) {
    const auto& [input, weight, output] = task_.arrays;
    const OperationGraph graph =
        convolution_graph(task_.conv, {laid_out(input, order), laid_out(weight, order), laid_out(output, order)}, tail);
    const Target target{context().dnn()};
    std::vector<Engine> engines = find_engines(graph, target, demands_);
    std::ranges::stable_partition(engines, std::not_fn(&Engine::is_compiled));
    size_t added = 0;
    for (const Engine& engine : engines) {
      if (engine.is_compiled && (tail != ConvTail::none || !found_.empty())) break;
      const ConvChoice choice{order, tail, Plan::make(graph, engine, target)};
      const std::optional<float> time = choice.plan ? try_choice(choice) : std::nullopt;
      if (time) found_.emplace(*time, choice);
      if (time && *time != kGreedy && ++added == (times_ ? most : 1)) break;
    }
  }

  std::vector<ConvChoice> ranked() && {
    std::vector<ConvChoice> choices;
    choices.reserve(found_.size());
    for (auto& [time, choice] : found_) choices.push_back(std::move(choice));
    return choices;
  }

 private:
  /// Its time in ms, or none if it does not work.
  std::optional<float> try_choice(const ConvChoice& choice) const try {
    const ConvRoles<Array>& arrays = task_.arrays;
    const int64_t tensor_bytes = (arrays.input.numel() + arrays.output.numel()) * element_size(arrays.input.dtype);
    if (choice.plan->workspace_bytes() > std::max(2 * tensor_bytes, int64_t{256} << 20))
      return choice.tail == ConvTail::none ? std::optional(kGreedy) : std::nullopt;
    // Not the task's own workspace, which a captured step would keep at the size of the greediest trial.
    Workspace workspace(backend(Device(Device::cuda, context().gpu())));
    const ConvRun run(task_, choice, workspace);
    if (declines(run.queue(), "cudnnBackendExecute")) return {};
    std::optional<float> time = times_ ? time_of([&] { check_status(run.queue(), "cudnnBackendExecute"); }) : kUntimed;
    if (choice.tail == ConvTail::bias_relu && !keeps_non_finite(choice)) time.reset();
    context().wait();  // the plan may be dropped
    return time;
  } catch (const OutOfMemoryError&) {
    return choice.tail != ConvTail::bias_relu ? std::optional(kGreedy) : std::nullopt;
  }

  bool keeps_non_finite(const ConvChoice& choice) const {
    return relu_keeps_non_finite(*task_.bias, task_.arrays.output, [&](const Array& bias) {
      Workspace workspace(backend(Device(Device::cuda, context().gpu())));
      const ConvTask probe{task_.conv, task_.arrays, &bias};
      check_status(ConvRun(probe, choice, workspace).queue(), "cudnnBackendExecute");
    });
  }

  const ConvTask& task_;
  Demands demands_;
  bool times_;
  std::multimap<float, ConvChoice> found_;  // by time, and then in the order of finding
};

}  // namespace

const std::vector<ConvChoice>& conv_choices(const ConvTask& task) {
  const FusedConv& conv = task.conv;
  const DType dtype = task.arrays.input.dtype;
  const Demands demands{dtype != DType::f32 || conv.allows_tf32 || ebb::cuda::allow_tf32(),
                        are_deterministic_algorithms_enabled()};
  const bool fuses = task.bias != nullptr && is_fast_path_enabled(FastPath::convolution_fusion);
  const bool times = !demands.is_deterministic && is_fast_path_enabled(FastPath::engine_timing);
  const auto& [size, stride, padding, dilation] = conv.window.planar();
  PlanKey key(conv.pass, demands.allows_tensor_cores, demands.is_deterministic, fuses, times, task.bias != nullptr,
              conv.has_relu, stride.height, stride.width, padding.height, padding.width, dilation.height,
              dilation.width);
  key.add(&task.arrays.input);
  key.add(&task.arrays.weight);
  return cached_plan<std::vector<ConvChoice>>(key, [&] {
    takes(FastPath::engine_timing, times);
    EngineSearch search(task, demands, times);
    if (fuses && conv.has_relu) search.add(image_order(), ConvTail::bias_relu, 3);
    if (fuses) search.add(image_order(), ConvTail::bias, 3);
    // Channels-last needs no copies. cuDNN supports more with channels first, and f64 goes only that way, as in
    // PyTorch.
    if (dtype != DType::f64) search.add(image_order(), ConvTail::none, 6);
    search.add(row_major_order(4), ConvTail::none, 3);
    return std::move(search).ranked();
  });
}

ConvRun::ConvRun(const ConvTask& task, const ConvChoice& choice, Workspace& workspace)
    : task_(task),
      choice_(choice),
      workspace_(workspace),
      arrays_(task.arrays),
      bias_(choice.tail != ConvTail::none ? *task.bias : Array()),
      scratch_(choice.plan->workspace_bytes() > 0 ? workspace.reserve<std::byte>(choice.plan->workspace_bytes())
                                                  : nullptr) {
  for (Array* array : {&arrays_.input, &arrays_.weight, &arrays_.output}) {
    if (!is_in_place(*array, choice.order)) *array = reserve_array(workspace, array->dtype, array->shape, choice.order);
  }
  if (choice.tail != ConvTail::none && !is_in_place(bias_, {0}))
    bias_ = reserve_array(workspace, bias_.dtype, bias_.shape, {0});
}

cudnnStatus_t ConvRun::queue() const {
  const auto copy_unless_same = [](const Array& from, const Array& to) {
    if (from.address != to.address) copy(from, to);
  };
  const auto written = ConvRoles<Array>::written_by(task_.conv.pass);
  for (const auto role : {&ConvRoles<Array>::input, &ConvRoles<Array>::weight, &ConvRoles<Array>::output}) {
    if (role != written) copy_unless_same(task_.arrays.*role, arrays_.*role);
  }
  if (choice_.tail != ConvTail::none) copy_unless_same(*task_.bias, bias_);
  context().retain(choice_.plan);
  const std::array<void*, 4> operands{arrays_.input.data(), arrays_.weight.data(), arrays_.output.data(), bias_.data()};
  const cudnnStatus_t status = choice_.plan->queue(context().dnn(), operands, scratch_);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  copy_unless_same(arrays_.*written, task_.arrays.*written);
  finish_convolution(task_, choice_.tail, workspace_);
  return status;
}

void finish_convolution(const ConvTask& task, ConvTail done, Workspace& workspace) {
  const Array& result = task.arrays.output;
  if (const Array* bias = task.bias; bias != nullptr && done == ConvTail::none) {
    const Array per_channel{bias->address, bias->dtype, {bias->shape[0], 1, 1}, {bias->strides[0], 0, 0}};
    run(Map{MapOp::add, result.dtype}, {{&result, &per_channel}, {&result}}, workspace);
  }
  if (task.conv.has_relu && done != ConvTail::bias_relu)
    run(Map{MapOp::relu, result.dtype}, {{&result}, {&result}}, workspace);
}

}  // namespace ebb::detail::cuda::dnn
