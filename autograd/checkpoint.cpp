#include <algorithm>
#include <ebb/autograd/checkpoint.hpp>
#include <ebb/autograd/detail/engine.hpp>
#include <ebb/autograd/detail/in_place.hpp>
#include <ebb/autograd/detail/leaf.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/fingerprint.hpp>
#include <ebb/tensor/core/write_log.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/ops/random_stream.hpp>
#include <set>

namespace ebb::detail {
namespace {

/// What one run of the function has recorded since `boundary`.
struct RecordedGraph {
  RecordedGraph(const Tensors& roots, uint64_t boundary) {
    std::set<std::pair<const Node*, size_t>> seen;
    std::vector<const Node*> pending;
    const auto visit = [&](const Node::Input& input) {
      if (const auto& storage = input.value.storage()) saved.emplace_back(storage, storage->version());
      const Node* node = input.edge.node.get();
      if (node == nullptr || !seen.emplace(node, input.edge.output).second) return;
      node->sequence() < boundary ? outside.push_back(input) : pending.push_back(node);
    };
    for (const Tensor& root : roots) visit(results.emplace_back(root, false));
    for (; !pending.empty(); ++operations) {
      const Node* node = pending.back();
      pending.pop_back();
      std::ranges::for_each(node->inputs(), visit);
    }
  }

  std::vector<Node::Input> results;
  std::vector<Node::Input> outside;  // where the graph reaches back before the boundary, in a fixed order
  std::vector<std::pair<std::weak_ptr<Storage>, uint64_t>> saved;  // with their versions; frozen weights among them
  size_t operations = 0;
};

/// A GPU may round differently from run to run, so only results on the CPU count.
std::vector<uint64_t> fingerprints_of(const Tensors& results) {
  std::vector<uint64_t> prints;
  for (const Tensor& result : results)
    prints.push_back(result.device() == Device::cpu ? fingerprint(elements(result, Access::read)) : 0);
  return prints;
}

/// What the first run of the function started from, where running changes it.
struct Start {
  Tensor random_state;
  WriteLog::Entries overwritten;  // such as a batch norm's running statistics
};

/// Goes back there for a scope, so that the second run sees what the first saw, and leaves no trace.
class Rewind {
 public:
  explicit Rewind(const Start& start) : present_{swap_random_state({}), {}} {
    for (const auto& [target, values, handle] : start.overwritten)
      present_.overwritten.push_back({target, handle != nullptr ? *handle : target.clone(), handle});
    go_to(start);
  }
  ~Rewind() { go_to(present_); }  // NOLINT(bugprone-exception-escape)
  Rewind(const Rewind&) = delete;
  Rewind& operator=(const Rewind&) = delete;

 private:
  static void go_to(const Start& state) {
    for (const auto& [target, values, handle] : state.overwritten) {
      if (handle != nullptr) {
        *handle = values;
      } else {
        target.copy_(values);
      }
    }
    swap_random_state(state.random_state);
  }

  Start present_;
};

class CheckpointNode final : public Node {
 public:
  CheckpointNode(std::function<Tensors()> function, Start start)
      : function_(std::move(function)), start_(std::move(start)) {}

  void connect(const Tensors& arguments, RecordedGraph graph, const Tensors& results, const Tensors& outputs) {
    for (const Input& result : graph.results) follow(result);
    saved_ = std::move(graph.saved);
    operations_ = graph.operations;
    fingerprints_ = fingerprints_of(results);
    for (const Tensor& argument : arguments) watched_.emplace_back(argument, true);
    for (Input& input : graph.outside) {
      if (input.edge.node->is_leaf())
        watched_.emplace_back(static_cast<const Leaf&>(*input.edge.node).variable(), true);
      add_input(std::move(input));
    }
    for (const Tensor& output : outputs) add_output(output, false);
  }

  std::string name() const override { return "checkpoint"; }

  void differentiate(std::span<const Tensor> upstream, const std::vector<bool>& wanted, Tensors& gradients) override {
    check(function_ != nullptr, "backward",
          "an earlier pass freed the checkpoint; pass {.retain_graph = true} to go through a graph twice");
    for (const Snapshot& tensor : watched_) tensor.restore("checkpoint", {});  // throws if it has changed
    for (const auto& [watched, version] : saved_) {
      const std::shared_ptr<Storage> storage = if_owned(watched);
      check(!storage || storage->version() == version, "backward",
            "a tensor that checkpoint used has since been overwritten in place");
    }
    differentiate_again(upstream, wanted, gradients);
    for (auto& [watched, version] : saved_) {  // rewinding wrote to some
      if (const std::shared_ptr<Storage> storage = if_owned(watched)) version = storage->version();
    }
  }

  void differentiate_again(std::span<const Tensor> upstream, const std::vector<bool>& wanted,
                           Tensors& gradients) const {
    const uint64_t boundary = next_sequence();
    const Rewind rewind(start_);
    const Tensors results = run_again();
    const RecordedGraph graph(results, boundary);
    check(results.size() == upstream.size() && graph.operations == operations_ &&
              std::ranges::equal(graph.outside, inputs(), {}, &Input::edge, &Input::edge) &&
              fingerprints_of(results) == fingerprints_,
          "checkpoint",
          "the function used other tensors the second time, or gave other values; pass those that change as its "
          "arguments, and "
          "do not freeze a module or change its mode before backward()");

    Tensors roots;
    Tensors seeds;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!upstream[i].defined() || !results[i].requires_grad()) continue;
      roots.push_back(results[i]);
      seeds.push_back(upstream[i]);
    }
    std::vector<Edge> targets(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) targets[i] = wanted[i] ? inputs()[i].edge : Edge();
    gradients = gradients_at(roots, seeds, targets, boundary, {.create_graph = is_grad_enabled()});
  }

  void release() override {
    Node::release();
    function_ = nullptr;
    watched_.clear();
    start_ = {};
  }

 private:
  Tensors run_again() const {
    const GradMode recording(true);
    const Autocast autocast(precision_);
    return function_();
  }

  std::function<Tensors()> function_;
  Start start_;
  AutocastOptions precision_{get_autocast_dtype(), is_autocast_enabled()};
  std::vector<Snapshot> watched_;
  decltype(RecordedGraph::saved) saved_;
  size_t operations_ = 0;
  std::vector<uint64_t> fingerprints_;
};

}  // namespace

Tensor kept_argument(const Tensor& argument) {
  if (!argument.defined() || !is_grad_enabled() || (argument.requires_grad() && argument.is_leaf())) return argument;
  Tensor kept = argument.detach();
  attach(kept, edge_of(argument));
  impl(kept).is_unlinked_alias = true;
  return kept;
}

/// The first run is recorded too, to learn which parameters it uses. Its graph is dropped on return.
Tensors checkpoint(std::function<Tensors()> function, const Tensors& arguments) {
  if (!is_grad_enabled()) return function();
  Start start{swap_random_state({}), {}};
  const uint64_t boundary = Node::next_sequence();
  Tensors results;
  {
    const WriteLog log;
    results = function();
    start.overwritten = log.entries();
  }
  for (const Tensor& result : results) check_defined("checkpoint", result);
  RecordedGraph graph(results, boundary);
  if (graph.outside.empty()) return results;

  Tensors outputs(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].requires_grad()) continue;
    results[i] = results[i].detach();
    outputs[i] = results[i];
  }
  mark_aliases(outputs, arguments);
  std::make_shared<CheckpointNode>(std::move(function), std::move(start))
      ->connect(arguments, std::move(graph), results, outputs);
  return results;
}

}  // namespace ebb::detail
