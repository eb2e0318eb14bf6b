#pragma once

// How good predictions are. The truth comes first, and both have one shape. They may be on any device.

#include <ebb/tensor/tensor.hpp>

namespace ebb::ml {

// Classification. Labels are vectors of any integers, or of bool. A share of nothing counts as 0.

/// The share of the labels that are right.
double accuracy_score(const Tensor& y_true, const Tensor& y_pred);

/// For confusion_matrix() and precision_recall_fscore_support().
struct ConfusionOptions {
  /// The classes and their order. Defaults to those that occur, in ascending order.
  Tensor labels{};
};

/// i64 counts, with the true classes down and the predicted ones across.
[[nodiscard]] Tensor confusion_matrix(const Tensor& y_true, const Tensor& y_pred, const ConfusionOptions& options = {});

/// One entry for each class.
struct ClassScores {
  Tensor precision, recall, f1;
  /// i64: how often the class is the true one.
  Tensor support;
};

/// The three scores of each class.
[[nodiscard]] ClassScores precision_recall_fscore_support(const Tensor& y_true, const Tensor& y_pred,
                                                          const ConfusionOptions& options = {});

/// How the classes' scores become one.
enum class Average : uint8_t {
  binary,    // the score of pos_label, one of two classes
  micro,     // from the counts of all classes together
  macro,     // the mean of the classes' scores
  weighted,  // the same, weighted by their support
};

/// For precision_score(), recall_score() and f1_score().
struct ScoreOptions {
  int64_t pos_label = 1;
  Average average = Average::binary;
};

/// The share of a class's predictions that are right, the share of its samples that are found, and their harmonic mean.
double precision_score(const Tensor& y_true, const Tensor& y_pred, const ScoreOptions& options = {});
double recall_score(const Tensor& y_true, const Tensor& y_pred, const ScoreOptions& options = {});
double f1_score(const Tensor& y_true, const Tensor& y_pred, const ScoreOptions& options = {});

// Regression, over all elements and in f64.

/// The means of abs(y_true - y_pred) and of its square.
double mean_absolute_error(const Tensor& y_true, const Tensor& y_pred);
double mean_squared_error(const Tensor& y_true, const Tensor& y_pred);
/// The mean of |y_true - y_pred| / max(|y_true|, |y_pred|), which is 0 where both are.
double mean_relative_error(const Tensor& y_true, const Tensor& y_pred);

}  // namespace ebb::ml
