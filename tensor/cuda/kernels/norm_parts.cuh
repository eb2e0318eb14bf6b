#pragma once

// What the kernels of Norm and of its gradient share. Each row or column needs two sums. A thread takes those in f32
// over a chunk of its elements, and adds up the chunks in f64.

#include <cmath>
#include <ebb/tensor/cuda/kernels/team.cuh>
#include <ebb/tensor/cuda/kernels/vectors.cuh>

namespace ebb::detail::cuda {

struct Sums {
  __device__ Sums operator+(const Sums& other) const { return {first + other.first, second + other.second}; }

  double first, second;
};

__device__ inline Vector<Sums> add_lanes(const Vector<Sums>& a, const Vector<Sums>& b) {
  return each_lane([&](int lane) { return a[lane] + b[lane]; });
}

/// Calls `visit(first, end)` for each chunk of `size` items of a thread's share of [0, count).
template <class Visit>
__device__ void for_each_chunk(const Share& share, int64_t count, int64_t size, const Visit& visit) {
  EBB_NO_UNROLL
  for (int64_t first = share.first; share.exists && first < count; first += size * share.step)
    visit(first, std::min(first + size * share.step, count));
}

/// Takes a mean off, and divides by a standard deviation.
template <class V>
struct Standardizer {
  Standardizer() = default;
  __device__ Standardizer(double mean, double variance, double eps)
      : high(static_cast<V>(mean)), low(std::isfinite(high) ? static_cast<V>(mean - high) : 0) {
    const double square = variance + eps;
    const bool fits = square > 0x1p-120 && square < 0x1p120;
    scale = fits ? 1 / std::sqrt(static_cast<V>(square)) : static_cast<V>(1 / std::sqrt(square));
  }

  __device__ V operator()(V x) const { return (x - high - low) * scale; }

  V high, low;  // the mean, in two parts
  V scale;
};

/// The shape and the statistics of a Norm.
struct NormLayout {
  NormLayout(const Norm& norm, const Array& source, const Array& statistics)
      : rows(source.shape[0]),
        columns(source.shape[1]),
        vectors(ceil_div(columns, kVector)),
        eps(norm.eps),
        centers(norm.centers),
        means(statistics.as<double>()),
        variances(means + statistics.shape[1]) {}

  Rounds by_rows() const { return {Teams::for_rows(rows, vectors), rows}; }
  /// A thread keeps to one vector of columns, so it works out their factors once.
  Rounds by_columns() const {
    const Teams teams = Teams::for_columns(vectors, rows);
    return {teams, vectors, teams.parts_for(vectors, rows, kRowsPerThread)};
  }
  Reduction<Vector<Sums>> column_sums(Workspace& workspace) const {
    return {Teams::for_columns(vectors, rows), vectors, rows, kRowsPerThread, workspace};
  }

  template <class V>
  __device__ Standardizer<V> standardizer(int64_t index) const {
    return {means[index], variances[index], eps};
  }
  template <class V>
  __device__ Vector<Standardizer<V>> standardizers(Stretch stretch) const {
    return each_lane([&](int lane) { return standardizer<V>(stretch.first + std::min(lane, stretch.count - 1)); });
  }

  static constexpr int64_t kRowsPerThread = 4;

  int64_t rows, columns, vectors;
  double eps;
  bool centers;
  double *means, *variances;
};

/// An absent weight counts as ones.
template <class V>
__device__ Vector<V> weights_of(const Vectors<V>& weight, const typename Vectors<V>::Fetched& fetched) {
  return weight.exists() ? weight.values(fetched) : each_lane([](int /*lane*/) { return V{1}; });
}

}  // namespace ebb::detail::cuda
