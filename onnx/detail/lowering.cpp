#include <algorithm>
#include <ebb/common/errors.hpp>
#include <ebb/onnx/detail/loading.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <set>
#include <unordered_map>

namespace ebb::detail::onnx {
namespace {

constexpr int64_t kOldestOpset = 7, kNewestOpset = 29;

/// The names that a graph or a function sees.
struct Scope {
  std::optional<Slot> find(std::string_view name) const {
    if (name.empty()) return kAbsent;
    if (const auto found = slots.find(name); found != slots.end()) return found->second;
    return outer != nullptr ? outer->find(name) : std::nullopt;
  }

  const Opsets& opsets;
  const Scope* outer = nullptr;
  /// Of the node that calls the function, and then the function's defaults.
  const Attributes* arguments = nullptr;
  std::unordered_map<std::string_view, Slot> slots{};
};

class Lowering {
 public:
  Lowering(const StoredModel& model, Program& program) : model_(model), program_(program) {
    for (const StoredFunction& function : model.functions)
      functions_[{function.domain, function.name, function.overload}] = &function;
    program_.constants.resize(kAbsent + 1);
  }

  std::vector<Initializer> run(const std::vector<std::string>& outputs) {
    Scope scope{model_.opsets};
    const StoredGraph& stored = model_.graph;
    Graph& graph = program_.graph = lower_graph(stored, scope);
    for (const StoredValue& input : stored.inputs) {
      if (std::ranges::find(graph.inputs, scope.slots.at(input.declared.name)) != graph.inputs.end())
        declare(input, program_.inputs);
    }
    if (outputs.empty()) {
      for (const StoredValue& output : stored.outputs) declare(output, program_.outputs);
    } else {
      choose_outputs(outputs, scope);
    }
    expect(!graph.outputs.empty(), "its graph has no outputs");

    separate_statistics(scope);
    std::vector<bool> is_needed(program_.constants.size());
    prune(graph, is_needed);
    std::erase_if(initializers_, [&](const Initializer& tensor) { return !is_needed[tensor.slot]; });
    refuse_lacks();
    for (const auto& [name, slot] : scope.slots) program_.names.emplace(slot, name);
    return initializers_;
  }

 private:
  void declare(const StoredValue& value, std::vector<OnnxValue>& values) {
    if (!value.lack.empty()) lacks_.insert(text_of("inputs and outputs of type ", value.lack));
    values.push_back(value.declared);
  }

  void choose_outputs(const std::vector<std::string>& names, const Scope& scope) {
    program_.graph.outputs.clear();
    for (const std::string& name : names) {
      expect(scope.slots.contains(name), "its graph has no value \"", name, "\"");
      program_.graph.outputs.push_back(scope.slots.at(name));
      program_.outputs.push_back({name});
    }
  }

  /// Functions that call functions can grow without bound.
  void spend(size_t parts) {
    constexpr size_t kMostParts = 4'000'000;
    expect((parts_ += parts) <= kMostParts, "with its functions inlined, it has more than ", kMostParts,
           " nodes, operands and attributes");
  }

  static void bind(Scope& scope, std::string_view name, Slot slot) {
    expect(name.empty() || scope.slots.emplace(name, slot).second, "the value \"", name, "\" is defined twice");
  }

  Slot define(Scope& scope, std::string_view name) {
    if (name.empty()) return kAbsent;
    spend(1);
    bind(scope, name, program_.constants.size());
    program_.constants.emplace_back();
    return program_.constants.size() - 1;
  }

  static Slot use(const Scope& scope, std::string_view name) {
    const std::optional<Slot> slot = scope.find(name);
    if (!slot)
      refuse("the value \"", name, "\" is used before it is defined, so the graph is damaged, unsorted or cyclic");
    return *slot;
  }

  Graph lower_graph(const StoredGraph& stored, Scope& scope) {
    Graph graph;
    spend(1 + stored.initializers.size() + stored.inputs.size() + stored.outputs.size());
    const Slot first = program_.constants.size();
    for (const StoredTensor& tensor : stored.initializers)
      initializers_.push_back({define(scope, tensor.name), &tensor, scope.outer == nullptr});
    const Slot first_input = program_.constants.size();
    for (const StoredValue& input : stored.inputs) {
      expect(!input.declared.name.empty(), "an input has no name");
      const Slot known = scope.find(input.declared.name).value_or(kAbsent);
      // Older files list their initializers as inputs too.
      if (known >= first && known < first_input) continue;
      graph.inputs.push_back(define(scope, input.declared.name));
      graph.declared.push_back(input.declared);
    }
    for (const StoredNode& node : stored.nodes) lower_node(node, scope, graph);
    for (const StoredValue& output : stored.outputs) graph.outputs.push_back(use(scope, output.declared.name));
    return graph;
  }

  static Attributes resolved(const Attributes& attributes, const Scope& scope) {
    Attributes own;
    for (const auto& [name, attribute] : attributes) {
      if (attribute->reference.empty()) {
        own.emplace_back(name, attribute);
      } else if (scope.arguments != nullptr) {
        const auto given = std::ranges::find(*scope.arguments, attribute->reference, &Attributes::value_type::first);
        if (given != scope.arguments->end()) own.emplace_back(name, given->second);
      }
    }
    return own;
  }

  void lower_node(const StoredNode& stored, Scope& scope, Graph& graph) {
    constexpr int kDeepest = 100;
    constexpr size_t kMostAttributes = 1000;
    expect(++depth_ <= kDeepest, "its functions call themselves, or are nested more than ", kDeepest, " deep");
    expect(stored.attributes.size() <= kMostAttributes, "a node has more than ", kMostAttributes, " attributes");
    spend(1 + stored.inputs.size() + stored.outputs.size() + stored.attributes.size());
    Node node{.name = std::string(
                  (stored.name.empty() && !stored.outputs.empty() ? stored.outputs[0] : stored.name).substr(0, 200)),
              .attributes = resolved(stored.attributes, scope)};
    for (const std::string_view name : stored.inputs) node.inputs.push_back(use(scope, name));

    const bool has_one_output = stored.domain.empty() && stored.outputs.size() == 1;
    if (const auto found = functions_.find({stored.domain, stored.op_type, stored.overload});
        found != functions_.end()) {
      inline_call(*found->second, stored, node, scope, graph);
    } else if (has_one_output && stored.op_type == "Identity" && node.input(0) != kAbsent) {
      alias(scope, stored.outputs[0], node.inputs[0]);
    } else if (!has_one_output || stored.op_type != "Constant" ||
               !try_constant(node.attributes, stored.outputs[0], scope)) {
      complete(node, stored, scope);
      graph.nodes.push_back(std::move(node));
    }
    --depth_;
  }

  /// Null unless the slot has an initializer of the main graph. Those come first.
  const StoredTensor* weight_at(Slot slot) const {
    const bool is_one =
        slot != kAbsent && slot <= model_.graph.initializers.size() && initializers_[slot - 1].slot == slot;
    return is_one ? initializers_[slot - 1].stored : nullptr;
  }

  /// PyTorch stores equal weights once, such as fresh biases, and gives the others their names by an Identity.
  void alias(Scope& scope, std::string_view name, Slot slot) {
    const StoredTensor* weight = weight_at(slot);
    if (weight == nullptr || model_.producer != "pytorch" || depth_ > 1 || name.empty()) return bind(scope, name, slot);
    initializers_.push_back({define(scope, name), weight, true, std::string(name)});
  }

  /// Other exporters merge equal tensors without a trace. Training writes to statistics, so those must be apart.
  void separate_statistics(const Scope& scope) {
    const auto role_at = [](const Node& node, size_t input) {
      return node.is("BatchNormalization") && input >= 3 ? input : 0;
    };
    std::map<Slot, std::set<size_t>> roles;
    for_each_node(program_.graph, [&](const Node& node) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (weight_at(node.inputs[i]) != nullptr) roles[node.inputs[i]].insert(role_at(node, i));
      }
    });
    for (size_t count = 0; Node & node : program_.graph.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const StoredTensor* shared = weight_at(node.inputs[i]);
        if (shared == nullptr || role_at(node, i) == 0 || roles[node.inputs[i]].size() == 1) continue;
        std::string name = text_of(i == 3 ? "running_mean_" : "running_var_", count++);
        while (scope.slots.contains(name)) name += '_';
        initializers_.push_back({node.inputs[i] = program_.constants.size(), shared, true, name});
        program_.constants.emplace_back();
      }
    }
  }

  void inline_call(const StoredFunction& function, const StoredNode& stored, Node& call, Scope& scope, Graph& graph) {
    expect(call.inputs.size() <= function.inputs.size() && stored.outputs.size() <= function.outputs.size(),
           "the node \"", call.name, "\" has more inputs or outputs than its function ", function.name);
    spend(function.inputs.size() + function.defaults.size());
    call.attributes.insert(call.attributes.end(), function.defaults.begin(), function.defaults.end());
    Scope inner{function.opsets.contains("") ? function.opsets : scope.opsets, nullptr, &call.attributes};
    for (size_t i = 0; i < function.inputs.size(); ++i) bind(inner, function.inputs[i], call.input(i));
    for (const StoredNode& node : function.nodes) lower_node(node, inner, graph);
    for (size_t i = 0; i < stored.outputs.size(); ++i) bind(scope, stored.outputs[i], use(inner, function.outputs[i]));
  }

  bool try_constant(const Attributes& attributes, std::string_view output, Scope& scope) {
    if (attributes.size() != 1 || output.empty()) return false;
    const auto& [name, value] = attributes[0];
    if (value->tensor) {
      initializers_.push_back({define(scope, output), value->tensor.get(), false});
      return true;
    }
    if (!name.starts_with("value_int") && !name.starts_with("value_float")) return false;
    Numbers numbers{name.starts_with("value_int") ? DType::i64 : DType::f32, name.ends_with('s'), {}};
    spend(value->integers.size() + value->reals.size());
    if (numbers.dtype == DType::i64) numbers.values.assign(value->integers.begin(), value->integers.end());
    if (numbers.dtype == DType::f32) numbers.values.assign(value->reals.begin(), value->reals.end());
    expect(numbers.is_vector || numbers.values.size() == 1, "the constant \"", output, "\" has no value");
    const Slot slot = define(scope, output);
    program_.constants[slot] = std::move(numbers);
    return true;
  }

  void complete(Node& node, const StoredNode& stored, Scope& scope) {
    node.op = stored.domain.empty() ? find_operator(stored.op_type) : nullptr;
    node.opset = scope.opsets.contains("") ? scope.opsets.at("") : 0;
    expect(!stored.op_type.empty(), "the node \"", node.name, "\" has no operator");
    if (node.op == nullptr) {
      node.lack =
          text_of(stored.domain.substr(0, 100), stored.domain.empty() ? "" : ".", stored.op_type.substr(0, 100));
    } else if (node.opset < kOldestOpset || node.opset > kNewestOpset) {
      node.lack = text_of("opset ", node.opset, " (it has ", kOldestOpset, " to ", kNewestOpset, ")");
    } else if (node.is("Scan") && node.opset < 9) {
      node.lack = "Scan before opset 9";
    } else {
      node.lack = lack_in(node);
    }
    for (const std::string_view name : {"body", "then_branch", "else_branch"}) {
      const Attribute* attribute = find_attribute(node.attributes, name);
      Scope inner{scope.opsets, &scope, scope.arguments};
      if (attribute != nullptr && attribute->graph) node.graphs.push_back(lower_graph(*attribute->graph, inner));
    }
    // These hold views of the file.
    std::erase_if(node.attributes, [](const auto& named) { return named.second->graph != nullptr; });
    if (const Attribute* value = find_attribute(node.attributes, "value"); value != nullptr && value->tensor) {
      node.attributes.clear();  // it is ConstantOfShape's, which gets it as a second input
      node.inputs = {node.input(0), program_.constants.size()};
      initializers_.push_back({program_.constants.size(), value->tensor.get(), false});
      program_.constants.emplace_back();
    }
    for (const std::string_view name : stored.outputs) node.outputs.push_back(define(scope, name));
  }

  static void prune(Graph& graph, std::vector<bool>& is_needed) {
    for (const Slot slot : graph.outputs) is_needed[slot] = true;
    std::vector<Node> kept;
    std::ranges::reverse(graph.nodes);
    for (Node& node : graph.nodes) {
      std::ranges::replace_if(node.outputs, [&](Slot slot) { return !is_needed[slot]; }, kAbsent);
      if (std::ranges::count(node.outputs, kAbsent) == std::ssize(node.outputs)) continue;
      for (const Slot slot : node.inputs) is_needed[slot] = true;
      for (Graph& inner : node.graphs) prune(inner, is_needed);
      kept.push_back(std::move(node));
    }
    graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  }

  void refuse_lacks() {
    std::map<Slot, const StoredTensor*> odd_ones;
    for (const Initializer& tensor : initializers_) {
      if (!dtype_for(tensor.stored->type)) odd_ones[tensor.slot] = tensor.stored;
    }
    for_each_node(program_.graph, [&](const Node& node) {
      if (!node.lack.empty()) lacks_.insert(node.lack);
      for (const Slot slot : node.inputs) {
        const auto odd = odd_ones.find(slot);
        if (odd != odd_ones.end() && node.op != nullptr && !(has_nibbles(*odd->second) && node.is("DequantizeLinear")))
          lacks_.insert(text_of(node.op->name, " of ", type_name_for(odd->second->type)));
      }
    });
    std::string list;
    for (const std::string& lack : lacks_) list += (list.empty() ? "" : "; ") + lack;
    expect(lacks_.empty(), "it needs what Ebb lacks: ", list);
  }

  const StoredModel& model_;
  Program& program_;
  std::map<std::array<std::string_view, 3>, const StoredFunction*> functions_;
  std::vector<Initializer> initializers_;
  std::set<std::string> lacks_;
  size_t parts_ = 0;
  int depth_ = 0;
};

}  // namespace

std::vector<Initializer> lower(const StoredModel& model, const std::vector<std::string>& outputs, Program& program) {
  return Lowering(model, program).run(outputs);
}

Program load_program(const StoredModel& model, const std::vector<std::string>& outputs, const ReadTensor& read) {
  Program program;
  read_initializers(model.graph, lower(model, outputs, program), read, program);
  fuse_patterns(program);
  plan_releases(program.graph);
  for (const StoredNode& node : model.graph.nodes) {
    program.listed_nodes.push_back({std::string(node.op_type),
                                    {node.inputs.begin(), node.inputs.end()},
                                    {node.outputs.begin(), node.outputs.end()}});
  }
  for (const auto& [key, text] : model.metadata) program.metadata.emplace(key, text);
  return program;
}

void plan_releases(Graph& graph) {
  std::unordered_map<Slot, Node*> last_readers;
  for (Node& node : graph.nodes) {
    for (Graph& inner : node.graphs) plan_releases(inner);
    node.for_each_use([&](Slot slot) {
      if (const auto own = last_readers.find(slot); own != last_readers.end()) own->second = &node;
    });
    for (const Slot slot : node.outputs) last_readers[slot] = &node;
  }
  for (const Slot slot : graph.outputs) last_readers.erase(slot);
  for (const auto& [slot, node] : last_readers) node->released.push_back(slot);
}

bool Node::is(std::string_view op_type) const { return op != nullptr && op->name == op_type; }

void Node::for_each_use(const std::function<void(Slot)>& visit) const {
  std::ranges::for_each(inputs, std::cref(visit));
  for (const Graph& graph : graphs) {
    for (const Node& node : graph.nodes) node.for_each_use(visit);
    std::ranges::for_each(graph.outputs, std::cref(visit));
  }
}

void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for (const Graph& inner : node.graphs) for_each_node(inner, visit);
  }
}

}  // namespace ebb::detail::onnx
