#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {
namespace {

template <class T, class Factors>
void update_parameter(const Factors& factors, const Operands& operands) {
  const Array& parameter = *operands.out[0];
  const std::array arrays{operands.in[1], &parameter, operands.out[2], operands.out[3]};
  const auto strides = [&](size_t i) { return (arrays[i] != nullptr ? *arrays[i] : parameter).strides; };
  const Loop loop(parameter.shape, parameter.order(), {strides(0), strides(1), strides(2), strides(3)});
  const UpdateRun<T, Factors> kernel = update_kernel<T, Factors>();

  parallel_for(loop.count(), threads_for(loop.count(), loop.count()), [&](Range range, int) {
    std::array<Stage<T>, arrays.size()> stages;
    for (size_t i = 0; i < arrays.size() && arrays[i] != nullptr; ++i) stages[i].bind(*arrays[i], loop, i);
    for_each_chunk<T>(loop, range, stages, [&](int64_t count) {
      kernel(factors, {stages[0].read(), stages[1].read(), stages[2].read(), stages[3].read()}, count);
      for (Stage<T>& stage : std::span(stages).subspan(1)) stage.write();
    });
  });
}

}  // namespace

void run(const OptimizerStep& step, const Operands& operands, Workspace& /*workspace*/) {
  const double lr = *operands.in[0]->as<double>();
  const int64_t count = ++*operands.out[1]->as<int64_t>();
  visit_float(operands.out[0]->dtype, [&]<class T>(T) {
    std::visit([&](const auto& rule) { update_parameter<T>(rule.template factors<T>(lr, count), operands); },
               step.rule);
  });
}

}  // namespace ebb::detail::cpu
