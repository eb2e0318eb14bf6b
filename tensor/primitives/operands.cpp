#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {

Operands operands_of(ArrayList inputs, ArrayList outputs) {
  Operands operands;
  for (size_t i = 0; i < operands.in.size(); ++i) operands.in[i] = i < inputs.size() ? inputs[i] : nullptr;
  for (size_t i = 0; i < operands.out.size(); ++i) operands.out[i] = i < outputs.size() ? outputs[i] : nullptr;
  return operands;
}

size_t parameter_count(const Job& step) { return step.inputs.size() - 1; }

Operands parameter_operands(const Job& step, size_t parameter) {
  const size_t outputs_each = step.outputs.size() / parameter_count(step);
  Operands operands = operands_of(std::array{step.inputs[0], step.inputs[parameter + 1]},
                                  step.outputs.subspan(parameter * outputs_each, outputs_each));
  if (is_half(operands.out[0]->dtype)) std::swap(operands.out[outputs_each - 1], operands.out[kMasterOutput]);
  return operands;
}

}  // namespace ebb::detail
