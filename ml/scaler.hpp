#pragma once

#include <ebb/ml/estimator.hpp>

namespace ebb::ml {

/// For StandardScaler.
struct StandardScalerOptions {
  bool with_mean = true;
  bool with_std = true;
};

/// Gives each feature a mean of 0 and a variance of 1. A NaN is a missing value: fit() passes over it, and it stays.
class StandardScaler : public Estimator {
 public:
  explicit StandardScaler(const StandardScalerOptions& options = {});

  /// Measures the columns of X.
  StandardScaler& fit(const Tensor& X);
  /// (X - mean) / scale, and the way back.
  [[nodiscard]] Tensor transform(const Tensor& X) const;
  Tensor fit_transform(const Tensor& X) { return fit(X).transform(X); }
  [[nodiscard]] Tensor inverse_transform(const Tensor& X) const;

  /// f64 [features]: what is subtracted, and what then divides. A constant feature has a scale of 1.
  [[nodiscard]] Tensor mean() const { return fitted("mean"); }
  [[nodiscard]] Tensor scale() const { return fitted("scale"); }

 private:
  static const std::array<Field, 2> kFields;
  StandardScalerOptions options_;
};

}  // namespace ebb::ml
