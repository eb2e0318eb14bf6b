#pragma once

// ONNX models as modules, and functions as ONNX files: the target ebb::onnx. docs/onnx.md has the operators.

#include <ebb/nn/module.hpp>
#include <ebb/tensor/error.hpp>
#include <ebb/tensor/graph_trace.hpp>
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
  const std::map<std::string, std::string>& metadata() const;
  /// As the file lists them.
  const std::vector<OnnxNode>& nodes() const;
  /// How often each operator runs in the main graph, after patterns such as attention have been fused.
  std::map<std::string, int64_t> operators() const;

 private:
  friend void save_onnx(const std::filesystem::path& path, const OnnxModel& model);

  void add_weights(detail::onnx::Program& program);

  std::shared_ptr<const detail::onnx::Program> program_;
  std::vector<const Tensor*> weights_;
};

/// Reads a model onto the CPU, in evaluation mode. If it needs what Ebb lacks, one error lists all of that.
OnnxModel load_onnx(const std::filesystem::path& path, const LoadOnnxOptions& options = {});

/// An axis of an input that may have any size in a saved file.
struct OnnxDynamicAxis {
  int64_t input = 0;
  int64_t axis = 0;
  /// Axes of one name always have one size.
  std::string name{};
  /// The sizes to try besides the example's, at least three. By default Ebb picks some, and tries 1 as well.
  std::vector<int64_t> sizes{};
};

/// For save_onnx().
struct SaveOnnxOptions {
  std::vector<OnnxDynamicAxis> dynamic_axes{};
  /// By default "input" and "output", or "input_0" and so on if there are several.
  std::vector<std::string> input_names{}, output_names{};
  /// From 21 to 23. Below 23, attention and RMS norm are spelled out. The default is 23, or 21 if the function draws
  /// random numbers, which ONNX Runtime has only up to there.
  std::optional<int64_t> opset{};
  /// Puts the weights into a second file, `path` plus ".data". From 2 GB on they go there anyway.
  bool external_data = false;
  /// Any text to keep in the file, such as the names of the classes.
  std::map<std::string, std::string> metadata{};
};

/// Writes what `function` does to inputs like `examples`. It calls the function several times, with other values and
/// sizes too, and throws if the file would not give the same results.
void save_onnx(const std::filesystem::path& path, const TensorsFunction& function, const Tensors& examples,
               const SaveOnnxOptions& options = {});

/// The same for a module that maps Tensors to Tensors, or one tensor to another.
template <std::derived_from<nn::Module> Model>
void save_onnx(const std::filesystem::path& path, Model& model, const Tensors& examples,
               const SaveOnnxOptions& options = {}) {
  const auto call = [&](const Tensors& inputs) -> Tensors {
    if constexpr (std::is_invocable_r_v<Tensors, Model&, const Tensors&>) {
      return model(inputs);
    } else {
      if (inputs.size() != 1) throw Error("save_onnx: the module takes one input");
      return {model(inputs[0])};
    }
  };
  save_onnx(path, call, examples, options);
}

/// Writes a loaded model's own graph for evaluation, with the weights that it has now. Nothing is traced, so its opset,
/// its dynamic axes and its control flow stay.
void save_onnx(const std::filesystem::path& path, const OnnxModel& model);

/// The operators that load_onnx() takes, each with its attributes. Where only some values of one are taken, it lists
/// those, as in "mode=nearest|linear".
std::map<std::string, std::string> onnx_operators();

}  // namespace ebb
