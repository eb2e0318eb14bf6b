#include <cmath>
#include <ebb/ml/detail/lloyd.hpp>
#include <ebb/ml/detail/samples.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/sets.hpp>
#include <ebb/tensor/sorting.hpp>
#include <ebb/tensor/statistics.hpp>
#include <utility>

namespace ebb::detail {
namespace {

/// From differences, so that a sample on its centre has exactly 0.
Tensor squared_errors(const Tensor& x, const Tensor& centres, const Tensor& labels) {
  Tensor errors = empty({x.size(0)}, {DType::f64});
  for_each_block(x.size(0), x.size(1), [&](int64_t begin, int64_t end) {
    const Tensor differences = index_select(centres, 0, labels.slice(0, begin, end));
    differences -= x.slice(0, begin, end);
    errors.slice(0, begin, end) = sum(differences *= differences, 1);
  });
  return errors;
}

/// Each cluster's sum and size. After the first steps few samples move, so only those are added and taken away.
class Members {
 public:
  Members(const Tensor& x, int64_t clusters)
      : x_(x),
        labels_(static_cast<size_t>(x.size(0)), -1),
        sums_(zeros({clusters, x.size(1)}, {DType::f64})),
        counts_(zeros({clusters}, {DType::i64})) {}

  /// Tells whether any sample has moved.
  bool assign(const Tensor& labels) {
    const std::span<const int64_t> next = labels.data<int64_t>();
    if (std::ranges::equal(next, labels_)) return false;
    for (size_t sample = 0; sample < next.size(); ++sample) {
      if (next[sample] != labels_[sample]) move(sample, next[sample]);
    }
    return true;
  }

  void fill_empty_clusters(const Tensor& centres, const Tensor& labels) {
    if (std::ranges::count(counts_.data<int64_t>(), 0) == 0) return;
    const Tensor clusters = nonzero(counts_ == 0).flatten();
    const auto [errors, samples] = topk(squared_errors(x_, centres, labels), clusters.size(0));
    for (int64_t i = 0; i < clusters.size(0) && errors[i].item<double>() > 0; ++i)
      move(static_cast<size_t>(samples[i].item<int64_t>()), clusters[i].item<int64_t>());
  }

  /// An empty cluster keeps its old centre.
  Tensor means(const Tensor& old) const {
    const Tensor counts = counts_.unsqueeze(1);
    return where(counts > 0, (sums_ / counts).to(old.dtype()), old);
  }

 private:
  void move(size_t sample, int64_t cluster) {
    if (labels_[sample] >= 0) add(sample, labels_[sample], -1);
    labels_[sample] = cluster;
    add(sample, cluster, 1);
  }

  void add(size_t sample, int64_t cluster, int sign) {
    const int64_t features = x_.size(1);
    double* sum = static_cast<double*>(sums_.data_ptr()) + cluster * features;
    visit_float(x_.dtype(), [&]<class T>(T) {
      const T* values = static_cast<const T*>(x_.data_ptr()) + static_cast<int64_t>(sample) * features;
      for (int64_t i = 0; i < features; ++i) sum[i] += sign * static_cast<double>(values[i]);
    });
    static_cast<int64_t*>(counts_.data_ptr())[cluster] += sign;
  }

  Tensor x_;
  std::vector<int64_t> labels_;
  Tensor sums_, counts_;
};

}  // namespace

Tensor nearest_centres(const Tensor& x, const Tensor& centres) {
  const Tensor lengths = squared_lengths(centres);
  Tensor labels = empty({x.size(0)}, {DType::i64});
  for_each_block(x.size(0), centres.size(0), [&](int64_t begin, int64_t end) {
    labels.slice(0, begin, end) =
        argmin(addmm(lengths, x.slice(0, begin, end), centres.transpose(0, 1), {.alpha = -2}), 1);
  });
  return labels;
}

Tensor draw_centres(const Tensor& x, const Tensor& lengths, int64_t count) {
  const auto distances_from = [&](const Tensor& rows) {
    const Tensor products = addmm(lengths, index_select(x, 0, rows), x.transpose(0, 1), {.alpha = -2});
    return relu(products + index_select(lengths, 0, rows).unsqueeze(1));
  };
  const int64_t trials = 2 + static_cast<int64_t>(std::log(count));
  Tensors chosen{randint(0, x.size(0), {1})};
  Tensor nearest = distances_from(chosen[0])[0];
  while (std::ssize(chosen) < count) {
    const Tensor running = cumsum(nearest.to(DType::f64), 0);
    const Tensor candidates =
        minimum(searchsorted(running, rand({trials}, {DType::f64}) * running[-1], {.right = true}), x.size(0) - 1);
    const Tensor outcomes = minimum(distances_from(candidates), nearest);
    const auto best = argmin(sum(outcomes, 1)).item<int64_t>();
    chosen.push_back(candidates.slice(0, best, best + 1));
    nearest = outcomes[best];
  }
  return index_select(x, 0, cat(chosen));
}

Clustering run_lloyd(const Tensor& x, Tensor centres, int64_t max_iterations, double least_move) {
  Members members(x, centres.size(0));
  Tensor labels = nearest_centres(x, centres);
  int64_t iterations = 0;
  while (iterations < max_iterations) {
    ++iterations;
    if (!members.assign(labels)) break;
    members.fill_empty_clusters(centres, labels);
    const Tensor previous = std::exchange(centres, members.means(centres));
    labels = nearest_centres(x, centres);
    if (sum(pow(centres - previous, 2)).item<double>() <= least_move) break;
  }
  return {centres, labels, sum(squared_errors(x, centres, labels)).item<double>(), iterations};
}

}  // namespace ebb::detail
