#pragma once

#include <ebb/ebb.hpp>
#include <ebb/train/train.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {

/// A small classifier with its data, the same each time.
struct Problem {
  static datasets::TensorDataset seeded_data() {
    manual_seed(0);
    const Tensor inputs = randn({22, 4});
    return {inputs, argmax(inputs.slice(1, 0, 3), 1)};
  }

  explicit Problem(double dropout = 0) : model(nn::Linear(4, 8), nn::Tanh(), nn::Dropout(dropout), nn::Linear(8, 3)) {}

  datasets::Loader loader(int64_t batch_size) const { return datasets::Loader(data, {.batch_size = batch_size}); }
  Tensor weight() const { return model.parameters()[0].detach().clone(); }

  datasets::TensorDataset data = seeded_data();
  nn::Sequential model;
  optim::Adam optimizer{model.parameters(), {.lr = 0.05}};
};

}  // namespace ebb::test
