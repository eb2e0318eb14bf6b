#pragma once

#include <ebb/nn/linear.hpp>

namespace ebb::nn {

/// For GCNConv.
struct GCNConvOptions {
  /// Gives the added self-loops a weight of 2.
  bool improved = false;
  /// To the nodes that lack one. Only with `normalize`.
  bool add_self_loops = true;
  /// Divides each edge by the roots of its two nodes' degrees.
  bool normalize = true;
  bool bias = true;
};

/// Kipf and Welling's graph convolution, with the arguments and weight names of PyTorch Geometric.
class GCNConv : public HookedModule {
 public:
  GCNConv(int64_t in_channels, int64_t out_channels, const GCNConvOptions& options = {});

  /// x is [nodes, in_channels]. Each column of edge_index [2, edges] goes from one node to another, so list an
  /// undirected edge both ways. The weights [edges] default to 1.
  [[nodiscard]] Tensor operator()(const Tensor& x, const Tensor& edge_index, const Tensor& edge_weight = {}) const;

  /// [out_channels] or undefined. `lin` has the weight, and no bias.
  const Tensor& bias;
  Linear& lin;

 private:
  [[nodiscard]] Tensor propagate(const Tensor& x, const Tensor& edge_index, const Tensor& edge_weight) const;

  GCNConvOptions options_;
};

}  // namespace ebb::nn
