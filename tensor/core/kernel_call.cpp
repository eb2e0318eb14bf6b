#include <ebb/tensor/core/kernel_call.hpp>
#include <ebb/tensor/core/prepared_weights.hpp>

namespace ebb::detail {

KernelCall::KernelCall(size_t inputs, size_t outputs) : input_count_(inputs) {
  const size_t count = inputs + outputs;
  if (count <= kFew) return;
  many_.resize(count * (sizeof(Array) + sizeof(void*)));
  arrays_ = reinterpret_cast<Array*>(many_.data());
  pointers_ = reinterpret_cast<const Array**>(arrays_ + count);
}

void KernelCall::run(const Primitive& primitive, Device device) const {
  Backend& target = backend(device);
  Workspace workspace(target);
  const Job job{primitive, operands()};
  if (weights_[0] == nullptr && weights_[1] == nullptr) return target.run(job, workspace);

  const std::optional<Packing> packing = target.packing_for(job);
  Storage* weight = packing ? weights_.at(packing->source.index) : nullptr;
  const std::shared_ptr<PreparedWeight> packed =
      weight != nullptr && weight->note_reuse() ? prepared(*weight, job.operands[packing->source], packing->preparation)
                                                : nullptr;
  if (!packed) return target.run(job, workspace);
  std::array<const Array*, kFew> inputs{};
  std::ranges::copy(job.operands.inputs, inputs.begin());
  inputs.at(packing->packed.index) = &packed->array();
  const std::span<const Array* const> extended(inputs.data(), packing->packed.index + 1);
  target.run({primitive, {extended, job.operands.outputs}}, workspace);
}

}  // namespace ebb::detail
