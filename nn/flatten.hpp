#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For Flatten.
struct FlattenOptions {
  int64_t start_dim = 1;
  int64_t end_dim = -1;
};

/// Tensor::flatten as a layer. By default it keeps the batch dimension.
class Flatten : public HookedModule {
 public:
  explicit Flatten(const FlattenOptions& options = {}) : options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const {
    return hooked([this](const Tensor& input) { return input.flatten(options_.start_dim, options_.end_dim); }, x);
  }

 private:
  FlattenOptions options_;
};

}  // namespace ebb::nn
