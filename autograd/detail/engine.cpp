#include <algorithm>
#include <ebb/autograd/detail/engine.hpp>
#include <ebb/autograd/detail/leaf.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/trace_span.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/reduction.hpp>
#include <unordered_set>
#include <utility>

namespace ebb::detail {
namespace {

/// Undoes the broadcasting and promotion between an input and the gradient that a node gave for it.
Tensor conform(Tensor gradient, const Node::Input& input) {
  const Shape& shape = input.value.geometry().shape;
  if (gradient.shape() != shape) {
    Dims broadcast;
    for (int64_t dim = -gradient.dim(); dim < 0; ++dim) {
      if (dim < -shape.size() || shape[dim] != gradient.size(dim)) broadcast.push_back(dim);
    }
    gradient = sum(gradient, broadcast).reshape(shape);
  }
  return gradient.to(input.edge.node->gradient_dtype(input.value.geometry().dtype)).to(input.value.device());
}

Tensor checked_seed(std::string_view op, const Tensor& root, const Tensor& seed) {
  const Edge edge = edge_of(root);
  const DType dtype = edge.node ? edge.node->gradient_dtype(root.dtype()) : root.dtype();
  if (!seed.defined()) {
    check(root.numel() == 1, op, "a tensor of shape ", root.shape(),
          " needs its gradient given; or reduce it to one element");
    return ones_like(root, {dtype});
  }
  check(seed.shape() == root.shape(), op, "the gradient has shape ", seed.shape(), " but the tensor has ",
        root.shape());
  return seed.to(dtype).to(root.device());
}

class BackwardPass {
 public:
  /// Nodes older than `oldest` may be targets, but do not run.
  BackwardPass(std::string_view op, TensorList roots, TensorList seeds, const BackwardOptions& options,
               uint64_t oldest = 0)
      : mode_(options.create_graph),
        retains_graph_(options.retain_graph.value_or(options.create_graph)),
        oldest_(oldest) {
    collect(roots);
    for (size_t i = 0; i < roots.size(); ++i) add(edge_of(roots[i]), checked_seed(op, roots[i], seeds[i]));
  }

  void target_leaves() {
    for (Task& task : tasks_) task.is_target = task.node->is_leaf();
  }

  void target(const Edge& edge) {
    if (Task* task = find(edge)) task->is_target = true;
  }

  /// Runs the nodes that lead to a target, the latest first.
  void run() {
    for (Task& task : tasks_) {
      task.runs = task.sequence >= oldest_ && std::ranges::any_of(task.node->inputs(), [&](const Node::Input& input) {
                    return is_wanted(input.edge);
                  });
    }
    for (size_t i = tasks_.size(); i-- > 0;) {
      if (tasks_[i].runs) run_node(tasks_[i]);
    }
  }

  Tensor gradient_at(const Edge& edge) {
    const Task* task = find(edge);
    return task != nullptr ? gradients_of(*task)[edge.output] : Tensor();
  }

  void hand_to_leaves() {
    for (const Task& task : tasks_) {
      Tensor& gradient = gradients_of(task)[0];
      if (task.is_target && gradient.defined()) static_cast<Leaf*>(task.node)->accumulate(std::move(gradient));
    }
  }

 private:
  struct Task {
    Node* node;
    uint64_t sequence;
    size_t first_gradient = 0;
    bool is_target = false;
    bool runs = false;
  };

  void collect(TensorList roots) {
    std::unordered_set<const Node*> seen;
    const auto visit = [&](const Edge& edge) {
      Node* node = edge.node.get();
      if (node != nullptr && seen.insert(node).second) {
        tasks_.push_back({node, node->sequence()});
      }
    };
    for (const Tensor& root : roots) visit(edge_of(root));
    for (size_t next = 0; next < tasks_.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
      if (tasks_[next].sequence < oldest_) continue;
      tasks_[next].node->check_reachable();
      for (const Node::Input& input : tasks_[next].node->inputs()) visit(input.edge);
    }
    std::ranges::sort(tasks_, {}, &Task::sequence);
    size_t count = 0;
    for (Task& task : tasks_) task.first_gradient = std::exchange(count, count + task.node->output_count());
    gradients_.resize(count);
  }

  Task* find(const Edge& edge) {
    if (!edge.node) return nullptr;
    const auto task = std::ranges::lower_bound(tasks_, edge.node->sequence(), {}, &Task::sequence);
    return task != tasks_.end() && task->node == edge.node.get() ? &*task : nullptr;
  }

  bool is_wanted(const Edge& edge) {
    const Task* task = find(edge);
    return task != nullptr && (task->is_target || task->runs);
  }

  std::span<Tensor> gradients_of(const Task& task) {
    return std::span(gradients_).subspan(task.first_gradient, task.node->output_count());
  }

  void add(const Edge& edge, Tensor gradient) {
    const Task* task = find(edge);
    if (task == nullptr) return;
    Tensor& total = gradients_of(*task)[edge.output];
    if (!total.defined()) {
      total = std::move(gradient);
    } else if (is_disposable(total)) {
      total += gradient;
    } else {
      total = total + gradient;
    }
  }

  bool adds_in_place(Node& node, const Tensor& upstream) {
    if (node.inputs().size() != 1 || is_traced()) return false;
    const Edge& edge = node.inputs()[0].edge;
    const Tensor& total = gradients_of(*find(edge))[edge.output];
    return total.defined() && is_disposable(total) && node.add_gradient_to(total, upstream);
  }

  void differentiate(Node& node, std::span<const Tensor> upstream) {
    if (!is_traced()) return node.differentiate(upstream, wanted_, results_);
    const std::string name = node.name();
    TraceSpan span(TraceEvent::Kind::gradient, name, upstream, {});
    node.differentiate(upstream, wanted_, results_);
    span.finish(results_);
  }

  void run_node(const Task& task) {
    const std::vector<Node::Input>& inputs = task.node->inputs();
    const std::span<Tensor> upstream = gradients_of(task);
    if (std::ranges::none_of(upstream, &Tensor::defined)) return;
    wanted_.clear();
    for (const Node::Input& input : inputs) wanted_.push_back(is_wanted(input.edge));
    results_.assign(inputs.size(), Tensor());

    if (!adds_in_place(*task.node, upstream[0])) differentiate(*task.node, upstream);
    if (!task.is_target) std::ranges::fill(upstream, Tensor());
    if (!retains_graph_) task.node->release();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (wanted_[i] && results_[i].defined()) add(inputs[i].edge, conform(std::move(results_[i]), inputs[i]));
    }
    results_.clear();
  }

  GradMode mode_;
  Autocast autocast_{{.enabled = false}};  // the forward pass has chosen the dtypes
  bool retains_graph_;
  uint64_t oldest_;
  std::vector<Task> tasks_;  // oldest first
  Tensors gradients_;        // one for each output of each task
  std::vector<bool> wanted_;
  Tensors results_;
};

}  // namespace

void accumulate_gradients(TensorList roots, TensorList seeds, const BackwardOptions& options) {
  BackwardPass pass("backward", roots, seeds, options);
  pass.target_leaves();
  pass.run();
  pass.hand_to_leaves();
}

Tensors compute_gradients(TensorList roots, TensorList seeds, TensorList targets, const BackwardOptions& options) {
  uint64_t oldest = UINT64_MAX;
  std::vector<Edge> edges;
  for (const Tensor& target : targets) oldest = std::min(oldest, edges.emplace_back(edge_of(target)).node->sequence());
  Tensors gradients = gradients_at(roots, seeds, edges, oldest, options);
  const GradMode mode(options.create_graph);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) gradients[i] = gradients[i].to(targets[i].dtype());
  }
  return gradients;
}

Tensors gradients_at(TensorList roots, TensorList seeds, std::span<const Edge> targets, uint64_t boundary,
                     const BackwardOptions& options) {
  BackwardPass pass("grad", roots, seeds, options, boundary);
  for (const Edge& target : targets) pass.target(target);
  pass.run();
  Tensors gradients;
  for (const Edge& target : targets) gradients.push_back(pass.gradient_at(target));
  return gradients;
}

}  // namespace ebb::detail
