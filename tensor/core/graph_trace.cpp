// What the operations need of graph tracing. The recorder is in graph/, and only programs that trace link it.

#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/graph_trace.hpp>

namespace ebb {

using namespace detail;

TracedAttribute::TracedAttribute(std::string_view key, Scalar number) : name(key), numbers{number} {}
TracedAttribute::TracedAttribute(std::string_view key, std::span<const int64_t> list)
    : name(key), numbers(list.begin(), list.end()), is_list(true) {}
TracedAttribute::TracedAttribute(std::string_view key, std::span<const double> list)
    : name(key), numbers(list.begin(), list.end()), is_list(true) {}
TracedAttribute::TracedAttribute(std::string_view key, std::string_view words) : name(key), text(words) {}
TracedAttribute::TracedAttribute(const TracedAttribute& other) = default;
TracedAttribute& TracedAttribute::operator=(const TracedAttribute& other) = default;
TracedAttribute::~TracedAttribute() = default;

bool is_tracing_graph() { return observer != nullptr && observer->takes_nodes(); }

Tensors trace_as(std::string_view op, const Tensors& inputs, const TracedAttributes& attributes,
                 const std::function<Tensors()>& compute) {
  return is_tracing_graph() ? observer->run_as_node(op, inputs, attributes, compute) : compute();
}

Tensor trace_as(std::string_view op, const Tensors& inputs, const TracedAttributes& attributes,
                const std::function<Tensor()>& compute) {
  return trace_as(op, inputs, attributes, [&] { return Tensors{compute()}; })[0];
}

}  // namespace ebb
