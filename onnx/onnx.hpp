#pragma once

// ONNX models as modules: the target ebb::onnx. docs/onnx.md has the operators.

#include <ebb/nn/module.hpp>
#include <filesystem>
#include <optional>

namespace ebb {

namespace detail::onnx {
struct Program;
}

/// One axis of a model's input or output.
struct OnnxAxis {
  /// None if it is dynamic.
  std::optional<int64_t> size{};
  /// Such as "batch". It may be empty.
  std::string name{};
};

/// An input or an output, as the file declares it.
struct OnnxValue {
  std::string name;
  std::optional<DType> dtype{};
  /// None if not even the number of axes is given.
  std::optional<std::vector<OnnxAxis>> shape{};
};

/// "images: f32[batch, 3, 224, 224]".
std::string to_string(const OnnxValue& value);

/// One operation of the file's main graph.
struct OnnxNode {
  std::string op_type;
  std::vector<std::string> inputs, outputs;
};

/// For load_onnx().
struct LoadOnnxOptions {
  /// Any values of the main graph, in place of its outputs. What they do not need is left out.
  std::vector<std::string> outputs{};
  /// A model whose tensors would take more memory is refused. By default the limit is 4 GiB plus eight times the size
  /// of its files.
  std::optional<int64_t> max_bytes{};
};

/// What load_onnx() gives. A dot in a weight's name makes a submodule, as in PyTorch.
class OnnxModel : public nn::HookedModule {
 public:
  explicit OnnxModel(const std::filesystem::path& path, const LoadOnnxOptions& options = {});

  /// The inputs and the outputs are in the graph's order.
  [[nodiscard]] Tensors operator()(const Tensors& inputs) const;
  /// The same by name.
  [[nodiscard]] StateDict operator()(const StateDict& inputs) const;
  /// The first output of a model with one input.
  [[nodiscard]] Tensor operator()(const Tensor& input) const;

  const std::vector<OnnxValue>& inputs() const;
  const std::vector<OnnxValue>& outputs() const;
  /// As the file lists them.
  const std::vector<OnnxNode>& nodes() const;
  /// How often each operator runs in the main graph, after patterns such as attention have been fused.
  std::map<std::string, int64_t> operators() const;

 private:
  void add_weights(detail::onnx::Program& program);

  std::shared_ptr<const detail::onnx::Program> program_;
  std::vector<const Tensor*> weights_;
};

/// Reads a model onto the CPU, in evaluation mode. If it needs what Ebb lacks, one error lists all of that.
OnnxModel load_onnx(const std::filesystem::path& path, const LoadOnnxOptions& options = {});

/// The operators that load_onnx() takes, each with its attributes. Where only some values of one are taken, it lists
/// those, as in "mode=nearest|linear".
std::map<std::string, std::string> onnx_operators();

}  // namespace ebb
