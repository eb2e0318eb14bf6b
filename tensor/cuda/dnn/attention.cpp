#include <bit>
#include <ebb/tensor/cuda/dnn/graphs.hpp>
#include <ebb/tensor/cuda/dnn/plan.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/library_status.hpp>
#include <ebb/tensor/cuda/plan_cache.hpp>

namespace ebb::detail::cuda {
namespace {

using dnn::FlashArrays;
using enum FlashArrays::Place;
using FlashPlan = std::shared_ptr<const dnn::Plan>;

/// Null if cuDNN has none.
FlashPlan flash_plan(const FlashAttention& flash, const FlashArrays& arrays, bool is_deterministic) {
  PlanKey key(std::bit_cast<int64_t>(flash.dropout), flash.attention.is_causal, is_deterministic);
  for (const std::optional<Array>& array : arrays.at) key.add(array ? &*array : nullptr);
  return cached_plan<FlashPlan>(key, [&]() -> FlashPlan {
    const dnn::OperationGraph graph = dnn::attention_graph(flash, arrays, is_deterministic);
    const dnn::Target target{context().dnn()};
    for (const dnn::Engine& engine : dnn::find_engines(graph, target, {true, is_deterministic})) {
      if (FlashPlan plan = dnn::Plan::make(graph, engine, target)) return plan;
    }
    return nullptr;
  });
}

/// The arrays of a run: each of the given ones, which may be null, or else a stand-in in the workspace.
class FlashRun {
 public:
  FlashRun(const FlashAttention& flash, const std::array<const Array*, kOffset>& given)
      : flash_(flash),
        given_(given),
        arrays_(FlashArrays::usual(flash, std::span(given).first(kSeed), is_backward())) {}

  void queue(Workspace& workspace) {
    const FlashPlan plan = choose_plan();
    std::array<void*, kPlaces + 1> addresses{};
    for (size_t place = 0; place < kPlaces; ++place) {
      if (std::optional<Array>& array = arrays_.at[place]) addresses[place] = provide(place, *array, workspace);
    }
    auto scale = static_cast<float>(flash_.attention.scale);
    addresses[kPlaces] = &scale;
    context().retain(plan);
    check_status(plan->queue(context().dnn(), addresses, workspace.reserve<std::byte>(plan->workspace_bytes())),
                 "cudnnBackendExecute");
    for (size_t place = 0; place < given_.size(); ++place) {
      if (is_written(place) && !is_in_place(place)) copy(arrays_[place], *given_[place]);
    }
  }

 private:
  bool is_backward() const { return given_[kUpstream] != nullptr; }
  bool is_written(size_t place) const { return is_backward() ? place > kUpstream : place == kResult; }

  bool is_in_place(size_t place) const {
    if (place == kSeed || place == kLogSums) return true;
    const Array& given = *given_[place];
    return reinterpret_cast<uintptr_t>(given.data()) % dnn::kAlignment == 0 &&
           same_layout(given.shape, given.strides, arrays_[place].strides);
  }

  /// For the results as they lie, or else for the usual layouts, which has_flash_plans() has tried.
  FlashPlan choose_plan() {
    FlashArrays own = arrays_;
    for (const auto place : {kResult, kQueriesGrad, kKeysGrad, kValuesGrad}) {
      if (given_[place] != nullptr && FlashArrays::suits(*given_[place])) own.at[place] = *given_[place];
    }
    if (is_backward()) own.at[kUpstream] = own.at[kResult];  // cuDNN reads both with one set of strides
    const bool is_deterministic = is_backward() && are_deterministic_algorithms_enabled();
    if (FlashPlan plan = flash_plan(flash_, own, is_deterministic)) {
      arrays_ = own;
      return plan;
    }
    FlashPlan plan = flash_plan(flash_, arrays_, is_deterministic);
    check(plan != nullptr, Attention::name,
          "cuDNN has no plan for this gradient under the present settings; change them before the forward pass");
    return plan;
  }

  void* provide(size_t place, Array& array, Workspace& workspace) const {
    if (place < given_.size() && is_in_place(place)) return given_[place]->data();
    array.address = workspace.reserve_bytes(Extent(array).bytes());
    if (place == kOffset) fill(0, array);
    if (place == kQueryLengths) fill(given_[kQueries]->shape[2], array);
    if (place == kKeyLengths) fill(given_[kKeys]->shape[2], array);
    if (place < given_.size() && !is_written(place)) {
      Array once = array;  // a mask's one row may stand for all
      once.shape = given_[place]->shape;
      copy(*given_[place], once);
    }
    return array.data();
  }

  const FlashAttention& flash_;
  std::array<const Array*, kOffset> given_;
  FlashArrays arrays_;
};

}  // namespace

bool has_flash_plans(const FlashAttention& flash, ArrayList inputs) {
  constexpr size_t kOldestVersion = 91600;  // earlier ones need detours of their own
  const auto suits = [](const Array* operand) {
    constexpr int64_t kLargestGrid = 65535;  // cuDNN plans for a larger batch, and then fails to launch
    // Each length has a plan of its own, which takes long to compile, and generating text from one query would need
    // one for every token. cuDNN has no gradient for one key.
    const Shape& shape = operand->shape;
    return std::max(shape[0], shape[1]) <= kLargestGrid && shape[2] > 1 && shape[3] % 8 == 0 && shape[3] <= 256 &&
           operand->numel() <= INT32_MAX / 2;
  };
  if (!std::ranges::all_of(inputs.first(kMask), suits) || cudnnGetVersion() < kOldestVersion) return false;
  const auto has_plan = [&](bool is_backward) {
    return flash_plan(flash, FlashArrays::usual(flash, inputs, is_backward),
                      is_backward && are_deterministic_algorithms_enabled()) != nullptr;
  };
  return has_plan(false) && (!flash.needs_gradient || has_plan(true));
}

void run(const FlashAttention& flash, const Operands& operands, Workspace& workspace) {
  std::array<const Array*, kOffset> given{};
  std::ranges::copy(operands.outputs, std::ranges::copy(operands.inputs, given.begin()).out);
  FlashRun(flash, given).queue(workspace);
}

void run(const FlashAttentionGrad& grad, const Operands& operands, Workspace& workspace) {
  run(grad.flash, operands, workspace);  // its inputs and outputs follow each other in the order of the places too
}

}  // namespace ebb::detail::cuda
