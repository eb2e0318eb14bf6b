// Variances come from values that have been centred, so a large mean cancels nothing.

#include <cmath>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/norm.hpp>
#include <tuple>

namespace ebb::detail::cpu {
namespace {

template <class T>
class Normalizer {
 public:
  Normalizer(const Norm& norm, const Array& source, const Array* weight, const Array& statistics,
             const Epilogue* epilogue, Workspace& workspace)
      : norm_(norm),
        epilogue_(epilogue),
        workspace_(workspace),
        rows_(source.shape[0]),
        columns_(source.shape[1]),
        block_rows_(std::clamp<int64_t>(kBlockElements / columns_, norm.dim == 0 ? 8 : 1, 64)),
        x_(source.as<T>()),
        weight_(per_column(weight, 1)),
        means_(statistics.as<double>()),
        variances_(means_ + statistics.shape[1]) {}

  void forward(const Array* bias_or_null, T* y) {
    const T* bias = per_column(bias_or_null, 0);
    if (norm_.dim == 0) measure_columns();
    const Standard<const T*> standard = norm_.dim == 0 ? column_standards() : Standard<const T*>();
    for_each_block([&](Range rows) {
      if (norm_.dim == 0) kernels_.apply_to_columns(block(rows), standard, bias, y + rows.begin * columns_);
      if (norm_.dim == 1) standardize_rows(rows, bias, y);
      finish(rows);
    });
  }

  void backward(const T* g, T* dx, T* dweight, T* dbias, bool needs_columns) {
    if (norm_.dim == 1 && !needs_columns)
      return for_each_block([&](Range rows) { differentiate_rows(rows, g, dx, nullptr); });
    const double* sums = norm_.dim == 1 ? backward_rows(g, dx) : backward_columns(g, dx);
    std::copy_n(sums, columns_, dbias);
    std::copy_n(sums + columns_, columns_, dweight);
  }

 private:
  static constexpr int64_t kBlockElements = 4096;

  NormRows<T> block(Range rows) const { return {x_ + rows.begin * columns_, rows.size(), columns_, weight_}; }

  void finish(Range rows) const {
    if (epilogue_ != nullptr) epilogue_->run({rows.begin * columns_, rows.end * columns_});
  }

  Standard<T> standard_of(int64_t index) const {
    const auto head = static_cast<T>(means_[index]);
    return {head, static_cast<T>(means_[index] - head), static_cast<T>(1 / std::sqrt(variances_[index] + norm_.eps))};
  }

  Standard<const T*> column_standards() {
    T* heads = workspace_.reserve<T>(3 * columns_);
    T* tails = heads + columns_;
    T* scales = tails + columns_;
    for (int64_t c = 0; c < columns_; ++c) {
      const Standard<T> one = standard_of(c);
      std::tie(heads[c], tails[c], scales[c]) = std::tuple(one.head, one.tail, one.scale);
    }
    return {heads, tails, scales};
  }

  const T* per_column(const Array* array, T otherwise) {
    if (array != nullptr) return array->as<T>();
    T* values = workspace_.reserve<T>(columns_);
    std::fill_n(values, columns_, otherwise);
    return values;
  }

  template <class Visit>
  void blocks_of(Range rows, const Visit& visit) const {
    for (int64_t row = rows.begin; row < rows.end; row += block_rows_)
      visit(Range{row, std::min(row + block_rows_, rows.end)});
  }

  template <class Visit>
  void for_each_block(const Visit& visit) const {
    parallel_for(rows_, threads_for(rows_ * columns_, rows_), [&](Range rows, int) { blocks_of(rows, visit); });
  }

  /// Two totals for each column, to which `add(rows, room for three values a column, totals)` adds a block.
  /// The parts depend on the shape alone.
  template <class Add>
  const double* sum_over_blocks(const Add& add) {
    const int64_t parts = std::clamp<int64_t>(std::min(rows_ / 16, rows_ * columns_ / kBlockElements), 1, 16);
    const int64_t stride = round_up(3 * columns_, 16);
    auto* totals = workspace_.reserve<double>(parts * stride);
    auto* room = workspace_.reserve<T>(parts * stride);
    parallel_for(parts, threads_for(rows_ * columns_, parts), [&](Range range, int) {
      for (int64_t part = range.begin; part < range.end; ++part) {
        std::fill_n(totals + part * stride, 2 * columns_, 0);
        blocks_of(share_of(rows_, parts, part),
                  [&](Range rows) { add(rows, room + part * stride, totals + part * stride); });
      }
    });
    for (int64_t part = 1; part < parts; ++part) add_sums(totals + part * stride, totals);
    return totals;
  }

  template <class Sum>
  void add_sums(const Sum* sums, double* totals) const {
    for (int64_t i = 0; i < 2 * columns_; ++i) totals[i] += sums[i];
  }

  /// Where squares may have left the range of T, this takes one row's or column's statistics again in double.
  void remeasure_if_extreme(int64_t index, const T* x, int64_t count, int64_t stride) const {
    constexpr double kLeastSafe = 1e-30;
    if (std::isfinite(variances_[index]) && variances_[index] + norm_.eps > kLeastSafe) return;
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < count && norm_.centers; ++i) sum += x[i * stride];
    const double mean = sum / static_cast<double>(count);
    for (int64_t i = 0; i < count; ++i) squares += (x[i * stride] - mean) * (x[i * stride] - mean);
    means_[index] = mean;
    variances_[index] = squares / static_cast<double>(count);
  }

  /// In two loops, since each row's statistics take long to come out of the pipeline.
  void standardize_rows(Range rows, const T* bias, T* y) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const auto [mean, variance] = kernels_.measure_row(x_ + row * columns_, columns_, norm_.centers);
      means_[row] = mean;
      variances_[row] = variance;
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      remeasure_if_extreme(row, x_ + row * columns_, columns_, 1);
      kernels_.apply_to_row(block({row, row + 1}), standard_of(row), bias, y + row * columns_);
    }
  }

  /// The totals are of deviations from the first row, in double.
  void measure_columns() {
    const double* totals = sum_over_blocks([&](Range rows, T* results, double* sums) {
      kernels_.measure_columns(block(rows), results);
      const auto count = static_cast<double>(rows.size());
#pragma omp simd
      for (int64_t c = 0; c < columns_; ++c) {
        const double shift = static_cast<double>(results[c]) - x_[c];
        const double sum = results[columns_ + c];
        sums[c] += sum + count * shift;
        sums[columns_ + c] += results[2 * columns_ + c] + shift * (2 * sum + count * shift);
      }
    });
    for (int64_t c = 0; c < columns_; ++c) {
      const double shift = totals[c] / static_cast<double>(rows_);
      means_[c] = x_[c] + shift;
      variances_[c] = std::max(totals[columns_ + c] / static_cast<double>(rows_) - shift * shift, 0.0);
      remeasure_if_extreme(c, x_ + c, rows_, columns_);
    }
  }

  void differentiate_rows(Range rows, const T* g, T* dx, T* sums) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      kernels_.differentiate_row(block({row, row + 1}), standard_of(row), norm_.centers, g + row * columns_,
                                 dx + row * columns_, sums);
    }
    finish(rows);
  }

  // Both return each column's sum of g, and then of g times the standardized value.

  const double* backward_rows(const T* g, T* dx) {
    return sum_over_blocks([&](Range rows, T* sums, double* totals) {
      std::fill_n(sums, 2 * columns_, T{0});
      differentiate_rows(rows, g, dx, sums);
      add_sums(sums, totals);
    });
  }

  const double* backward_columns(const T* g, T* dx) {
    const Standard<const T*> standard = column_standards();
    const double* totals = sum_over_blocks([&](Range rows, T* sums, double* own_totals) {
      kernels_.sum_columns(block(rows), standard, g + rows.begin * columns_, sums);
      add_sums(sums, own_totals);
    });
    T* means = workspace_.reserve<T>(2 * columns_);
    for (int64_t i = 0; i < 2 * columns_; ++i) means[i] = static_cast<T>(totals[i] / static_cast<double>(rows_));
    for_each_block([&](Range rows) {
      kernels_.differentiate_columns(block(rows), standard, g + rows.begin * columns_, means,
                                     dx + rows.begin * columns_);
      finish(rows);
    });
    return totals;
  }

  Norm norm_;
  const Epilogue* epilogue_;
  Workspace& workspace_;
  const NormKernels<T>& kernels_ = norm_kernels<T>();
  int64_t rows_, columns_, block_rows_;
  const T* x_;
  const T* weight_;
  double* means_;
  double* variances_;
};

}  // namespace

void run(const Norm& norm, const Operands& operands, Workspace& workspace) {
  visit_float(operands[Norm::source].dtype, [&]<class T>(T) {
    Normalizer<T>(norm, operands[Norm::source], operands[Norm::weight], operands[Norm::statistics], operands.epilogue,
                  workspace)
        .forward(operands[Norm::bias], operands[Norm::result].as<T>());
  });
}

void run(const NormGrad& grad, const Operands& operands, Workspace& workspace) {
  visit_float(operands[NormGrad::upstream].dtype, [&]<class T>(T) {
    Normalizer<T>(grad.norm, operands[NormGrad::source], operands[NormGrad::weight], operands[NormGrad::statistics],
                  operands.epilogue, workspace)
        .backward(operands[NormGrad::upstream].as<T>(), operands[NormGrad::source_grad].as<T>(),
                  operands[NormGrad::weight_grad].as<T>(), operands[NormGrad::bias_grad].as<T>(), grad.needs_columns);
  });
}

}  // namespace ebb::detail::cpu
