#include <ebb/tensor/cpu/norm_blocks.hpp>
#include <tuple>

namespace ebb::detail::cpu {
namespace {

// Going backward, both return each column's sum of g, and then of g times the standardized value.

template <class T>
class RowNorm : NormBlocks<T> {
 public:
  using NormBlocks<T>::NormBlocks;

  /// In two loops, since each row's statistics take long to come out of the pipeline.
  void forward() const {
    this->for_each_block([&](Own own) {
      const NormRows<T> block = this->read(own);
      for (int64_t i = 0; i < block.rows; ++i) {
        const auto [mean, variance] = this->kernels.measure_row(row_of(block, i).x, block.columns, this->norm.centers);
        this->means[own.rows.begin + i] = mean;
        this->variances[own.rows.begin + i] = variance;
      }
      T* y = this->place(own);
      for (int64_t i = 0, row = own.rows.begin; i < block.rows; ++i, ++row) {
        this->remeasure_if_extreme(row, {row, row + 1}, {0, block.columns});
        this->kernels.apply_to_row(row_of(block, i), this->standard_of(row), this->bias, y + i * block.columns);
      }
      this->write(own);
    });
  }

  const double* backward(bool needs_columns) const {
    if (!needs_columns) {
      this->for_each_block([&](Own own) { differentiate(own, nullptr); });
      return nullptr;
    }
    return this->sum_over_blocks([&](Own own, T* sums, double* totals) {
      std::fill_n(sums, 2 * this->columns, T{0});
      differentiate(own, sums);
      this->add_sums(sums, totals);
    });
  }

 private:
  using Own = NormBlocks<T>::Own;

  static NormRows<T> row_of(const NormRows<T>& block, int64_t i) {
    return {block.x + i * block.columns, 1, block.columns, block.weight};
  }

  void differentiate(Own own, T* sums) const {
    const NormRows<T> block = this->read(own);
    const T* g = this->read_upstream(own);
    T* dx = this->place(own);
    for (int64_t i = 0; i < block.rows; ++i) {
      this->kernels.differentiate_row(row_of(block, i), this->standard_of(own.rows.begin + i), this->norm.centers,
                                      g + i * block.columns, dx + i * block.columns, sums);
    }
    this->write(own);
  }
};

/// Each sample has statistics for each group of its columns.
template <class T>
class ColumnNorm : NormBlocks<T> {
 public:
  using NormBlocks<T>::NormBlocks;

  void forward() const {
    measure();
    const T* standards = list_standards();
    this->for_each_block([&](Own own) {
      this->kernels.apply_to_columns(this->read(own), standard_for(own, standards), this->bias, this->place(own));
      this->write(own);
    });
  }

  const double* backward(bool /*needs_columns*/) const {
    const T* standards = list_standards();
    double* totals = this->sum_over_blocks([&](Own own, T* sums, double* own_totals) {
      this->kernels.sum_columns(this->read(own), standard_for(own, standards), this->read_upstream(own), sums);
      this->add_sums(sums, own_totals);
    });
    T* means = this->workspace.template reserve<T>(2 * samples_ * columns_);
    for_each_group([&](int64_t sample, Range group, int64_t /*index*/) {
      for (const int64_t first : {int64_t{0}, columns_}) {
        const double* sums = totals + sample * this->totals_stride() + first;
        double sum = 0;
        for (int64_t c = group.begin; c < group.end; ++c) sum += sums[c] * this->weight[c];
        std::fill_n(means + 2 * sample * columns_ + first + group.begin, group.size(), static_cast<T>(sum / count_));
      }
    });
    this->for_each_block([&](Own own) {
      this->kernels.differentiate_columns(this->read(own), standard_for(own, standards), this->read_upstream(own),
                                          means + 2 * sample_of(own) * columns_, this->place(own));
      this->write(own);
    });
    for (int64_t sample = 1; sample < samples_; ++sample)
      this->add_sums(totals + sample * this->totals_stride(), totals);
    return totals;
  }

 private:
  using Own = NormBlocks<T>::Own;

  int64_t sample_of(Own own) const { return samples_ == 1 ? 0 : own.rows.begin / this->sample_rows(); }

  /// Calls `visit(sample, columns, the index of their statistics)`.
  template <class Visit>
  void for_each_group(const Visit& visit) const {
    for (int64_t sample = 0, index = 0; sample < samples_; ++sample) {
      for (int64_t c = 0; c < columns_; c += group_size_) visit(sample, Range{c, c + group_size_}, index++);
    }
  }

  /// For each sample the heads, the tails and the scales of its columns.
  const T* list_standards() const {
    T* all = this->workspace.template reserve<T>(3 * samples_ * columns_);
    for_each_group([&](int64_t sample, Range group, int64_t index) {
      const Standard<T> one = this->standard_of(index);
      T* heads = all + 3 * sample * columns_;
      for (int64_t c = group.begin; c < group.end; ++c)
        std::tie(heads[c], heads[columns_ + c], heads[2 * columns_ + c]) = std::tuple(one.head, one.tail, one.scale);
    });
    return all;
  }

  Standard<const T*> standard_for(Own own, const T* all) const {
    const T* heads = all + 3 * sample_of(own) * columns_;
    return {heads, heads + columns_, heads + 2 * columns_};
  }

  /// The totals are of deviations from the sample's first row, in double.
  void measure() const {
    T* origins = this->workspace.template reserve<T>(samples_ * columns_);
    read_block({this->source, samples_, columns_, this->sample_rows() * columns_}, origins, dtype_of<T>());
    const double* totals = this->sum_over_blocks([&](Own own, T* results, double* sums) {
      this->kernels.measure_columns(this->read(own), results);
      const T* origin = origins + sample_of(own) * columns_;
      const auto count = static_cast<double>(own.rows.size());
      const int64_t columns = columns_;
#pragma omp simd
      for (int64_t c = 0; c < columns; ++c) {
        const double shift = static_cast<double>(results[c]) - origin[c];
        const double sum = results[columns + c];
        sums[c] += sum + count * shift;
        sums[columns + c] += results[2 * columns + c] + shift * (2 * sum + count * shift);
      }
    });
    const auto rows = static_cast<double>(this->sample_rows());
    for_each_group([&](int64_t sample, Range group, int64_t index) {
      const double* sums = totals + sample * this->totals_stride();
      const T* origin = origins + sample * columns_;
      double sum = 0;  // of deviations from the group's first element
      double squares = 0;
      for (int64_t c = group.begin; c < group.end; ++c) {
        const double shift = c == group.begin ? 0 : static_cast<double>(origin[c]) - origin[group.begin];
        sum += sums[c] + rows * shift;
        squares += sums[columns_ + c] + shift * (2 * sums[c] + rows * shift);
      }
      this->means[index] = origin[group.begin] + sum / count_;
      this->variances[index] = std::max(squares / count_ - sum / count_ * (sum / count_), 0.0);
      this->remeasure_if_extreme(index, {sample * this->sample_rows(), (sample + 1) * this->sample_rows()}, group);
    });
  }

  int64_t samples_ = this->norm.samples, columns_ = this->columns, group_size_ = this->norm.group_size;
  double count_ = static_cast<double>(this->sample_rows() * group_size_);
};

template <class Use>
void with_normalizer(const Norm& norm, const NormOperands& operands, Workspace& workspace, const Use& use) {
  visit_float(widened(operands.source.dtype), [&]<class T>(T) {
    norm.dim == 0 ? use(ColumnNorm<T>(norm, operands, workspace)) : use(RowNorm<T>(norm, operands, workspace));
  });
}

}  // namespace

void run(const Norm& norm, const Operands& operands, Workspace& workspace) {
  const NormOperands own{operands[Norm::source],     operands[Norm::weight], operands[Norm::bias], nullptr,
                         operands[Norm::statistics], operands[Norm::result], operands.epilogue};
  with_normalizer(norm, own, workspace, [](const auto& normalizer) { normalizer.forward(); });
}

void run(const NormGrad& grad, const Operands& operands, Workspace& workspace) {
  const NormOperands own{
      operands[NormGrad::source],     operands[NormGrad::weight],      nullptr,          &operands[NormGrad::upstream],
      operands[NormGrad::statistics], operands[NormGrad::source_grad], operands.epilogue};
  with_normalizer(grad.norm, own, workspace, [&](const auto& normalizer) {
    const double* sums = normalizer.backward(grad.needs_columns);
    if (sums == nullptr) return;
    const int64_t columns = own.source.shape[1];
    convert_run(sums, operands[NormGrad::bias_grad], columns);
    convert_run(sums + columns, operands[NormGrad::weight_grad], columns);
  });
}

}  // namespace ebb::detail::cpu
