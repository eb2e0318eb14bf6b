#pragma once

#include "cuda/compare.hpp"

namespace ebb::test {

using cuda::FastPath;
using Function = std::function<Tensors(const Tensors&)>;

/// Turns a fast path off for a scope.
class Without {
 public:
  explicit Without(FastPath path) : path_(path) { cuda::set_fast_path(path, false); }
  ~Without() { cuda::set_fast_path(path_, true); }
  Without(const Without&) = delete;
  Without& operator=(const Without&) = delete;

 private:
  FastPath path_;
};

/// What `action` adds to a path's counts.
cuda::FastPathStats counts_of(FastPath path, const std::function<void()>& action);

struct PathOptions {
  /// As a share of each tensor's largest finite magnitude.
  double tolerance = 0;
  /// Whether `f` runs as a captured step, which most fusions need.
  bool captures = false;
  /// If not, a library may leave the work to the plain path.
  bool must_be_taken = true;
};

/// With the path and without it, the GPU gives the CPU's results of `f`, and its gradients of the first result.
void expect_path(FastPath path, const Function& f, const Tensors& inputs, const PathOptions& options = {});

/// Variables of normal numbers.
Tensors normal_variables(const std::vector<Shape>& shapes, DType dtype);

}  // namespace ebb::test
