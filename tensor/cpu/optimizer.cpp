#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {
namespace {

/// Row-major, without gaps.
bool is_plain(const Array& array) {
  int64_t stride = 1;
  for (int64_t dim = array.rank() - 1; dim >= 0; stride *= array.shape[dim--]) {
    if (array.strides[dim] != stride && array.shape[dim] != 1) return false;
  }
  return true;
}

template <class T, class Factors>
void update_parameter(const Factors& factors, const Operands& operands) {
  const Array& parameter = *operands.out[0];
  const std::array arrays{operands.in[1], &parameter, operands.out[2], operands.out[3], operands.out[4]};
  constexpr size_t kMomentOperand = 2;  // the loop's operand for all of them
  const Array& moment = arrays[kMomentOperand] != nullptr ? *arrays[kMomentOperand] : parameter;
  const UpdateRun<T, Factors> kernel = update_kernel<T, Factors>();
  const int64_t numel = parameter.numel();
  const int threads = threads_for(numel, numel);
  if (std::ranges::all_of(arrays, [](const Array* array) { return array == nullptr || is_plain(*array); })) {
    parallel_for(numel, threads, [&](Range range, int) {
      const auto at = [&](size_t i) { return arrays[i] != nullptr ? arrays[i]->as<T>() + range.begin : nullptr; };
      kernel(factors, {at(0), at(1), {at(2), at(3), at(4)}}, range.size());
    });
    return;
  }

  const Loop loop(parameter.shape, parameter.order(), {arrays[0]->strides, parameter.strides, moment.strides});
  parallel_for(numel, threads, [&](Range range, int) {
    std::array<Stage<T>, arrays.size()> stages;
    for (size_t i = 0; i < arrays.size() && arrays[i] != nullptr; ++i)
      stages[i].bind(*arrays[i], loop, std::min(i, kMomentOperand));
    for_each_chunk<T>(loop, range, stages, [&](int64_t count) {
      kernel(factors, {stages[0].read(), stages[1].read(), {stages[2].read(), stages[3].read(), stages[4].read()}},
             count);
      for (Stage<T>& stage : std::span(stages).subspan(1)) stage.write();
    });
  });
}

}  // namespace

void run(const OptimizerStep& step, const Operands& operands, Workspace& /*workspace*/) {
  const Pace pace = pace_in(operands.in[0]->as<double>());
  const int64_t count = ++*operands.out[1]->as<int64_t>();
  visit_float(operands.out[0]->dtype, [&]<class T>(T) {
    std::visit([&](const auto& rule) { update_parameter<T>(rule.template factors<T>(pace, count), operands); },
               step.rule);
  });
}

}  // namespace ebb::detail::cpu
