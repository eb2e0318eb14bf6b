#pragma once

#include <ebb/autograd/detail/hook_list.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/small_objects.hpp>

namespace ebb::detail {

class Node;

/// One output of a node: where a tensor's gradient goes. The node is null if the tensor needs none.
struct Edge {
  std::shared_ptr<Node> node;
  size_t output = 0;

  bool operator==(const Edge&) const = default;
};

Edge edge_of(const Tensor& tensor);
void attach(const Tensor& tensor, Edge edge);

/// What a node remembers of a tensor: its geometry, and its elements if asked. It holds no edge, so saving an
/// output makes no cycle.
class Snapshot {
 public:
  Snapshot(const Tensor& tensor, bool keep_elements);

  bool defined() const { return defined_; }
  /// Its data pointer is not to be used.
  const Array& geometry() const { return array_; }
  Device device() const { return device_; }

  /// The tensor again, joined to `edge` while gradients are on. Throws, for `op`, if it was overwritten or released.
  Tensor restore(std::string_view op, const Edge& edge) const;
  void release() { storage_.reset(); }
  /// Null unless the elements are kept.
  const std::shared_ptr<Storage>& storage() const { return storage_; }

 private:
  bool is_open_to_host() const { return device_ == Device::cpu && storage_->is_exposed(); }
  bool has_host_written() const;

  Array array_;
  std::shared_ptr<Storage> storage_;
  uint64_t version_ = 0;
  std::optional<uint64_t> fingerprint_;  // of elements that a caller has the address of
  Device device_ = Device::cpu;
  bool defined_;
};

/// One operation in a graph. Tensors own the nodes that made them, and nodes own those of their inputs.
class Node : public GradSlot, public std::enable_shared_from_this<Node> {
 public:
  struct Input {
    Input(const Tensor& tensor, bool keep_elements) : value(tensor, keep_elements), edge(edge_of(tensor)) {}

    Snapshot value;
    Edge edge;
  };

  /// Either changes the gradient of an output, or adds it to the grad() of a tensor.
  struct GradientHook {
    size_t output;
    std::function<Tensor(const Tensor&)> change;
    std::weak_ptr<TensorImpl> keeper{};
  };

  Node();
  ~Node() override;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  bool is_leaf() const override { return false; }
  std::shared_ptr<GradSlot> dead_end() const final;

  virtual std::string name() const = 0;

  /// Sets `gradients[i]` for each `wanted[i]` input, from the outputs' gradients, of which some may be undefined.
  /// A gradient may keep the broadcast shape or promoted dtype of the output.
  virtual void differentiate(std::span<const Tensor> upstream, const std::vector<bool>& wanted, Tensors& gradients) = 0;
  /// A shortcut for a first input whose gradient is mostly zeros: adds that to `total` in place, or returns false.
  virtual bool add_gradient_to(const Tensor& /*total*/, const Tensor& /*upstream*/) { return false; }
  /// Throws if no backward pass may come here.
  virtual void check_reachable() const {}
  /// Lets go of the saved elements.
  virtual void release();

  /// Whether this node takes and computes the gradients of `dtype` in f32. That is so for what f16 autocast has made,
  /// since gradients are often below the range of f16. Unlike a loss scale, it cannot overflow and cost a step.
  bool widens(DType dtype) const { return widens_ && dtype == DType::f16; }
  DType gradient_dtype(DType dtype) const { return widens(dtype) ? DType::f32 : dtype; }

  HookList<GradientHook>& hooks() { return hooks_; }
  /// On the complete gradients of the outputs.
  void run_hooks(std::span<Tensor> gradients, bool fills_grads) const;

  const SmallVector<Input>& inputs() const { return inputs_; }
  size_t output_count() const { return std::max<size_t>(outputs_.size(), 1); }
  /// Later nodes have larger numbers, so counting down visits every consumer before its producer.
  uint64_t sequence() const { return sequence_; }
  /// No node so far has this number or a larger one.
  static uint64_t next_sequence();

 protected:
  void add_input(const Tensor& tensor, bool keep_elements);
  void add_input(Input input);
  /// Widens gradients if the origin of this tensor does.
  void follow(const Input& tensor);
  /// A saved tensor, in the dtype of the gradients that it will meet.
  Tensor restored(const Snapshot& saved, std::string_view op, const Edge& edge) const;
  /// Makes this node the origin of `tensor`, unless that holds integers.
  void add_output(const Tensor& tensor, bool keep_elements);
  Edge output_edge(size_t index);

  const SmallVector<Snapshot>& outputs() const { return outputs_; }
  void reserve(size_t inputs, size_t outputs) {
    inputs_.reserve(inputs);
    outputs_.reserve(outputs);
  }

 private:
  SmallVector<Input> inputs_;
  SmallVector<Snapshot> outputs_;
  HookList<GradientHook> hooks_;
  uint64_t sequence_;
  bool widens_;
};

/// Whether nothing but this handle can see the elements, so that they may be kept or overwritten.
bool is_disposable(const Tensor& tensor);

}  // namespace ebb::detail
