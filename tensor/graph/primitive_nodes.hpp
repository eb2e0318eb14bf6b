#pragma once

#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/graph_trace.hpp>

namespace ebb::detail {

/// The operation and the attributes by which a graph knows a primitive. Its inputs are the primitive's own, in order.
TracedNode node_for(const Call& call);

/// Whether a graph gets the composed form in its place, which spares each exporter an operation.
bool is_composed_in_graphs(const Primitive& primitive);

}  // namespace ebb::detail
