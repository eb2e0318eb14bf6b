// The variance comes from a second pass over the centred values, so a large mean cancels nothing.

#include <cmath>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/parallel.hpp>
#include <ebb/tensor/detail/element.hpp>
#include <tuple>

namespace ebb::detail::cpu {
namespace {

/// Maps a value to a mean of 0 and a variance of 1. The mean is in two parts, since T could not hold all its digits.
template <class T>
struct Standardizer {
  Standardizer(double mean, double variance, double eps)
      : head(static_cast<T>(mean)),
        tail(static_cast<T>(mean - head)),
        scale(static_cast<T>(1 / std::sqrt(variance + eps))) {}
  T operator()(T x) const { return (x - head - tail) * scale; }

  T head, tail, scale;
};

template <class T>
class Normalizer {
 public:
  Normalizer(const Norm& norm, const Array& source, const Array* weight, const Array& statistics, Workspace& workspace)
      : norm_(norm),
        workspace_(workspace),
        rows_(source.shape[0]),
        columns_(source.shape[1]),
        x_(source.as<T>()),
        weight_(per_column(weight, 1)),
        means_(statistics.as<double>()),
        variances_(means_ + statistics.shape[1]) {}

  void forward(const Array* bias_or_null, T* y) {
    const T* bias = per_column(bias_or_null, 0);
    if (norm_.dim == 1) {
      for_each_row([&](int64_t row, int64_t at) {
        measure_row(row);
        const Standardizer<T> standard = standardizer(row);
        for (int64_t c = 0; c < columns_; ++c) y[at + c] = standard(x_[at + c]) * weight_[c] + bias[c];
      });
      return;
    }
    measure_columns();
    const Columns standard = column_standardizers();
    for_each_row([&](int64_t, int64_t at) {
#pragma omp simd
      for (int64_t c = 0; c < columns_; ++c) y[at + c] = standard(x_[at + c], c) * weight_[c] + bias[c];
    });
  }

  void backward(const T* g, T* dx, T* dweight, T* dbias) {
    auto* sums = workspace_.reserve<double>(2 * columns_);
    norm_.dim == 1 ? backward_rows(g, dx, sums) : backward_columns(g, dx, sums);
    std::copy_n(sums, columns_, dbias);
    std::copy_n(sums + columns_, columns_, dweight);
  }

 private:
  /// A Standardizer for each column, laid out for vectors.
  struct Columns {
    T operator()(T x, int64_t c) const { return (x - heads[c] - tails[c]) * scales[c]; }
    T *heads, *tails, *scales;
  };

  Standardizer<T> standardizer(int64_t index) const { return {means_[index], variances_[index], norm_.eps}; }

  Columns column_standardizers() {
    T* data = workspace_.reserve<T>(3 * columns_);
    const Columns all{data, data + columns_, data + 2 * columns_};
    for (int64_t c = 0; c < columns_; ++c) {
      const Standardizer<T> one = standardizer(c);
      std::tie(all.heads[c], all.tails[c], all.scales[c]) = std::tuple(one.head, one.tail, one.scale);
    }
    return all;
  }

  const T* per_column(const Array* array, T otherwise) {
    if (array != nullptr) return array->as<T>();
    T* values = workspace_.reserve<T>(columns_);
    std::fill_n(values, columns_, otherwise);
    return values;
  }

  /// Calls `visit(row, the offset of its start)`.
  template <class Visit>
  void for_each_row(const Visit& visit) const {
    parallel_for(rows_, threads_for(2 * rows_ * columns_, rows_), [&](Range range, int) {
      for (int64_t row = range.begin; row < range.end; ++row) visit(row, row * columns_);
    });
  }

  /// Adds up `width` totals, to which `add(row, offset, totals)` adds. The parts depend on the shape alone.
  template <class Add>
  void sum_over_rows(int64_t width, double* totals, const Add& add) {
    constexpr int64_t kRowsPerPart = 64;
    const int64_t parts = std::clamp<int64_t>(rows_ / kRowsPerPart, 1, 16);
    const int64_t stride = round_up(width, 8);
    auto* partial = workspace_.reserve<double>(parts * stride);
    parallel_for(parts, threads_for(2 * rows_ * width, parts), [&](Range range, int) {
      for (int64_t part = range.begin; part < range.end; ++part) {
        std::fill_n(partial + part * stride, width, 0);
        const Range own = share_of(rows_, parts, part);
        for (int64_t row = own.begin; row < own.end; ++row) add(row, row * columns_, partial + part * stride);
      }
    });
    std::fill_n(totals, width, 0);
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t i = 0; i < width; ++i) totals[i] += partial[part * stride + i];
    }
  }

  template <class Term>
  double mean_over_columns(const Term& term) const {
    double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
    for (int64_t c = 0; c < columns_; ++c) sum += term(c);
    return sum / static_cast<double>(columns_);
  }

  void measure_row(int64_t row) const {
    const T* x = x_ + row * columns_;
    const double mean = norm_.centers ? mean_over_columns([&](int64_t c) { return x[c]; }) : 0;
    means_[row] = mean;
    variances_[row] = mean_over_columns([&](int64_t c) { return (x[c] - mean) * (x[c] - mean); });
  }

  void measure_columns() {
    const auto average = [&](double* results, const auto& term) {
      sum_over_rows(columns_, results, [&](int64_t, int64_t at, double* sums) {
#pragma omp simd
        for (int64_t c = 0; c < columns_; ++c) sums[c] += term(x_[at + c], c);
      });
      for (int64_t c = 0; c < columns_; ++c) results[c] /= static_cast<double>(rows_);
    };
    average(means_, [](double x, int64_t) { return x; });
    average(variances_, [&](double x, int64_t c) { return (x - means_[c]) * (x - means_[c]); });
  }

  // In both, `totals` get each column's sum of g, and then of g times the standardized value.

  void backward_rows(const T* g, T* dx, double* totals) {
    sum_over_rows(2 * columns_, totals, [&](int64_t row, int64_t at, double* sums) {
      const Standardizer<T> standard = standardizer(row);
      const auto scaled = [&](int64_t c) { return g[at + c] * weight_[c]; };
      const auto shift = static_cast<T>(norm_.centers ? mean_over_columns(scaled) : 0);
      const auto slope = static_cast<T>(mean_over_columns([&](int64_t c) { return scaled(c) * standard(x_[at + c]); }));
#pragma omp simd
      for (int64_t c = 0; c < columns_; ++c) {
        const T z = standard(x_[at + c]);
        dx[at + c] = (scaled(c) - shift - z * slope) * standard.scale;
        sums[c] += g[at + c];
        sums[columns_ + c] += g[at + c] * z;
      }
    });
  }

  void backward_columns(const T* g, T* dx, double* totals) {
    const Columns standard = column_standardizers();
    sum_over_rows(2 * columns_, totals, [&](int64_t, int64_t at, double* sums) {
#pragma omp simd
      for (int64_t c = 0; c < columns_; ++c) {
        sums[c] += g[at + c];
        sums[columns_ + c] += g[at + c] * standard(x_[at + c], c);
      }
    });
    T* means = workspace_.reserve<T>(2 * columns_);
    for (int64_t i = 0; i < 2 * columns_; ++i) means[i] = static_cast<T>(totals[i] / static_cast<double>(rows_));
    for_each_row([&](int64_t, int64_t at) {
#pragma omp simd
      for (int64_t c = 0; c < columns_; ++c) {
        dx[at + c] =
            (g[at + c] - means[c] - standard(x_[at + c], c) * means[columns_ + c]) * standard.scales[c] * weight_[c];
      }
    });
  }

  Norm norm_;
  Workspace& workspace_;
  int64_t rows_, columns_;
  const T* x_;
  const T* weight_;
  double* means_;
  double* variances_;
};

}  // namespace

void run(const Norm& norm, const Operands& operands, Workspace& workspace) {
  visit_float(operands.in[0]->dtype, [&]<class T>(T) {
    Normalizer<T>(norm, *operands.in[0], operands.in[1], *operands.out[1], workspace)
        .forward(operands.in[2], operands.out[0]->as<T>());
  });
}

void run(const NormGrad& grad, const Operands& operands, Workspace& workspace) {
  visit_float(operands.in[0]->dtype, [&]<class T>(T) {
    Normalizer<T>(grad.norm, *operands.in[1], operands.in[2], *operands.in[3], workspace)
        .backward(operands.in[0]->as<T>(), operands.out[0]->as<T>(), operands.out[1]->as<T>(),
                  operands.out[2]->as<T>());
  });
}

}  // namespace ebb::detail::cpu
