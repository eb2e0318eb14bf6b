// Turns what a function does to memory into a graph of values. A view is a recipe, by which its value is derived again
// after a write, and a write to a view becomes a new value of the whole.

#include <algorithm>
#include <deque>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/graph/primitive_nodes.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/trace.hpp>
#include <unordered_map>

namespace ebb {

using namespace detail;

namespace {

constexpr std::string_view kTraceGraph = "trace_graph";
constexpr size_t kAbsent = TracedGraph::kAbsent;

std::string dotted_name(const NamePart* part) {
  std::string name;
  for (; part != nullptr && !part->text.empty(); part = part->parent.get())
    name.insert(0, name.empty() ? part->text : part->text + ".");
  return name;
}

/// Elements that one or more tensors show: a whole, or a view of another place.
struct Place {
  bool is_at(const Tensor& tensor) const {
    return storage == impl(tensor).storage.get() && array.address == impl(tensor).array.address &&
           same_geometry(array, impl(tensor).array);
  }

  Array array;
  const Storage* storage;
  Place* whole = nullptr;
  Place* parent = nullptr;
  TracedNode view{};
  size_t value = kAbsent;
  /// A whole counts its writes, and a view has the count at which it got its value.
  int64_t writes = 0;
  /// Of a whole: C++ code has put its values there, and no operation since.
  bool is_literal = false;
  /// Of a whole that the function has not made.
  Tensor outside{};
};

/// Weak pointers keep the addresses that serve as keys from being used again.
struct Memory {
  std::weak_ptr<Storage> storage;
  bool is_own;
  /// None if it was made within a node.
  std::vector<Place*> places{};
};

struct Handle {
  std::weak_ptr<TensorImpl> tensor;
  Place* place;
};

class GraphRecorder final : public Observer {
 public:
  TracedGraph record(const TensorsFunction& function, const Tensors& inputs) {
    Tensors copies;
    for (const Tensor& input : inputs) {
      check_defined(kTraceGraph, input);
      Place& place = add_whole(copies.emplace_back(input.clone()), true);
      graph_.inputs.push_back(place.value = add_value(place.array, true));
    }
    const TraceHook announces_views({}, {});
    const ObserverScope scope(this);
    for (const Tensor& output : function(copies)) {
      check(output.defined(), kTraceGraph, "the function's output ", graph_.outputs.size(), " is undefined");
      graph_.outputs.push_back(value_of(output));
    }
    return std::move(graph_);
  }

 private:
  bool is_frozen() const override { return false; }
  bool takes_nodes() const override { return !is_within_node_; }
  bool declines(const Primitive& primitive) const override {
    return !is_within_node_ && is_composed_in_graphs(primitive);
  }

  void on_new_storage(const Tensor& owner) override {
    is_within_node_ ? static_cast<void>(memory_of(owner, true)) : static_cast<void>(add_whole(owner, true));
  }

  void on_detach(const Tensor& original, const Tensor& detached) override {
    if (!is_within_node_) bind(detached, place_of(original));
  }

  void on_movement(const Call& call) override {
    // The results of the other movements have come about by writes.
    if (!is_within_node_ && impl(call.outputs[0]).storage == impl(call.inputs[0]).storage &&
        !std::holds_alternative<Concat>(std::get<Movement>(call.primitive).how))
      add_view(call.inputs[0], call.outputs[0], node_for(call));
  }

  void on_elements(const Tensor& tensor, Access access) override {
    if (is_within_node_) return;
    Place& whole = *place_of(tensor).whole;
    check(!varies_[whole.value], kTraceGraph,
          "the function reads values that depend on its inputs, and a graph would keep this run's; "
          "return the tensor, or choose with where()");
    if (access == Access::read || whole.outside.defined()) return;
    whole.is_literal = true;
    set(whole, kAbsent);
  }

  bool on_dispatch(const Call& call, Device /*device*/) override {
    const bool is_random = std::holds_alternative<Random>(call.primitive);  // whose second output is the generator
    for (size_t i = 0; i < (is_random ? 1 : call.outputs.size()); ++i) check_may_write(call.outputs[i]);
    // Host code without inputs may read its output, as a check does. That leaves the values as they were.
    const auto* host = std::get_if<HostCode>(&call.primitive);
    if (is_within_node_ || (host != nullptr && call.inputs.size() == 0 && call.outputs[0].dtype() == DType::boolean))
      return false;
    if (std::holds_alternative<Copy>(call.primitive) || std::holds_alternative<Transfer>(call.primitive)) {
      write(place_of(call.outputs[0]), copied(call.inputs[0], call.outputs[0]));
      return false;
    }
    TracedNode node = node_for(call);
    for (const Tensor& input : call.inputs) node.inputs.push_back(value_of(input));
    const bool varies = is_random || any_varies(node.inputs);
    const size_t count = is_random ? 1 : call.outputs.size();
    for (size_t i = 0; i < count; ++i)
      node.outputs.push_back(call.outputs[i].defined() ? add_value(array(call.outputs[i]), varies) : kAbsent);
    graph_.nodes.push_back(node);
    for (size_t i = 0; i < count; ++i) {
      if (call.outputs[i].defined()) write(place_of(call.outputs[i]), node.outputs[i]);
    }
    return false;
  }

  Tensors run_as_node(std::string_view op, const Tensors& inputs, const TracedAttributes& attributes,
                      const std::function<Tensors()>& compute) override {
    TracedNode node{.op = std::string(op), .attributes = attributes};
    if (op == "slice" && inputs.size() == 1) {
      Tensors results = within_node(compute);
      add_view(inputs[0], results.at(0), std::move(node));
      return results;
    }
    for (const Tensor& input : inputs) node.inputs.push_back(value_of(input));
    Tensors results = within_node(compute);
    for (Tensor& result : results) {
      if (!result.defined()) {
        node.outputs.push_back(kAbsent);
        continue;
      }
      // Each needs memory that nothing else shows.
      if (const Memory& memory = memory_of(result, false); !memory.is_own || !memory.places.empty())
        result = within_node([&] { return Tensors{result.clone()}; })[0];
      node.outputs.push_back(add_whole(result, true).value = add_value(array(result), any_varies(node.inputs)));
    }
    graph_.nodes.push_back(std::move(node));
    return results;
  }

  Tensors within_node(const std::function<Tensors()>& compute) {
    const std::unique_ptr<bool, void (*)(bool*)> restores(&(is_within_node_ = true), [](bool* flag) { *flag = false; });
    return compute();
  }

  void check_may_write(const Tensor& target) {
    if (!target.defined()) return;
    const Memory& memory = memory_of(target, false);
    if (!memory.is_own) {
      const std::string name = dotted_name(impl(base_of(target)).name.get());
      fail(kTraceGraph, "the function would write to ", name.empty() ? "a tensor that it has not made" : name,
           ", and a graph has no state; call eval() on a model, or pass the state in and return the new one");
    }
    check(!is_within_node_ || memory.places.empty(), kTraceGraph, "a trace_as() writes to a tensor from before it");
  }

  // Places

  Memory& memory_of(const Tensor& tensor, bool is_new) {
    check(!is_complex(tensor.dtype()), kTraceGraph, "a graph has no complex numbers");
    const std::shared_ptr<Storage>& storage = impl(tensor).storage;
    return memories_.try_emplace(storage.get(), Memory{storage, is_new}).first->second;
  }

  Place& bind(const Tensor& tensor, Place& place) {
    handles_.insert_or_assign(&impl(tensor), Handle{TensorAccess::pointer(tensor), &place});
    return place;
  }

  Place& add_place(const Tensor& tensor, bool is_new) {
    Place& place = places_.emplace_back(Place{array(tensor), impl(tensor).storage.get()});
    memory_of(tensor, is_new).places.push_back(&place);
    return bind(tensor, place);
  }

  Place& add_whole(const Tensor& tensor, bool is_own) {
    Place& place = add_place(tensor, is_own);
    place.whole = &place;
    if (!is_own) place.outside = tensor;
    return place;
  }

  void add_view(const Tensor& source, const Tensor& view, TracedNode recipe) {
    Place& parent = place_of(source);
    Place& place = add_place(view, false);
    place.whole = parent.whole;
    place.parent = &parent;
    place.view = std::move(recipe);
  }

  Place& place_of(const Tensor& tensor) {
    if (const auto known = handles_.find(&impl(tensor)); known != handles_.end() && known->second.place->is_at(tensor))
      return *known->second.place;
    const Memory& memory = memory_of(tensor, false);
    for (Place* place : memory.places) {
      const bool is_named_otherwise = impl(tensor).name && !memory.is_own;
      if (place->is_at(tensor) && !is_named_otherwise && (memory.is_own || place == place->whole))
        return bind(tensor, *place);
    }
    check(!memory.is_own, kTraceGraph, "the function uses a tensor from within a layer, as backward() does");
    return add_whole(tensor, false);
  }

  // Values

  size_t add_value(const Array& like, bool varies) {
    graph_.values.push_back({like.dtype, like.shape});
    varies_.push_back(varies);
    return graph_.values.size() - 1;
  }

  bool any_varies(const std::vector<size_t>& values) const {
    return std::ranges::any_of(values, [&](size_t value) { return varies_[value]; });
  }

  size_t add_node(TracedNode node, std::vector<size_t> inputs, const Array& result) {
    node.outputs = {add_value(result, any_varies(inputs))};
    node.inputs = std::move(inputs);
    return graph_.nodes.emplace_back(std::move(node)).outputs[0];
  }

  size_t filled(const Array& like, Scalar number) { return add_node({"full", {}, {}, {{"value", number}}}, {}, like); }

  size_t copied(const Tensor& source, const Tensor& target) {
    size_t value = value_of(source);
    if (source.dtype() != target.dtype()) value = add_node({"cast"}, {value}, {{}, target.dtype(), source.shape()});
    return source.shape() != target.shape() ? add_node({"expand"}, {value}, array(target)) : value;
  }

  /// The values that a whole has just now. One number all over is a fill, which other sizes can repeat.
  size_t snapshot(const Place& whole) {
    const ObserverScope unobserved(nullptr);
    const Tensor values = make_tensor(whole.array, memories_.at(whole.storage).storage.lock()).clone();
    if (const Tensor& earlier = graph_.values[whole.value].constant; earlier.defined() && equal(earlier, values))
      return whole.value;
    if (const Tensor first = values.flatten().slice(0, 0, 1); first.numel() == 1 && all(values == first).item<bool>())
      return filled(whole.array, is_integral(first.dtype()) ? Scalar(first.item<int64_t>()) : first.item<double>());
    const size_t value = add_value(whole.array, false);
    graph_.values[value].constant = values;
    return value;
  }

  size_t weight(const Tensor& tensor) {
    const size_t value = add_value(array(tensor), false);
    const NamePart* name = impl(tensor).name.get();
    graph_.values[value] = {tensor.dtype(), tensor.shape(), tensor, dotted_name(name),
                            name != nullptr && name->is_parameter};
    return value;
  }

  size_t value_of(const Tensor& tensor) { return tensor.defined() ? read(place_of(tensor)) : kAbsent; }

  size_t read(Place& place) {
    if (place.parent != nullptr) {
      const size_t source = read(*place.parent);
      if (place.value == kAbsent || place.writes != place.whole->writes)
        place.value = add_node(place.view, {source}, place.array);
      place.writes = place.whole->writes;
      return place.value;
    }
    // Whoever has the address may have written there, and a borrowed buffer may end with the function.
    const bool is_unnamed = place.outside.defined() && !impl(place.outside).name;
    if ((place.is_literal || is_unnamed) && place.storage->is_exposed()) {
      if (const size_t value = snapshot(place); value != place.value) set(place, value);
    } else if (place.value == kAbsent) {
      place.value = place.outside.defined() ? weight(place.outside) : snapshot(place);
    }
    return place.value;
  }

  static void set(Place& whole, size_t value) {
    whole.value = value;
    ++whole.writes;
  }

  void write(Place& place, size_t value) {
    Place& whole = *place.whole;
    check(!varies_[value] || !whole.storage->is_exposed(), kTraceGraph,
          "the function puts values that depend on its inputs where it has taken the address");
    if (place.parent == nullptr) {
      whole.is_literal = false;
      return set(whole, value);
    }
    write(*place.parent, parent_with(place, value));
    place.value = value;
    place.writes = whole.writes;
  }

  /// The value of a view's parent, once the view has this one.
  size_t parent_with(const Place& view, size_t value) {
    Place& parent = *view.parent;
    const std::string& op = view.view.op;
    if (op == "permute") {
      Dims back = row_major_order(parent.array.rank());
      for (int64_t dim = 0; const Scalar source : view.view.attributes[0].numbers) back[source.integer()] = dim++;
      return add_node({op, {}, {}, {{"dims", back}}}, {value}, parent.array);
    }
    if (op == "reshape" || op == "expand") {
      check(view.array.numel() == parent.array.numel(), kTraceGraph,
            "the function writes to a part of an expanded tensor");
      return add_node({"reshape"}, {value}, parent.array);
    }
    Place& whole = *view.whole;
    if (whole.value == kAbsent && !whole.is_literal) whole.value = filled(whole.array, 0);  // it was empty()
    return add_node({op + "_scatter", {}, {}, view.view.attributes}, {read(parent), value}, parent.array);
  }

  TracedGraph graph_{.values = {TracedValue{}}};
  /// For each value, whether it depends on an input or on chance.
  std::vector<bool> varies_{false};
  std::deque<Place> places_;
  std::unordered_map<const Storage*, Memory> memories_;
  std::unordered_map<const TensorImpl*, Handle> handles_;
  bool is_within_node_ = false;
};

}  // namespace

TracedGraph trace_graph(const TensorsFunction& function, const Tensors& inputs) {
  check(observer == nullptr, kTraceGraph, "it cannot run within a captured step or another trace");
  const NoGrad no_grad;
  return GraphRecorder().record(function, inputs);
}

}  // namespace ebb
