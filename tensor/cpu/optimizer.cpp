#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {
namespace {

/// Plain is row-major, without gaps.
bool is_absent_or_plain(const Array* array) {
  if (array == nullptr) return true;
  int64_t stride = 1;
  for (int64_t dim = array->rank() - 1; dim >= 0; stride *= array->shape[dim--]) {
    if (array->strides[dim] != stride && array->shape[dim] != 1) return false;
  }
  return true;
}

/// Where the masters do not round to the parameter's `values`, they take those.
template <class T>
void follow_writes(const T* values, DType dtype, T* masters, int64_t count) {
  visit_dtype(dtype, [&]<class Narrow>(Narrow) {
    if constexpr (is_half(dtype_of<Narrow>())) {
      for (int64_t i = 0; i < count; ++i)
        masters[i] = convert<T>(convert<Narrow>(masters[i])) == values[i] ? masters[i] : values[i];
    }
  });
}

template <class T>
void update_parameter(const std::function<void(const UpdateRuns<T>&, int64_t)>& kernel, const ParameterUpdate& update) {
  const Array& parameter = *update.parameter;
  const Array* master = update.master;
  const std::array arrays{update.gradient, &parameter, update.moments[0], update.moments[1], update.moments[2], master};
  constexpr size_t kStateOperand = 2;  // the loop's operand for the moments and the master
  const Array* state = master != nullptr ? master : arrays[kStateOperand];
  const int64_t numel = parameter.numel();
  const int threads = threads_for(numel, numel);
  if (master == nullptr && std::ranges::all_of(arrays, is_absent_or_plain)) {
    parallel_for(numel, threads, [&](Range range, int) {
      const auto at = [&](size_t i) { return arrays[i] != nullptr ? arrays[i]->as<T>() + range.begin : nullptr; };
      kernel({at(0), at(1), {at(2), at(3), at(4)}}, range.size());
    });
    return;
  }

  const Loop loop(parameter.shape, parameter.order(),
                  {arrays[0]->strides, parameter.strides, (state != nullptr ? *state : parameter).strides});
  parallel_for(numel, threads, [&](Range range, int) {
    std::array<Stage<T>, arrays.size()> stages;
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i] != nullptr) stages[i].bind(*arrays[i], loop, std::min(i, kStateOperand));
    }
    for_each_chunk<T>(loop, range, stages, [&](int64_t count) {
      T* values = stages[1].read();
      T* precise = master != nullptr ? stages.back().read() : values;
      if (master != nullptr) follow_writes(values, parameter.dtype, precise, count);
      kernel({stages[0].read(), precise, {stages[2].read(), stages[3].read(), stages[4].read()}}, count);
      if (master != nullptr) std::copy_n(precise, count, values);
      for (Stage<T>& stage : std::span(stages).subspan(1)) stage.write();
    });
  });
}

}  // namespace

void run(const OptimizerStep& step, const Operands& operands, Workspace& /*workspace*/) {
  const Hyperparameters hyperparameters = hyperparameters_in(operands[OptimizerStep::hyperparameters].as<double>());
  for (size_t i = 0; i < ParameterUpdate::count(operands); ++i) {
    const ParameterUpdate update = ParameterUpdate::at(operands, i);
    const int64_t count = ++*update.step_count->as<int64_t>();
    visit_float(widened(update.parameter->dtype), [&]<class T>(T) {
      std::visit(
          [&](const auto& rule) {
            auto factors = rule.template factors<T>(hyperparameters, count);
            const auto kernel = update_kernel<T, decltype(factors)>();
            update_parameter<T>([&](const UpdateRuns<T>& runs, int64_t length) { kernel(factors, runs, length); },
                                update);
          },
          step.rule);
    });
  }
}

}  // namespace ebb::detail::cpu
