#pragma once

#include <array>
#include <ebb/tensor/tensor.hpp>
#include <functional>
#include <utility>

namespace ebb::detail {
class BatchSource;
}

namespace ebb::datasets {

/// Samples along the first dimension of each tensor. `auto [x, y] = batch` gives the inputs and the targets.
struct Batch {
  Tensor inputs;
  Tensor targets;
  /// Any further tensors, such as a mask or a weight for each sample.
  Tensors extras{};

  /// All `N` tensors in that order, as in `auto [x, y, mask] = batch.unpack<3>()`.
  template <size_t N>
  std::array<Tensor, N> unpack() const {
    static_assert(N >= 2, "a batch has its inputs and its targets");
    check_count(N);
    std::array<Tensor, N> all{inputs, targets};
    for (size_t i = 2; i < N; ++i) all[i] = extras[i - 2];
    return all;
  }

  /// For capture().
  friend auto bundled_members(const Batch& batch) { return std::tie(batch.inputs, batch.targets, batch.extras); }

  /// For structured bindings.
  template <size_t I>
  Tensor& get() {
    return I == 0 ? inputs : targets;
  }
  template <size_t I>
  const Tensor& get() const {
    return I == 0 ? inputs : targets;
  }

 private:
  void check_count(size_t count) const;
};
/// One of a batch, without its first dimension.
using Sample = Batch;

/// What turns stored inputs into those of a model.
using Transform = std::function<Tensor(const Tensor&)>;

/// Samples in memory, along the first dimension of each tensor.
struct TensorDataset {
  Tensor inputs;
  Tensor targets;
  /// If set, a Loader applies it to each batch of inputs. That lets images stay bytes until they are needed.
  Transform transform{};
  /// They become each batch's extras.
  Tensors extras{};

  int64_t size() const { return inputs.size(0); }
};

/// The two splits of a public data set.
struct TrainAndTest {
  TensorDataset train;
  TensorDataset test;
  /// The name of each label.
  std::vector<std::string> classes{};
};

/// A handle to any samples. Its copies and parts share them.
class Dataset {
 public:
  Dataset(TensorDataset tensors);
  /// Takes in a class of your own with `size()` and `Sample get(int64_t index)`, both const.
  template <class Source>
    requires(!std::derived_from<Source, Dataset>) && requires(const Source& source) {
      { source.size() } -> std::convertible_to<int64_t>;
      { source.get(int64_t{}) } -> std::convertible_to<Sample>;
    }
  Dataset(Source source)
      : size_(static_cast<int64_t>(source.size())),
        get_([shared = std::make_shared<const Source>(std::move(source))](int64_t index) {
          return shared->get(index);
        }) {}

  int64_t size() const { return size_; }
  /// Reads one sample, with any transforms applied.
  Sample get(int64_t index) const;

  /// The samples at these integer positions.
  [[nodiscard]] Dataset subset(const Tensor& indices) const;
  /// The same samples, with `transform` applied to each one's inputs whenever it is read.
  [[nodiscard]] Dataset map(Transform transform) const;

 private:
  friend class detail::BatchSource;

  int64_t size_;
  std::function<Sample(int64_t)> get_;
  std::optional<TensorDataset> tensors_;  // if whole batches can be picked from memory
  Tensor rows_;                           // of those tensors, if not all
};

/// Shuffles a dataset into parts, as torch.utils.data.random_split. The fractions add up to 1.
[[nodiscard]] std::vector<Dataset> random_split(const Dataset& dataset, const std::vector<double>& fractions,
                                                uint64_t seed);

}  // namespace ebb::datasets

template <>
struct std::tuple_size<ebb::datasets::Batch> : std::integral_constant<size_t, 2> {};
template <size_t I>
struct std::tuple_element<I, ebb::datasets::Batch> {
  using type = ebb::Tensor;
};
