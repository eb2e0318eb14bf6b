#pragma once

// The steps from a file to a Program, in their order.

#include <ebb/onnx/detail/program.hpp>
#include <ebb/onnx/detail/stored_tensor.hpp>

namespace ebb::detail::onnx {

using ReadTensor = std::function<Tensor(const StoredTensor&)>;

/// All the steps below.
Program load_program(const StoredModel& model, const std::vector<std::string>& outputs, const ReadTensor& read);

/// A tensor of the file that is still to be read.
struct Initializer {
  Slot slot;
  const StoredTensor* stored;
  /// It belongs to the main graph, and not to a subgraph or a Constant node.
  bool may_be_weight;
  /// If it is a weight that an exporter has stored as one with an equal other. Otherwise empty.
  std::string own_name{};
};

/// Resolves the names, inlines the functions and drops what the outputs do not need. It refuses what Ebb lacks.
std::vector<Initializer> lower(const StoredModel& model, const std::vector<std::string>& outputs, Program& program);

/// Makes a constant or a weight of each.
void read_initializers(const StoredGraph& graph, const std::vector<Initializer>& initializers, const ReadTensor& read,
                       Program& program);

/// Replaces the patterns that exporters spell out, and notes which weights can be quantized.
void fuse_patterns(Program& program);

/// Notes where each value is last read.
void plan_releases(Graph& graph);

}  // namespace ebb::detail::onnx
