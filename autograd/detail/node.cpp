#include <ebb/autograd/detail/node.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/fingerprint.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb::detail {
namespace {

std::atomic<uint64_t> node_count = 0;

class DeadEnd final : public Node {
 public:
  std::string name() const override { return "capture"; }
  void differentiate(std::span<const Tensor> /*upstream*/, const std::vector<bool>& /*wanted*/,
                     Tensors& /*gradients*/) override {}
  void check_reachable() const override {
    fail("backward",
         "no gradient passes into or out of a frozen captured step; run the forward and the backward pass both inside "
         "it, or detach() the tensor");
  }
};

}  // namespace

Edge edge_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {std::static_pointer_cast<Node>(slot_of(tensor)), impl(tensor).slot_output};
}

void attach(const Tensor& tensor, Edge edge) {
  impl(tensor).grad_slot = std::move(edge.node);
  impl(tensor).slot_output = edge.output;
}

Snapshot::Snapshot(const Tensor& tensor, bool keep_elements)
    : array_(tensor.defined() ? array(tensor) : Array()), defined_(tensor.defined()) {
  if (!defined_) return;
  const TensorImpl& source = impl(tensor);
  device_ = source.storage->device();
  version_ = source.storage->version();
  if (!keep_elements) return;
  storage_ = source.storage;
  storage_->note_saved();
  if (is_open_to_host()) fingerprint_ = fingerprint(located(array_, *storage_));
}

bool Snapshot::has_host_written() const {
  if (!is_open_to_host()) return false;
  return fingerprint_ ? fingerprint_ != fingerprint(located(array_, *storage_))
                      : storage_->has_changed_since_exposure();
}

Tensor Snapshot::restore(std::string_view op, const Edge& edge) const {
  if (!defined_) return {};
  check(storage_ != nullptr, "backward", "an earlier pass freed the tensors that ", op,
        " saved; pass {.retain_graph = true} to go through a graph twice, or detach() a state that is carried over");
  check(storage_->version() == version_, "backward", "a tensor of shape ", array_.shape, " that ", op,
        " saved has since been overwritten in place");
  check(!has_host_written(), "backward", "a tensor of shape ", array_.shape, " that ", op,
        " saved has since been overwritten through a pointer; clone() it, or write after backward()");
  Tensor tensor = make_tensor(array_, storage_);
  if (is_grad_enabled()) attach(tensor, edge);
  return tensor;
}

Node::Node()
    : sequence_(node_count.fetch_add(1, std::memory_order_relaxed)), widens_(get_autocast_dtype() == DType::f16) {}

uint64_t Node::next_sequence() { return node_count.load(std::memory_order_relaxed); }

Node::~Node() {
  // A long chain would overflow the stack if each node destroyed the next, so the first one unlinks them all.
  SmallVector<std::shared_ptr<Node>> unlinked;
  const auto unlink = [&](Node& node) {
    for (Input& input : node.inputs_) {
      if (input.edge.node) unlinked.push_back(std::move(input.edge.node));
    }
  };
  unlink(*this);
  while (!unlinked.empty()) {
    const std::shared_ptr<Node> node = std::move(unlinked.back());
    unlinked.pop_back();
    if (node.use_count() == 1) unlink(*node);
  }
}

std::shared_ptr<GradSlot> Node::dead_end() const { return std::make_shared<DeadEnd>(); }

void Node::release() {
  for (Input& input : inputs_) input.value.release();
  for (Snapshot& output : outputs_) output.release();
}

void Node::add_input(const Tensor& tensor, bool keep_elements) { follow(inputs_.emplace_back(tensor, keep_elements)); }

void Node::add_input(Input input) { follow(inputs_.emplace_back(std::move(input))); }

void Node::follow(const Input& tensor) {
  const Node* origin = tensor.edge.node.get();
  widens_ = widens_ || (origin != nullptr && origin->widens(tensor.value.geometry().dtype) && !origin->is_leaf());
}

Tensor Node::restored(const Snapshot& saved, std::string_view op, const Edge& edge) const {
  Tensor tensor = saved.restore(op, edge);
  if (saved.defined() && widens(saved.geometry().dtype)) return tensor.to(DType::f32);
  return tensor;
}

void Node::add_output(const Tensor& tensor, bool keep_elements) {
  outputs_.emplace_back(tensor, keep_elements);
  if (tensor.defined()) attach(tensor, output_edge(outputs_.size() - 1));
}

Edge Node::output_edge(size_t index) {
  if (is_integral(outputs_[index].geometry().dtype)) return {};
  return {shared_from_this(), index};
}

bool is_disposable(const Tensor& tensor) {
  return !is_grad_enabled() && !tensor.requires_grad() && TensorAccess::pointer(tensor).use_count() == 1 &&
         owns_elements_alone(tensor) && impl(tensor).storage->owns_memory() &&
         !is_expanded(tensor.shape(), tensor.strides()) && !is_failed_view(tensor);
}

}  // namespace ebb::detail
