#include <algorithm>
#include <ebb/autograd/detail/in_place.hpp>
#include <ebb/autograd/detail/node.hpp>
#include <ebb/autograd/function.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb {

namespace detail {

class FunctionNode final : public Node {
 public:
  explicit FunctionNode(std::unique_ptr<Function> function) : function_(std::move(function)) {}

  /// `results` are what forward() returned, and `outputs` the aliases of them that join the graph.
  void connect(const Tensors& arguments, const Tensors& results, const Tensors& outputs) {
    for (const Tensor& argument : arguments) add_input(argument, false);
    for (const Tensor& output : outputs) add_output(output, false);
    for (const Tensor& tensor : std::exchange(function_->to_save_, {})) {
      saved_.push_back({Snapshot(tensor, true), position_in(arguments, tensor), position_in(results, tensor)});
    }
  }

  void differentiate(std::span<const Tensor> upstream, const std::vector<bool>& wanted, Tensors& gradients) override {
    Tensors grad_outputs(upstream.begin(), upstream.end());
    for (size_t i = 0; i < grad_outputs.size(); ++i) {
      const Array& output = outputs()[i].geometry();
      if (!grad_outputs[i].defined())
        grad_outputs[i] = zeros(output.shape, {gradient_dtype(output.dtype), outputs()[i].device()});
    }
    wanted_ = wanted;
    function_->node_ = this;
    gradients = function_->backward(grad_outputs);

    const std::string name = function_->name();
    check(gradients.size() == inputs().size(), name, "backward() returned ", gradients.size(), " gradients for ",
          inputs().size(), " inputs");
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!wanted[i] || !gradients[i].defined()) continue;
      const Shape& shape = inputs()[i].value.geometry().shape;
      check(broadcasts_to(shape, gradients[i].shape()), name, "backward() returned a gradient of shape ",
            gradients[i].shape(), " for input ", i, " of shape ", shape);
    }
  }

  std::string name() const override { return function_->name(); }

  void release() override {
    for (Saved& saved : saved_) saved.value.release();
  }

  Tensors saved_tensors() {
    Tensors tensors;
    for (const Saved& saved : saved_) {
      Edge edge;
      if (saved.output) edge = output_edge(*saved.output);
      if (saved.input) edge = inputs()[*saved.input].edge;
      tensors.push_back(restored(saved.value, function_->name(), edge));
    }
    return tensors;
  }

  bool wants(size_t input) const {
    check(input < wanted_.size(), function_->name(), "there is no input ", input);
    return wanted_[input];
  }

 private:
  struct Saved {
    Snapshot value;
    std::optional<size_t> input;
    std::optional<size_t> output;
  };

  static std::optional<size_t> position_in(const Tensors& tensors, const Tensor& tensor) {
    const auto found = std::ranges::find_if(tensors, [&](const Tensor& other) { return same_tensor(tensor, other); });
    if (found == tensors.end()) return std::nullopt;
    return found - tensors.begin();
  }

  std::unique_ptr<Function> function_;
  std::vector<Saved> saved_;
  std::vector<bool> wanted_;
};

}  // namespace detail

using namespace detail;

Tensors Function::run(std::unique_ptr<Function> function, const Tensors& inputs) {
  const auto version_of = [](const Tensor& tensor) { return tensor.defined() ? impl(tensor).storage->version() : 0; };
  std::vector<uint64_t> versions;
  std::ranges::transform(inputs, std::back_inserter(versions), version_of);
  Tensors results;
  {
    const NoGrad no_grad;
    results = function->forward(inputs);
  }
  check(std::ranges::equal(inputs, versions, {}, version_of), function->name(),
        "forward() wrote to an input; clone() it first");
  check(!results.empty() && std::ranges::all_of(results, &Tensor::defined), function->name(),
        "forward() must return one or more defined tensors");

  // Aliases, because forward() may have returned an input or a tensor that it keeps.
  Tensors outputs;
  for (const Tensor& result : results) outputs.push_back(result.detach());
  mark_aliases(outputs, inputs);
  if (is_recorded(inputs)) std::make_shared<FunctionNode>(std::move(function))->connect(inputs, results, outputs);
  return outputs;
}

Tensors Function::saved_tensors() const {
  if (node_ == nullptr) fail(name(), "saved_tensors() is for backward()");
  return node_->saved_tensors();
}

bool Function::needs_input_grad(size_t input) const {
  if (node_ == nullptr) fail(name(), "needs_input_grad() is for backward()");
  return node_->wants(input);
}

}  // namespace ebb
