#include <algorithm>
#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/detail/operands.hpp>

namespace ebb::detail {

Operands operands_of(TensorList inputs, TensorList outputs) {
  const auto array_or_null = [](const Tensor& tensor) { return tensor.defined() ? &array(tensor) : nullptr; };
  Operands operands;
  std::ranges::transform(inputs, operands.in.begin(), array_or_null);
  std::ranges::transform(outputs, operands.out.begin(), array_or_null);
  return operands;
}

size_t parameter_count(const Call& step) { return step.inputs.size() - 1; }

Operands parameter_operands(const Call& step, size_t parameter) {
  const size_t outputs_each = step.outputs.size() / parameter_count(step);
  return operands_of({step.inputs[0], step.inputs[parameter + 1]},
                     step.outputs.subspan(parameter * outputs_each, outputs_each));
}

}  // namespace ebb::detail
