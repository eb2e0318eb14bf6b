#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/autocast.hpp>

namespace ebb::detail::onnx {
namespace {

/// The operators that Ebb composes of many steps, or of tables that depend on the sizes. Each has the opset since which
/// its nodes have kept their meaning.
bool stays_itself(const Node& node) {
  static const std::map<std::string_view, int64_t> since{{"AveragePool", 7},
                                                         {"Col2Im", 18},
                                                         {"Compress", 9},
                                                         {"Conv", 7},
                                                         {"ConvInteger", 10},
                                                         {"ConvTranspose", 7},
                                                         {"DFT", 20},
                                                         {"DepthToSpace", 7},
                                                         {"DequantizeLinear", 10},
                                                         {"DynamicQuantizeLinear", 11},
                                                         {"Einsum", 12},
                                                         {"GatherND", 11},
                                                         {"GlobalAveragePool", 7},
                                                         {"GlobalMaxPool", 7},
                                                         {"HardSigmoid", 7},
                                                         {"LRN", 7},
                                                         {"LogSoftmax", 13},
                                                         {"LpNormalization", 7},
                                                         {"LpPool", 7},
                                                         {"MatMulInteger", 10},
                                                         {"MaxPool", 7},
                                                         {"MaxUnpool", 9},
                                                         {"NonMaxSuppression", 10},
                                                         {"PRelu", 7},
                                                         {"QLinearConv", 10},
                                                         {"QLinearMatMul", 10},
                                                         {"QuantizeLinear", 10},
                                                         {"Resize", 13},
                                                         {"RoiAlign", 16},
                                                         {"STFT", 17},
                                                         {"ScatterND", 11},
                                                         {"SpaceToDepth", 7},
                                                         {"Tile", 7},
                                                         {"Unique", 11}};
  const auto found = since.find(node.op->name);
  return found != since.end() && node.opset >= found->second;
}

}  // namespace

TracedAttribute as_traced(std::string_view name, const Attribute& attribute) {
  constexpr int kFirstList = 6;
  TracedAttribute traced =
      attribute.reals.empty() ? TracedAttribute(name, attribute.integers) : TracedAttribute(name, attribute.reals);
  for (const std::string& text : attribute.texts) traced.text += (traced.text.empty() ? "" : " ") + text;
  traced.is_list = attribute.type >= kFirstList || traced.numbers.size() + attribute.texts.size() != 1;
  return traced;
}

Values run_traced(const Call& call) {
  const Node& node = call.node();
  const bool keeps_dtypes = !is_autocast_enabled() && call.frame().current(DType::f32) == DType::f32;
  if (!keeps_dtypes || !stays_itself(node)) return node.op->run(call);
  TracedAttributes attributes;
  for (const auto& [name, attribute] : node.attributes) attributes.push_back(as_traced(name, *attribute));
  const Tensors results = trace_as(text_of("onnx::", node.op->name), call.all(), attributes, [&] {
    Tensors tensors;
    for (const Value& value : node.op->run(call)) tensors.push_back(call.frame().tensor_of(value));
    tensors.resize(std::min(tensors.size(), node.outputs.size()));
    return tensors;
  });
  return {results.begin(), results.end()};
}

}  // namespace ebb::detail::onnx
