#pragma once

// The parts of onnx.proto that Ebb reads. The views lie within the file's bytes.

#include <ebb/onnx/onnx.hpp>

namespace ebb::detail::onnx {

/// Of ONNX's code for an element type. There is none if Ebb lacks it.
std::optional<DType> dtype_for(int64_t code);
int code_for(DType dtype);
std::string type_name_for(int64_t code);

struct StoredTensor {
  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> dims;
  /// The values are in one of these four.
  std::string_view raw;
  std::string reals;  // as `raw` would have them
  std::vector<int64_t> integers;
  std::map<std::string_view, std::string_view> external;
};

struct StoredGraph;

/// A single number or text is a list of one.
struct Attribute {
  std::string name;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  /// ONNX's code, such as 7 for a list of integers.
  int type = 0;
  /// Within a function, the attribute of its caller that this one stands for.
  std::string_view reference;
  std::unique_ptr<StoredTensor> tensor;
  std::unique_ptr<StoredGraph> graph;
};
using Attributes = std::vector<std::pair<std::string, std::shared_ptr<const Attribute>>>;

const Attribute* find_attribute(const Attributes& attributes, std::string_view name);

struct StoredNode {
  std::string_view name, op_type, domain, overload;
  std::vector<std::string_view> inputs, outputs;
  Attributes attributes;
};

/// The key of a value's metadata under which Ebb notes its kind.
inline constexpr std::string_view kKindKey = "ebb.kind";

struct StoredValue {
  OnnxValue declared;
  /// What Ebb lacks for it, such as "uint16". Otherwise empty.
  std::string lack;
  /// What Ebb or PyTorch's newer exporter says that it was, such as "PARAMETER" or "BUFFER".
  std::string_view kind;
};

struct StoredGraph {
  std::vector<StoredNode> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<StoredValue> inputs, outputs, others;
};

/// The version for each domain. ONNX's own is "".
using Opsets = std::map<std::string_view, int64_t>;

struct StoredFunction {
  std::string_view name, domain, overload;
  std::vector<std::string_view> inputs, outputs;
  std::vector<StoredNode> nodes;
  Attributes defaults;
  Opsets opsets;
};

struct StoredModel {
  std::string_view producer;
  StoredGraph graph;
  std::vector<StoredFunction> functions;
  Opsets opsets;
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
};

StoredModel parse_model(std::string_view bytes);

}  // namespace ebb::detail::onnx
