#include <ebb/tensor/cuda.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/conv_plan.hpp>
#include <ebb/tensor/cuda/gpus.hpp>
#include <ebb/tensor/primitives/primitives.hpp>
#include <map>

namespace ebb::detail::cuda {
namespace {

/// Bounds the cache where every call has new shapes.
constexpr size_t kMaxPlans = 4096;

using Key = std::array<int64_t, 19>;

Key key_of(const Conv& conv, const ConvRoles<Shape>& shapes, const ConvDemands& demands) {
  const auto& [size, stride, padding, dilation] = conv.window.planar();
  const auto number = [](auto value) { return static_cast<int64_t>(value); };
  // clang-format off
  return {number(conv.pass), number(demands.dtype), number(demands.allow_tf32), number(demands.deterministic),
          shapes.input[0], shapes.input[1], shapes.input[2], shapes.input[3], shapes.weight[0], shapes.weight[1],
          size.height, size.width, stride.height, stride.width, padding.height, padding.width,
          dilation.height, dilation.width, conv.groups};
  // clang-format on
}

/// Channels-last needs no copies. cuDNN supports more with channels first, and f64 goes only that way, as in PyTorch.
std::deque<ConvChoice> list_choices(const Conv& conv, const ConvRoles<Shape>& shapes, const ConvDemands& demands) {
  const int64_t tensor_bytes = (product(shapes.input) + product(shapes.output)) * element_size(demands.dtype);
  const auto modest_workspace = static_cast<size_t>(std::max(2 * tensor_bytes, int64_t{256} << 20));
  std::deque<ConvChoice> choices;
  std::vector<ConvChoice> greedy;
  for (const cudnnTensorFormat_t format : {CUDNN_TENSOR_NHWC, CUDNN_TENSOR_NCHW}) {
    if (format == CUDNN_TENSOR_NHWC && demands.dtype == DType::f64) continue;
    const auto descriptors = std::make_shared<const ConvDescriptors>(conv, shapes, demands.dtype, format);
    for (const ConvAlgorithm& algorithm : find_algorithms(conv.pass, *descriptors, demands)) {
      const ConvChoice choice{format == CUDNN_TENSOR_NHWC ? image_order() : row_major_order(4), descriptors, algorithm};
      algorithm.workspace_bytes <= modest_workspace ? choices.push_back(choice) : greedy.push_back(choice);
    }
  }
  choices.insert(choices.end(), greedy.begin(), greedy.end());
  return choices;
}

}  // namespace

std::deque<ConvChoice>& conv_choices(const Conv& conv, const ConvRoles<Shape>& shapes, DType dtype) {
  using Plans = std::map<Key, std::deque<ConvChoice>>;
  static auto* all = new std::vector<Plans>(static_cast<size_t>(gpus().count));
  Plans* plans = &all->at(static_cast<size_t>(context().gpu()));  // guarded by the GPU's mutex
  const ConvDemands demands{dtype, conv.allows_tf32 || ebb::cuda::allow_tf32(), are_deterministic_algorithms_enabled()};
  const Key key = key_of(conv, shapes, demands);
  if (const auto known = plans->find(key); known != plans->end()) return known->second;
  if (plans->size() == kMaxPlans) plans->clear();
  return (*plans)[key] = list_choices(conv, shapes, demands);
}

}  // namespace ebb::detail::cuda
