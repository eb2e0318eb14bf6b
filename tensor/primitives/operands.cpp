#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {

ParameterUpdate ParameterUpdate::at(const Operands& step, size_t index) {
  const size_t outputs_each = step.outputs.size() / count(step);
  const auto own = step.outputs.subspan(index * outputs_each, outputs_each);
  const bool has_master = is_half(own[0]->dtype);
  ParameterUpdate update{step.inputs[index + 1], own[0], own[1], {}, has_master ? own.back() : nullptr};
  std::copy(own.begin() + 2, own.end() - (has_master ? 1 : 0), update.moments.begin());
  return update;
}

}  // namespace ebb::detail
