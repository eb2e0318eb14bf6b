#include <algorithm>
#include <ebb/nn/detail/resample.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail {
namespace {

/// The stretches along `dim` and `dim + 1`. A short one repeats its last element.
struct Gathered {
  Gathered(const Tensor& input, int64_t dim, int64_t outputs, const Stretches& stretch_of) {
    int64_t width = 0;
    for (int64_t output = 0; output < outputs; ++output) width = std::max(width, stretch_of(output).count);
    std::vector<int64_t> positions;
    std::vector<bool> repeats;
    std::vector<double> factors;
    bool tiles = width * outputs <= input.size(dim);
    for (int64_t output = 0; output < outputs; ++output) {
      const auto [first, count, weight] = stretch_of(output);
      tiles = tiles && first == output * width && count == width;
      factors.push_back(weight);
      for (int64_t i = 0; i < width; ++i) {
        positions.push_back(first + std::min(i, count - 1));
        repeats.push_back(i >= count);
      }
    }
    const Tensor picked =
        tiles ? input.slice(dim, 0, width * outputs) : index_select(input, dim, tensor(positions).to(input.device()));
    values = picked.unflatten(dim, {outputs, width});
    const auto along_dim = [&](Tensor table) {
      for (int64_t inner = dim + 1; inner < input.dim(); ++inner) table = table.unsqueeze(-1);
      return table.to(input.device());
    };
    weights = along_dim(tensor(factors, {input.dtype()}));
    if (std::ranges::count(repeats, true) > 0) is_repeat = along_dim(tensor(repeats).reshape({outputs, width}));
  }

  Tensor values, weights;
  Tensor is_repeat;  // undefined if none is
};

}  // namespace

Tensor sum_stretches(const Tensor& input, int64_t dim, int64_t outputs, const Stretches& stretch_of) {
  const auto [values, weights, is_repeat] = Gathered(input, dim, outputs, stretch_of);
  return sum(is_repeat.defined() ? where(is_repeat, 0, values) : values, dim + 1) * weights;
}

Tensor max_of_stretches(const Tensor& input, int64_t dim, int64_t outputs, const Stretches& stretch_of) {
  return max(Gathered(input, dim, outputs, stretch_of).values, dim + 1).values;
}

}  // namespace ebb::detail
