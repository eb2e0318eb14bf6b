#include <ebb/tensor/opencl/formulas.hpp>
#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>
#include <ebb/tensor/opencl/symbol.hpp>

namespace ebb::detail::opencl {

/// The hyperparameters and the step counts are on the CPU. So the host works out the factors, and the device needs no
/// f64.
void run(const OptimizerStep& step, const Operands& operands, Workspace& /*workspace*/) {
  const Hyperparameters hyperparameters = hyperparameters_in(operands[OptimizerStep::hyperparameters].as<double>());
  for (size_t index = 0; index < ParameterUpdate::count(operands); ++index) {
    const auto [gradient, parameter, step_count, moments, master] = ParameterUpdate::at(operands, index);
    const Array* state = master != nullptr ? master : moments[0];
    const Loop loop(parameter->shape, parameter->order(),
                    {gradient->strides, parameter->strides, (state != nullptr ? state : parameter)->strides});
    int64_t& steps = *step_count->as<int64_t>();
    const auto [statements, factors] = update_source(step, hyperparameters, steps + 1, parameter->dtype);
    Launch launch("update");
    for (size_t i = 0; i < factors.size(); ++i) launch.number(Code::name_of_argument(i), parameter->dtype, factors[i]);
    launch.computes_in(parameter->dtype)
        .define("UPDATE", statements)
        .define("TO_PARAMETER", join({"to_", parameter->dtype}))
        .define("DEPTH", loop.depth() == 1 ? "1" : "elements.depth")
        .array("gradient", gradient)
        .array("parameter", parameter)
        .array("master", master)
        .array("first", moments[0])
        .array("second", moments[1])
        .array("third", moments[2])
        .walk("elements", loop)
        .for_each(loop.count());
    ++steps;
  }
}

}  // namespace ebb::detail::opencl
