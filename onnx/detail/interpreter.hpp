#pragma once

#include <ebb/onnx/detail/program.hpp>

namespace ebb::detail::onnx {

/// The values of one call of a model.
class Frame {
 public:
  Frame(const Program& program, const std::vector<const Tensor*>& weights, bool is_training);

  Values run(const Graph& graph, Values inputs);

  const Value& operator[](Slot slot) const { return values_[slot].exists() ? values_[slot] : program_.constants[slot]; }
  const Program& program() const { return program_; }
  bool is_training() const { return is_training_; }
  /// What a dtype of the file has become, after Module::to().
  DType current(DType dtype) const { return dtype == stored_dtype_ ? current_dtype_ : dtype; }
  /// That of the weights.
  Device device() const { return device_; }
  /// Undefined for an empty value.
  Tensor tensor_of(const Value& value) const;

 private:
  void run(const Node& node);

  const Program& program_;
  Values values_;
  bool is_training_;
  std::optional<DType> stored_dtype_;
  DType current_dtype_ = DType::f32;
  Device device_ = Device::cpu;
};

}  // namespace ebb::detail::onnx
