#pragma once

// The parts of onnx.proto that Ebb writes.

#include <ebb/onnx/onnx.hpp>

namespace ebb::detail::onnx {

using Names = std::vector<std::string>;

class GraphWriter {
 public:
  using Subgraphs = std::vector<std::pair<std::string, GraphWriter>>;

  GraphWriter();

  void add_node(std::string_view op_type, std::string_view name, const Names& inputs, const Names& outputs,
                const TracedAttributes& attributes = {}, const Subgraphs& subgraphs = {});
  /// Only those of a subgraph may lack a dtype.
  void add_input(const OnnxValue& value);
  void add_output(const OnnxValue& value);

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

struct WrittenTensor {
  std::string name;
  Tensor values;
  /// "PARAMETER", "BUFFER" or "CONSTANT", so that it loads as that again.
  std::string_view kind;
};

struct WrittenModel {
  GraphWriter graph{};
  std::vector<WrittenTensor> initializers{};
  int64_t opset = 0;
  std::map<std::string, std::string> metadata{};
};

/// The file, but for the values of its initializers.
std::string outline_of(const WrittenModel& model);

/// Whole or not at all, and with little memory.
void write_model(const std::filesystem::path& path, const WrittenModel& model, bool external_data);

}  // namespace ebb::detail::onnx
