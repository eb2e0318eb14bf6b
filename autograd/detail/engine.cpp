#include <algorithm>
#include <ebb/autograd/detail/engine.hpp>
#include <ebb/autograd/detail/leaf.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/trace_span.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ranges>
#include <utility>

namespace ebb::detail {
namespace {

/// Undoes the broadcasting and promotion between an input and the gradient that a node gave for it.
Tensor conform(Tensor gradient, const Node::Input& input) {
  const Shape& shape = input.value.geometry().shape;
  if (is_complex(gradient.dtype()) && !is_complex(input.value.geometry().dtype)) gradient = real(gradient);
  if (gradient.shape() != shape) {
    Dims broadcast;
    for (int64_t dim = -gradient.dim(); dim < 0; ++dim) {
      if (dim < -shape.size() || shape[dim] != gradient.size(dim)) broadcast.push_back(dim);
    }
    gradient = sum(gradient, broadcast).reshape(shape);
  }
  return std::move(gradient).to(input.edge.node->gradient_dtype(input.value.geometry().dtype)).to(input.value.device());
}

Tensor checked_seed(std::string_view op, const Tensor& root, const Tensor& seed) {
  const Edge edge = edge_of(root);
  const DType dtype = edge.node ? edge.node->gradient_dtype(root.dtype()) : root.dtype();
  if (!seed.defined()) {
    check(!is_complex(dtype), op, "a complex tensor needs its gradient given; or take its real() or abs()");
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
    for (size_t i = 0; i < roots.size(); ++i) {
      Tensor seed = checked_seed(op, roots[i], seeds[i]);
      if (Task* task = find(edge_of(roots[i]))) add(gradients_of(*task)[edge_of(roots[i]).output], std::move(seed));
    }
  }

  void target_leaves() {
    fills_grads_ = true;
    for (Task& task : tasks_) task.is_target = task.node->is_leaf();
  }

  void target(const Edge& edge) {
    if (Task* task = find(edge)) task->is_target = true;
  }

  /// Runs the nodes that lead to a target, the latest first.
  void run() {
    for (Task& task : std::views::reverse(tasks_))
      task.runs = std::ranges::any_of(origins_of(task), [&](size_t origin) { return is_wanted(origin); });
    for (const Task& task : tasks_) {
      // An older node is the target of a pass within a pass, and the outer one runs its hooks.
      const bool is_reached = (task.runs || task.is_target) && task.sequence >= oldest_;
      if (is_reached && task.node->hooks().may_have_any()) task.node->run_hooks(gradients_of(task), fills_grads_);
      if (task.runs) run_node(task);
    }
  }

  Tensor gradient_at(const Edge& edge) {
    const Task* task = find(edge);
    return task != nullptr ? gradients_of(*task)[edge.output] : Tensor();
  }

  void hand_to_leaves() {
    for (const Task& task : std::views::reverse(tasks_)) {
      Tensor& gradient = gradients_of(task)[0];
      if (task.is_target && gradient.defined()) static_cast<Leaf*>(task.node)->accumulate(std::move(gradient));
    }
  }

 private:
  static constexpr size_t kNoTask = SIZE_MAX;

  struct Task {
    Node* node;
    uint64_t sequence;
    size_t first_gradient, gradient_count;
    size_t first_origin, origin_count = 0;
    bool is_target = false;
    bool runs = false;
  };

  /// From the newest node to the oldest, so that all edges to a node are in the heap before the first leaves it.
  void collect(TensorList roots) {
    struct Visit {
      uint64_t sequence;
      Node* node;
      size_t origin;  // where to note the node's task
    };
    constexpr size_t kUsualCount = 24;
    SmallVector<Visit> heap;
    heap.reserve(kUsualCount);
    tasks_.reserve(kUsualCount);
    origins_.reserve(2 * kUsualCount);
    const auto visit = [&](const Edge& edge) {
      origins_.push_back(kNoTask);
      if (!edge.node) return;
      heap.push_back({edge.node->sequence(), edge.node.get(), origins_.size() - 1});
      std::ranges::push_heap(heap, {}, &Visit::sequence);
    };
    for (const Tensor& root : roots) visit(edge_of(root));
    size_t gradient_count = 0;
    while (!heap.empty()) {
      std::ranges::pop_heap(heap, {}, &Visit::sequence);
      const auto [sequence, node, origin] = heap.back();
      heap.pop_back();
      const bool is_new = tasks_.empty() || tasks_.back().node != node;
      if (is_new) tasks_.push_back({node, sequence, gradient_count, node->output_count(), origins_.size()});
      origins_[origin] = tasks_.size() - 1;
      if (!is_new) continue;
      gradient_count += tasks_.back().gradient_count;
      if (sequence < oldest_) continue;
      node->check_reachable();
      tasks_.back().origin_count = node->inputs().size();
      for (const Node::Input& input : node->inputs()) visit(input.edge);
    }
    gradients_.resize(gradient_count);
  }

  Task* find(const Edge& edge) {
    if (!edge.node) return nullptr;
    const auto task = std::ranges::lower_bound(tasks_, edge.node->sequence(), std::greater(), &Task::sequence);
    return task != tasks_.end() && task->node == edge.node.get() ? &*task : nullptr;
  }

  /// The task that made each input.
  std::span<const size_t> origins_of(const Task& task) const {
    return std::span(origins_).subspan(task.first_origin, task.origin_count);
  }

  bool is_wanted(size_t origin) const { return origin != kNoTask && (tasks_[origin].is_target || tasks_[origin].runs); }

  std::span<Tensor> gradients_of(const Task& task) {
    return std::span(gradients_).subspan(task.first_gradient, task.gradient_count);
  }

  Tensor& total_for(const Task& task, size_t input) {
    return gradients_of(tasks_[origins_of(task)[input]])[task.node->inputs()[input].edge.output];
  }

  static void add(Tensor& total, Tensor gradient) {
    if (!total.defined()) {
      total = std::move(gradient);
    } else if (is_disposable(total)) {
      total += gradient;
    } else {
      total = total + gradient;
    }
  }

  bool adds_in_place(const Task& task, const Tensor& upstream) {
    if (!wanted_[0] || std::ranges::count(wanted_, true) > 1) return false;
    const Tensor& total = total_for(task, 0);
    return total.defined() && !is_traced() && is_disposable(total) && task.node->add_gradient_to(total, upstream);
  }

  void differentiate(Node& node, std::span<const Tensor> upstream) {
    if (!is_traced()) return node.differentiate(upstream, wanted_, results_);
    const std::string name = node.name();
    TraceSpan span(TraceEvent::Kind::gradient, name, upstream, {});
    node.differentiate(upstream, wanted_, results_);
    span.finish(results_);
  }

  void run_node(const Task& task) {
    const std::span inputs = task.node->inputs();
    const std::span<Tensor> upstream = gradients_of(task);
    if (std::ranges::none_of(upstream, &Tensor::defined)) return;
    wanted_.clear();
    for (const size_t origin : origins_of(task)) wanted_.push_back(is_wanted(origin));
    results_.resize(inputs.size());

    const Tensors asked_for = task.is_target ? Tensors(upstream.begin(), upstream.end()) : Tensors();  // not disposable
    if (!adds_in_place(task, upstream[0])) differentiate(*task.node, upstream);
    if (!task.is_target) {
      for (Tensor& gradient : upstream) gradient = Tensor();
    }
    if (!retains_graph_) task.node->release();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (wanted_[i] && results_[i].defined()) add(total_for(task, i), conform(std::move(results_[i]), inputs[i]));
    }
    results_.clear();
  }

  GradMode mode_;
  Autocast autocast_{{.enabled = false}};  // the forward pass has chosen the dtypes
  bool retains_graph_;
  bool fills_grads_ = false;
  uint64_t oldest_;
  SmallVector<Task> tasks_;  // newest first
  SmallVector<size_t> origins_;
  SmallVector<Tensor> gradients_;  // one for each output of each task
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
