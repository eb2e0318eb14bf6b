// One launch updates many parameters: each gets a run of the grid's blocks.

#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/formulas.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/pack.cuh>

namespace ebb::detail::cuda {
namespace {

constexpr int kMaxParameters = 52;  // as many as fit in a kernel's 4 KiB of arguments
constexpr int64_t kElementsPerBlock = int64_t{4} * kBlock;

/// A parameter, its gradient and its moments, all dense in one layout.
template <class T>
struct Slot {
  const T* gradient;
  T* parameter;
  std::array<Compute<T>*, kMaxMoments> moments;  // null where the rule has fewer
  Compute<T>* master;                            // of a half
  int64_t* steps;
  int64_t count;
  bool is_aligned;  // for packs of kLanes<Compute<T>>
};

template <class Rule, class T>
struct StepArguments {
  Rule rule;
  const double* hyperparameters;
  unsigned* ticket;
  int size = 0;
  std::array<unsigned, kMaxParameters + 1> first_block{};
  std::array<Slot<T>, kMaxParameters> slots{};
};

/// Updates the elements from `first` on, up to kCount.
template <int kCount, class T, class Factors>
__device__ void update_pack(const Factors& factors, const Slot<T>& slot, int64_t first) {
  using V = Compute<T>;
  using State = Pack<V, kCount>;
  const int64_t left = slot.count - first;
  const auto load = [&](const V* state) { return state != nullptr ? State::load(state + first, left) : State{}; };
  const auto gradients = Pack<T, kCount>::load(slot.gradient + first, left);
  auto parameters = Pack<T, kCount>::load(slot.parameter + first, left);
  State masters = load(slot.master);
  std::array<State, kMaxMoments> states{load(slot.moments[0]), load(slot.moments[1]), load(slot.moments[2])};
  EBB_UNROLL
  for (int lane = 0; lane < kCount; ++lane) {
    V parameter = convert<V>(parameters.lanes[lane]);
    if (slot.master != nullptr && convert<V>(convert<T>(masters.lanes[lane])) == parameter)
      parameter = masters.lanes[lane];
    math::Moments<V> moments{states[0].lanes[lane], states[1].lanes[lane], states[2].lanes[lane]};
    math::update(factors, convert<V>(gradients.lanes[lane]), parameter, moments);
    parameters.lanes[lane] = convert<T>(parameter);
    masters.lanes[lane] = parameter;
    for (size_t m = 0; m < kMaxMoments; ++m) states[m].lanes[lane] = moments[m];
  }
  parameters.store(slot.parameter + first, left);
  if (slot.master != nullptr) masters.store(slot.master + first, left);
  EBB_UNROLL
  for (size_t m = 0; m < kMaxMoments; ++m) {
    if (slot.moments[m] != nullptr) states[m].store(slot.moments[m] + first, left);
  }
}

template <class Rule, class T>
EBB_KERNEL optimizer_step(const __grid_constant__ StepArguments<Rule, T> task) {
  using V = Compute<T>;
  using Factors = decltype(task.rule.template factors<V>({}, 0));
  __shared__ Factors shared_factors;
  __shared__ bool is_last_block;

  int index = 0;
  while (blockIdx.x >= task.first_block[index + 1]) ++index;
  const Slot<T> slot = task.slots[index];

  // Every block reads a step count, so they advance only in the block that is the last to have done so.
  if (threadIdx.x == 0) {
    shared_factors = task.rule.template factors<V>(hyperparameters_in(task.hyperparameters), *slot.steps + 1);
    __threadfence();
    is_last_block = atomicAdd(task.ticket, 1U) == gridDim.x - 1;
    __threadfence();
    if (is_last_block) *task.ticket = 0;
  }
  __syncthreads();
  if (is_last_block && static_cast<int>(threadIdx.x) < task.size) ++*task.slots[threadIdx.x].steps;

  const Factors factors = shared_factors;
  const int64_t first = int64_t{blockIdx.x - task.first_block[index]} * kBlock + threadIdx.x;
  const int64_t threads = int64_t{task.first_block[index + 1] - task.first_block[index]} * kBlock;
  if (slot.is_aligned) {
    for (int64_t i = first * kLanes<V>; i < slot.count; i += threads * kLanes<V>)
      update_pack<kLanes<V>>(factors, slot, i);
  } else {
    for (int64_t i = first; i < slot.count; i += threads) update_pack<1>(factors, slot, i);
  }
}

/// Collects parameters of one dtype into launches.
template <class Rule, class T>
class Batch {
 public:
  Batch(const Rule& rule, const Array& hyperparameters)
      : task_{rule, hyperparameters.as<double>(), context().tickets()} {}

  /// The arrays must be dense in one layout.
  void add(const ParameterUpdate& update) {
    const auto state = data_or_null<Compute<T>>;
    const auto is_aligned = [](const Array* array) {
      return array == nullptr || reinterpret_cast<uintptr_t>(array->data()) % 16 == 0;
    };
    const bool are_aligned = is_aligned(update.gradient) && is_aligned(update.parameter) && is_aligned(update.master) &&
                             std::ranges::all_of(update.moments, is_aligned);
    const Slot<T> slot{update.gradient->as<T>(),
                       update.parameter->as<T>(),
                       {state(update.moments[0]), state(update.moments[1]), state(update.moments[2])},
                       state(update.master),
                       update.step_count->as<int64_t>(),
                       update.parameter->numel(),
                       takes(FastPath::wide_loads, are_aligned)};
    if (task_.size == kMaxParameters || overlaps(slot)) flush();
    // Each block works out the factors in f64 first, so a long parameter gets only enough blocks to fill the GPU.
    const int64_t blocks = std::clamp<int64_t>(ceil_div(slot.count, kElementsPerBlock), 1, context().max_blocks() / 8);
    task_.first_block[task_.size + 1] = task_.first_block[task_.size] + static_cast<unsigned>(blocks);
    task_.slots[task_.size++] = slot;
  }

  void flush() {
    if (task_.size == 0) return;
    launch("optimizer_step", optimizer_step<Rule, T>, {task_.first_block[task_.size]}, task_);
    task_.size = 0;
  }

 private:
  /// Two variables over the same elements are updated one after the other, as on the CPU.
  bool overlaps(const Slot<T>& next) const {
    return std::any_of(task_.slots.begin(), task_.slots.begin() + task_.size, [&](const Slot<T>& slot) {
      return std::less()(slot.parameter, next.parameter + next.count) &&
             std::less()(next.parameter, slot.parameter + slot.count);
    });
  }

  StepArguments<Rule, T> task_;
};

/// The operands that have the parameter's shape.
std::array<const Array**, 3 + kMaxMoments> elementwise_operands(ParameterUpdate& update) {
  return {&update.gradient,   &update.parameter,  &update.moments[0],
          &update.moments[1], &update.moments[2], &update.master};
}

template <class Rule, class T>
void step_as(const Rule& rule, const Operands& operands, Workspace& workspace) {
  Batch<Rule, T> batch(rule, operands[OptimizerStep::hyperparameters]);
  for (size_t index = 0; index < ParameterUpdate::count(operands); ++index) {
    ParameterUpdate update = ParameterUpdate::at(operands, index);
    const Array& parameter = *update.parameter;
    if (parameter.dtype != dtype_of<T>()) continue;

    // An array with gaps or in another layout passes through a copy.
    const Dims order = parameter.order();
    const Strides strides = dense_strides(parameter.shape, order);
    std::array<Array, 3 + kMaxMoments> copies;
    std::array<const Array*, 3 + kMaxMoments> written{};
    size_t copied = 0;
    for (const Array** array : elementwise_operands(update)) {
      if (*array == nullptr || same_layout(parameter.shape, (*array)->strides, strides)) continue;
      batch.flush();
      if (array != &update.gradient) written[copied] = *array;
      copies[copied] = dense_copy(**array, parameter.shape, order, workspace);
      *array = &copies[copied++];
    }
    batch.add(update);
    if (copied == 0) continue;
    batch.flush();
    for (size_t i = 0; i < copied; ++i) {
      if (written[i] != nullptr) copy(copies[i], *written[i]);
    }
    workspace.clear();
  }
  batch.flush();
}

}  // namespace

void run(const OptimizerStep& step, const Operands& operands, Workspace& workspace) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    if (std::ranges::find(operands.outputs, dtype, &Array::dtype) == operands.outputs.end()) continue;
    visit_floating(dtype, [&]<class T>(T) {
      std::visit([&]<class Rule>(const Rule& rule) { step_as<Rule, T>(rule, operands, workspace); }, step.rule);
    });
  }
}

}  // namespace ebb::detail::cuda
