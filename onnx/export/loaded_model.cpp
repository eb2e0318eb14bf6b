// save_onnx() for a loaded model: its own nodes, with its functions inlined and all constants in the main graph.

#include <algorithm>
#include <ebb/onnx/export/writer.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <set>

namespace ebb::detail::onnx {
namespace {

constexpr std::string_view kTraceInstead = "; pass examples too, so that it is traced";

class ProgramWriter {
 public:
  ProgramWriter(const Program& program, const std::vector<const Tensor*>& weights)
      : program_(program), frame_(program, weights, false), names_(program.names) {
    for (size_t i = 0; i < program.inputs.size(); ++i) names_[program.graph.inputs[i]] = program.inputs[i].name;
    for (size_t i = 0; i < weights.size(); ++i) add_weight(program.weights[i], *weights[i]);
    for (const auto& [slot, name] : names_) taken_.insert(name);
    for (const OnnxValue& output : program.outputs) taken_.insert(output.name);
  }

  WrittenModel write() {
    constexpr int64_t kForNoNodes = 21;
    for (const OnnxValue& input : program_.inputs) model_.graph.add_input(input);
    for (const Node& node : program_.graph.nodes) write(node, model_.graph);
    std::set<std::string> written;
    for (size_t i = 0; const OnnxValue& output : program_.outputs) {
      expect(output.dtype.has_value(), "the model does not know the type of its output \"", output.name, '"',
             kTraceInstead);
      const std::string source = name_of(program_.graph.outputs[i++]);
      if (source != output.name && written.insert(output.name).second)
        model_.graph.add_node("Identity", output.name, {source}, {output.name});
      model_.graph.add_output(output);
    }
    if (model_.opset == 0) model_.opset = kForNoNodes;
    model_.metadata = program_.metadata;
    return std::move(model_);
  }

 private:
  void add_weight(const Weight& weight, const Tensor& values) {
    expect(values.dtype() == weight.dtype && values.shape() == weight.shape, weight.name, " has become ",
           values.dtype(), values.shape(), kTraceInstead);
    const bool is_buffer = weight.role == Weight::Role::buffer || weight.role == Weight::Role::statistic;
    model_.initializers.push_back({names_[weight.slot] = weight.name, values, is_buffer ? "BUFFER" : "PARAMETER"});
  }

  std::string new_name() {
    while (taken_.contains(text_of("value_", count_))) ++count_;
    return text_of("value_", count_++);
  }

  std::string name_of(Slot slot) {
    if (slot == kAbsent) return "";
    std::string& name = names_[slot];
    if (name.empty()) name = new_name();
    if (program_.constants[slot].exists() && constants_.insert(slot).second)
      model_.initializers.push_back({name, frame_.tensor_of(program_.constants[slot]), "CONSTANT"});
    return name;
  }

  GraphWriter subgraph_for(const Graph& graph) {
    GraphWriter writer;
    for (size_t i = 0; i < graph.inputs.size(); ++i)
      writer.add_input({name_of(graph.inputs[i]), graph.declared[i].dtype, graph.declared[i].shape});
    for (const Node& node : graph.nodes) write(node, writer);
    for (const Slot slot : graph.outputs) {  // each must be the subgraph's own, and no other's twin
      const std::string name = new_name();
      writer.add_node("Identity", name, {name_of(slot)}, {name});
      writer.add_output({name});
    }
    return writer;
  }

  /// The batch norms and the dropout that follow the model's mode are written as for evaluation.
  void settle_mode(const Node& node, Names& inputs, Slots& outputs, TracedAttributes& attributes) const {
    if (node.is("Dropout") && program_.constants[node.input(2)].exists()) inputs.resize(2);
    if (!node.is("BatchNormalization") || program_.weight_at(node.input(3)) == nullptr) return;
    for (const Slot slot : std::span(outputs).subspan(1))
      expect(slot == kAbsent, "the graph uses the new statistics of a batch norm", kTraceInstead);
    outputs.resize(1);
    std::erase_if(attributes, [](const TracedAttribute& attribute) { return attribute.name == "training_mode"; });
  }

  void write(const Node& node, GraphWriter& writer) {
    if (find_operator(node.op->name) != node.op) {  // it is fused
      for (const Node& part : node.graphs[0].nodes) write(part, writer);
      return;
    }
    model_.opset = std::max(model_.opset, node.opset);
    Names inputs;
    for (const Slot slot : node.inputs) inputs.push_back(name_of(slot));
    TracedAttributes attributes;
    for (const auto& [name, attribute] : node.attributes) attributes.push_back(as_traced(name, *attribute));
    Slots results = node.outputs;
    settle_mode(node, inputs, results, attributes);
    Names outputs;
    for (const Slot slot : results) outputs.push_back(slot == kAbsent ? new_name() : name_of(slot));

    if (node.is("ConstantOfShape") && inputs.size() == 2) {  // whose value has become an input
      const std::string value = new_name();
      model_.initializers.push_back(
          {value, frame_.tensor_of(program_.constants[node.inputs[1]]).reshape({}), "CONSTANT"});
      return writer.add_node("Expand", outputs[0], {value, inputs[0]}, outputs);
    }
    GraphWriter::Subgraphs subgraphs;
    for (const Graph& graph : node.graphs) {
      const char* branch = subgraphs.empty() ? "then_branch" : "else_branch";
      subgraphs.emplace_back(node.is("If") ? branch : "body", subgraph_for(graph));
    }
    writer.add_node(node.op->name, outputs[0], inputs, outputs, attributes, subgraphs);
  }

  const Program& program_;
  Frame frame_;
  std::map<Slot, std::string> names_;
  std::set<std::string> taken_;
  std::set<Slot> constants_;
  int64_t count_ = 0;
  WrittenModel model_;
};

}  // namespace
}  // namespace ebb::detail::onnx

void ebb::save_onnx(const std::filesystem::path& path, const OnnxModel& model) {
  using namespace detail;
  using namespace detail::onnx;
  expect(!model.has_hooks(), "save_onnx: the model has hooks", kTraceInstead);
  within([] { return std::string("save_onnx"); },
         [&] { write_model(path, ProgramWriter(*model.program_, model.weights_).write(), false); });
}
