#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb::datasets {

/// Samples in memory, along the first dimension of both tensors.
struct TensorDataset {
  Tensor inputs;
  Tensor targets;
  /// If set, a Loader applies it to each batch of inputs. That lets images stay bytes until they are needed.
  std::function<Tensor(const Tensor&)> transform{};

  int64_t size() const { return inputs.size(0); }
};

struct TrainAndTest {
  TensorDataset train;
  TensorDataset test;
};

}  // namespace ebb::datasets
