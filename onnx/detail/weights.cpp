// Which of a file's tensors are parameters. ONNX does not say, and exporters keep their constants among them.

#include <algorithm>
#include <ebb/common/errors.hpp>
#include <ebb/onnx/detail/loading.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <set>

namespace ebb::detail::onnx {
namespace {

/// What the nodes that read a tensor take it for.
struct Uses {
  bool as_statistic = false;
  bool as_setting = false;
  bool as_layer_weight = false;
};

/// From this input on, an operator has only settings, such as bounds, scales and class weights.
std::optional<size_t> first_setting_of(std::string_view op) {
  static const std::map<std::string_view, size_t> firsts{{"Clip", 1},
                                                         {"Resize", 1},
                                                         {"Upsample", 1},
                                                         {"Pad", 1},
                                                         {"Dropout", 1},
                                                         {"Range", 0},
                                                         {"OneHot", 1},
                                                         {"RotaryEmbedding", 1},
                                                         {"STFT", 1},
                                                         {"QuantizeLinear", 1},
                                                         {"DequantizeLinear", 1},
                                                         {"QLinearConv", 0},
                                                         {"QLinearMatMul", 0},
                                                         {"NonMaxSuppression", 0},
                                                         {"NegativeLogLikelihoodLoss", 2},
                                                         {"SoftmaxCrossEntropyLoss", 2}};
  return firsts.contains(op) ? std::optional(firsts.at(op)) : std::nullopt;
}

std::vector<Uses> uses_in(const Program& program) {
  std::vector<Uses> all(program.constants.size());
  for_each_node(program.graph, [&](const Node& node) {
    const std::string_view op = node.op->name;
    const bool is_layer =
        op.starts_with("Conv") || op.ends_with("Normalization") || op == "Gemm" || op == "MatMul" || op == "PRelu";
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Uses& uses = all[node.inputs[i]];
      uses.as_statistic |= op == "BatchNormalization" && i >= 3;
      uses.as_setting |= i >= first_setting_of(op).value_or(node.inputs.size());
      uses.as_layer_weight |= is_layer;
    }
  });
  return all;
}

/// Such as "onnx::Mul_12", "/layer/Constant_output_0", "val_3" or "417".
bool is_made_up(std::string_view name) {
  return name.find_first_of(":/") != std::string_view::npos || name.find("onst") != std::string_view::npos ||
         name.starts_with("val_") || name.find_first_not_of("0123456789") == std::string_view::npos;
}

std::string_view name_of(const Initializer& tensor) {
  return tensor.own_name.empty() ? tensor.stored->name : tensor.own_name;
}

class Roles {
 public:
  Roles(const StoredGraph& graph, const Program& program) : uses_(uses_in(program)) {
    for (const auto* values : {&graph.inputs, &graph.others}) {
      for (const StoredValue& value : *values) {
        if (!value.kind.empty()) kinds_[value.declared.name] = value.kind;
      }
    }
  }

  /// None for a constant.
  std::optional<Weight::Role> of(const Initializer& initializer, const Tensor& values) const {
    if (!initializer.may_be_weight) return {};
    const Uses& uses = uses_[initializer.slot];
    const std::string_view name = name_of(initializer);
    const std::string_view kind = kinds_.contains(name) ? kinds_.at(name) : "";
    if (kind == "CONSTANT") return {};
    if (!is_floating_point(values.dtype()) || uses.as_setting)
      return values.dim() > 1 || values.numel() > Numbers::kMost ? std::optional(Weight::Role::buffer) : std::nullopt;
    if (uses.as_statistic) return Weight::Role::statistic;
    if (kind == "BUFFER" || kind == "CONSTANT_TENSOR") return Weight::Role::buffer;
    const bool has_own_name = kinds_.empty() ? !is_made_up(name) : kind == "PARAMETER";
    if (values.numel() > 1 || uses.as_layer_weight || has_own_name) return Weight::Role::parameter;
    return {};
  }

 private:
  std::vector<Uses> uses_;
  std::map<std::string_view, std::string_view> kinds_;
};

}  // namespace

void read_initializers(const StoredGraph& graph, const std::vector<Initializer>& initializers, const ReadTensor& read,
                       Program& program) {
  constexpr size_t kMostWeights = 30'000;
  const Roles roles(graph, program);
  std::map<const StoredTensor*, Slot> constants;  // each call of a function has the same
  for (const Initializer& initializer : initializers) {
    const auto& [slot, stored, may_be_weight, own_name] = initializer;
    if (const auto [earlier, is_new] = constants.emplace(stored, slot); !is_new && !may_be_weight) {
      program.constants[slot] = program.constants[earlier->second];
      continue;
    }
    const Tensor values = read(*stored);
    if (const std::optional<Weight::Role> role = roles.of(initializer, values)) {
      expect(program.weights.size() < kMostWeights, "it has more than ", kMostWeights, " weights");
      program.weight_indices[slot] = program.weights.size();
      program.weights.push_back(
          {std::string(name_of(initializer)), slot, *role, values.shape(), values.dtype(), values});
    } else {
      program.constants[slot] = constant_from(values);
    }
  }
}

}  // namespace ebb::detail::onnx
