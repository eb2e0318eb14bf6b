// Ranks and shapes are known only when a model runs. So a fused node keeps the nodes that it stands for, and runs those
// if its operands turn out not to suit.

#include <algorithm>
#include <ebb/nn/activation.hpp>
#include <ebb/nn/attention.hpp>
#include <ebb/nn/linear.hpp>
#include <ebb/nn/quantize.hpp>
#include <ebb/onnx/detail/loading.hpp>
#include <ebb/onnx/detail/pattern.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/subscripts.hpp>
#include <set>

namespace ebb::detail::onnx {
namespace {

Values run_unfused(const Call& call) { return call.frame().run(call.node().graphs[0], {}); }

/// Whether its reductions and its softmax go along this axis alone, and its casts to floating-point types.
bool goes_along(const Call& call, int64_t axis, int64_t rank) {
  return rank > 0 && std::ranges::all_of(call.node().graphs[0].nodes, [&](const Node& node) {
           const Call part(call.frame(), node);
           if (node.is("Cast")) return is_floating_point(part.dtype("to", DType::i64));
           if (!node.op->name.starts_with("Reduce") && !node.is("Softmax")) return true;
           if (node.input(1) != kAbsent && !part.has(1)) return false;
           const Integers axes =
               node.is("Softmax") ? Integers{part.integer("axis", node.opset < 13 ? 1 : -1)} : part.integers("axes", 1);
           return (axes == Integers{axis} || axes == Integers{axis - rank}) && part.flag("keepdims", true);
         });
}

Values run_fused_log_softmax(const Call& call) {
  const Tensor x = call[0];
  for (int64_t axis = 0; axis < x.dim(); ++axis) {
    if (goes_along(call, axis, x.dim())) return {exact_log_softmax(x, axis)};
  }
  return run_unfused(call);
}

template <bool kCentres>
Values run_fused_norm(const Call& call) {
  const Tensor x = call[0];
  const std::optional<Scalar> epsilon = call.value(1).number();
  if (!epsilon || !is_floating_point(x.dtype()) || !goes_along(call, x.dim() - 1, x.dim())) return run_unfused(call);
  return {normalize_from(x, x.dim() - 1, call[2], call[3], epsilon->real(), kCentres)};
}

template <nn::GELUOptions::Approximate kApproximate>
Values run_fused_gelu(const Call& call) {
  return call[0].dim() == 0 ? run_unfused(call) : Values{nn::gelu(call[0], {kApproximate})};
}

/// The inputs are the queries and their factor, the transposed keys and theirs, the values, the mask, and a factor and
/// a divisor of the scores.
Values run_fused_attention(const Call& call) {
  double scale = 1;
  bool suits = true;
  const auto factor = [&](size_t index) {
    const std::optional<Scalar> number = call.has(index) ? call.value(index).number() : Scalar(1);
    suits = suits && number;
    return number.value_or(1).real();
  };
  const auto unscaled = [&](size_t index) {
    const bool is_swapped = call.has(index + 1) && call.value(index).number();
    scale *= factor(is_swapped ? index : index + 1);
    return call[is_swapped ? index + 1 : index];
  };
  const Tensor q = unscaled(0);
  const Tensor k = unscaled(2);
  const Tensor v = call[4];
  const Tensor mask = call[5];
  scale *= factor(6) / factor(7);
  suits = suits && q.dim() >= 2 && k.dim() == q.dim() && v.dim() == q.dim() && q.numel() > 0 && k.numel() > 0 &&
          goes_along(call, q.dim() - 1, q.dim());
  suits = suits && (is_autocast_enabled() || (q.dtype() == k.dtype() && q.dtype() == v.dtype()));
  for (int64_t axis = 0; suits && axis < q.dim() - 2; ++axis)
    suits = k.size(axis) == q.size(axis) && v.size(axis) == q.size(axis);
  for (int64_t back = 1; suits && mask.defined() && back <= mask.dim(); ++back)
    suits = back <= q.dim() && (mask.size(-back) == 1 || mask.size(-back) == (back == 1 ? k : q).size(-back));
  if (!suits) return run_unfused(call);
  return {nn::scaled_dot_product_attention(q, k.transpose(-2, -1), v, {.attn_mask = mask, .scale = scale})};
}

/// The weight may have been quantized.
template <bool kIsTransposed>
Values run_linear(const Call& call) {
  const Tensor x = call[0];
  const Tensor weight = call[1];
  const Shape& shape = call.frame().program().weight_at(call.node().input(1))->shape;
  expect(x.dim() > 0 && x.size(-1) == shape[kIsTransposed ? 0 : 1], "a weight of shape ", shape,
         " does not fit an input of shape ", x.shape());
  if (!kIsTransposed || weight.dtype() == DType::i8) return {nn::linear(x, weight, call[2])};
  if (!call.has(2)) return {matmul(x, weight)};
  Shape result = x.shape();
  result[-1] = shape[1];
  return {addmm(call[2], x.dim() == 1 ? x.unsqueeze(0) : x.flatten(0, -2), weight).reshape(result)};
}

Values run_embedding(const Call& call) {
  const Tensor table = call[0];
  if (table.dtype() != DType::i8) return run_unfused(call);
  const Weight& stored = *call.frame().program().weight_at(call.node().input(0));
  Shape shape = call[1].shape();
  shape.push_back(stored.shape[1]);
  const Tensor indices = call[1];
  return {trace_as("embedding", {indices, table}, {}, [&] {
    return nn::dequantize(table.index({indices.flatten()}), stored.shape[1], call.frame().current(stored.dtype))
        .reshape(shape);
  })};
}

constexpr Operator kLayerNorm{"FusedLayerNorm", 2, "", run_fused_norm<true>};
constexpr Operator kRmsNorm{"FusedRMSNorm", 2, "", run_fused_norm<false>};
constexpr Operator kGelu{"FusedGelu", 1, "", run_fused_gelu<nn::GELUOptions::Approximate::none>};
constexpr Operator kTanhGelu{"FusedGelu", 1, "", run_fused_gelu<nn::GELUOptions::Approximate::tanh>};
constexpr Operator kSilu{"FusedSilu", 1, "", [](const Call& c) -> Values { return {nn::silu(c[0])}; }};
constexpr Operator kLogSoftmax{"FusedLogSoftmax", 1, "", run_fused_log_softmax};
constexpr Operator kAttention{"FusedAttention", 1, "", run_fused_attention};
constexpr Operator kLinear{"Linear", 2, "", run_linear<false>};
constexpr Operator kTransposedLinear{"Linear", 2, "", run_linear<true>};
constexpr Operator kEmbedding{"Embedding", 2, "", run_embedding};

struct Rule {
  const Operator* op;
  Pattern pattern;
  /// The letters that become its inputs.
  std::string_view inputs;
};

void add_activation_rules(std::vector<Rule>& rules) {
  const auto add_gelu = [&](const Operator& op, const std::string& curve) {
    const std::string step = "Add(" + curve + ",1)";
    for (const std::string& text :
         {"Mul(Mul(x," + step + "),0.5)", "Mul(Mul(x,0.5)," + step + ")", "Mul(x,Mul(" + step + ",0.5))"})
      rules.push_back({&op, Pattern(text), "x"});
  };
  add_gelu(kGelu, "Erf(Div(x,1.41421356))");
  add_gelu(kGelu, "Erf(Mul(x,0.70710678))");
  add_gelu(kTanhGelu, "Tanh(Mul(Add(x,Mul(Pow(x,3),0.044715)),0.79788456))");
  add_gelu(kTanhGelu, "Tanh(Mul(Add(x,Mul(Mul(x,Mul(x,x)),0.044715)),0.79788456))");
  rules.push_back({&kSilu, Pattern("Mul(x,Sigmoid(x))"), "x"});
}

std::vector<Rule> make_rules() {
  std::vector<Rule> rules;
  const std::string weights = "Softmax(Cast?(Add?(Cast?(Mul?(Div?(MatMul(Mul?(q,a),Mul?(k,b)),d),c)),m)))";
  // PyTorch and ONNX each have a way to give zeros for a query that sees no key.
  for (const std::string& text :
       {weights, text_of("Where(IsNaN(", weights, "),0,", weights, ")"),
        text_of("Where(Equal(ReduceMax(m),CastLike(-inf,m)),CastLike(0,Cast?(", weights, ")),Cast?(", weights, "))")})
    rules.push_back({&kAttention, Pattern("MatMul(Cast?(Cast?(" + text + ")),v)"), "qakbvmcd"});
  for (const auto& [op, x] : {std::pair(&kLayerNorm, "Sub(x,ReduceMean(x))"), {&kRmsNorm, "x"}}) {
    for (const std::string& square : {text_of("Pow(", x, ",2)"), text_of("Mul(", x, ",", x, ")")}) {
      const std::string root = "Sqrt(Add(ReduceMean(" + square + "),e))";
      for (const std::string& text : {text_of("Div(", x, ",", root, ")"), text_of("Mul(", x, ",Div(1,", root, "))"),
                                      text_of("Mul(", x, ",Reciprocal(", root, "))")})
        rules.push_back({op, Pattern("Add?(Mul?(" + text + ",w),b)"), "xewb"});
    }
  }
  add_activation_rules(rules);
  rules.push_back({&kLogSoftmax, Pattern("Sub(Sub(x,ReduceMax(x)),Log(ReduceSum(Exp(Sub(x,ReduceMax(x))))))"), "x"});
  rules.push_back({&kLinear, Pattern("Add?(MatMul(x,Transpose(w)),b)"), "xwb"});
  rules.push_back({&kTransposedLinear, Pattern("Add?(MatMul(x,w),b)"), "xwb"});
  for (const Operator* op : {&kLinear, &kTransposedLinear}) {
    rules.push_back({op, Pattern("Gemm(x,w,b)"), "xwb"});
    rules.push_back({op, Pattern("Gemm(x,w)"), "xwb"});
  }
  rules.push_back({&kEmbedding, Pattern("Gather(w,x)"), "wx"});
  return rules;
}

/// Whether each number of the attribute is this one. `otherwise` is its default.
bool is_set_to(const Node& node, std::string_view name, double number, double otherwise) {
  const Attribute* attribute = find_attribute(node.attributes, name);
  if (attribute == nullptr) return number == otherwise;
  return attribute->reals == std::vector{number} || attribute->integers == Integers{static_cast<int64_t>(number)};
}

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program) {}

  void fuse(Graph& graph) const {
    for (Node& node : graph.nodes) {
      for (Graph& inner : node.graphs) fuse(inner);
    }
    Matcher matcher(graph, program_);
    // From the end, so that the largest match comes first.
    for (size_t last = graph.nodes.size(); last-- > 0;) {
      for (auto rule = rules_.begin(); rule != rules_.end() && graph.nodes[last].op != nullptr; ++rule) {
        const std::optional<Match> match =
            matcher.find(rule->pattern, last, [&](const Match& found) { return accepts(*rule, found, graph); });
        if (!match) continue;
        matcher.take(*match);
        replace(graph, *rule, *match);
        break;
      }
    }
    std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
  }

  /// A matrix can be quantized if all its readers take it the same way round.
  void mark_linear_weights() const {
    std::map<Slot, std::set<Weight::Role>> roles;
    note_roles(program_.graph, roles);
    for (Weight& weight : program_.weights) {
      if (weight.role == Weight::Role::parameter && roles[weight.slot].size() == 1)
        weight.role = *roles[weight.slot].begin();
    }
  }

 private:
  bool accepts(const Rule& rule, const Match& match, const Graph& graph) const {
    if (rule.op != &kLinear && rule.op != &kTransposedLinear && rule.op != &kEmbedding) return true;
    const Weight* weight = program_.weight_at(match['w']);
    const Weight* bias = program_.weight_at(match['b']);
    if (weight == nullptr || weight->role != Weight::Role::parameter || weight->shape.size() != 2) return false;
    if (match['b'] != kAbsent && (bias == nullptr || bias->shape != Shape{weight->shape[rule.op == &kLinear ? 0 : 1]}))
      return false;
    return std::ranges::all_of(match.nodes, [&](size_t position) {
      const Node& node = graph.nodes[position];
      const Attribute* order = find_attribute(node.attributes, "perm");
      return (order == nullptr || order->integers == Integers{1, 0}) && is_set_to(node, "axis", 0, 0) &&
             is_set_to(node, "alpha", 1, 1) && is_set_to(node, "beta", 1, 1) && is_set_to(node, "transA", 0, 0) &&
             (!node.is("Gemm") || is_set_to(node, "transB", rule.op == &kLinear ? 1 : 0, 0));
    });
  }

  static void replace(Graph& graph, const Rule& rule, const Match& match) {
    Node& last = graph.nodes[match.nodes[0]];
    Node fused{.op = rule.op, .name = last.name, .outputs = last.outputs};
    for (const char letter : rule.inputs) fused.inputs.push_back(match[letter]);
    Graph& unfused = fused.graphs.emplace_back(Graph{{}, last.outputs, {}});
    for (const size_t position : std::set(match.nodes.begin(), match.nodes.end()))
      unfused.nodes.push_back(std::exchange(graph.nodes[position], {}));
    last = std::move(fused);
  }

  static void note_roles(const Graph& graph, std::map<Slot, std::set<Weight::Role>>& roles) {
    for (const Slot slot : graph.outputs) roles[slot].insert(Weight::Role::parameter);
    for (const Node& node : graph.nodes) {
      const bool is_linear = node.op == &kLinear || node.op == &kTransposedLinear || node.op == &kEmbedding;
      const Weight::Role own = node.op == &kTransposedLinear ? Weight::Role::transposed_linear : Weight::Role::linear;
      for (size_t i = 0; i < node.inputs.size(); ++i)
        roles[node.inputs[i]].insert(is_linear && i == (node.op == &kEmbedding ? 0 : 1) ? own
                                                                                        : Weight::Role::parameter);
      for (size_t i = 0; i < node.graphs.size() && !is_linear; ++i) note_roles(node.graphs[i], roles);
    }
  }

  Program& program_;
  std::vector<Rule> rules_ = make_rules();
};

}  // namespace

void fuse_patterns(Program& program) {
  const Fuser fuser(program);
  fuser.fuse(program.graph);
  fuser.mark_linear_weights();
}

}  // namespace ebb::detail::onnx
