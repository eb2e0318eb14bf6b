#include <ebb/ml/metrics.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/histogram.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/squares.hpp>
#include <ebb/tensor/sets.hpp>
#include <ebb/tensor/sorting.hpp>

namespace ebb::ml {

using namespace detail;

namespace {

struct Pair {
  Tensor truth, guess;
};

Pair paired(std::string_view op, const Tensor& y_true, const Tensor& y_pred, DType dtype) {
  check(y_true.shape() == y_pred.shape(), op, "the shapes differ: ", y_true.shape(), " and ", y_pred.shape());
  check(y_true.numel() > 0, op, "there are no samples");
  return {y_true.detach().to(Device::cpu).to(dtype), y_pred.detach().to(Device::cpu).to(dtype)};
}

void check_labels(std::string_view op, const Tensor& labels) {
  check(labels.dim() == 1 && is_integral(labels.dtype()), op, "expected a vector of integer labels, got ",
        labels.dtype(), labels.shape(), "; for scores, take argmax() first");
}

Pair paired_labels(std::string_view op, const Tensor& y_true, const Tensor& y_pred) {
  for (const Tensor& labels : {y_true, y_pred}) check_labels(op, labels);
  return paired(op, y_true, y_pred, DType::i64);
}

/// Labels as positions among the classes. Any other label is at `count`.
struct Classified {
  Classified(std::string_view op, const Tensor& y_true, const Tensor& y_pred, const Tensor& listed = {}) {
    const Pair labels = paired_labels(op, y_true, y_pred);
    if (listed.defined()) check_labels(op, listed);
    classes = listed.defined() ? listed.to(Device::cpu).to(DType::i64) : union1d(labels.truth, labels.guess);
    count = classes.size(0);
    check(count > 0 && unique(classes).size(0) == count, op, "labels must list one or more classes, each once");
    const ValuesAndIndices sorted = sort(classes);
    const auto positions = [&](const Tensor& values) {
      const Tensor ranks = minimum(searchsorted(sorted.values, values), count - 1);
      return where(index_select(sorted.values, 0, ranks) == values, index_select(sorted.indices, 0, ranks), count);
    };
    truth = positions(labels.truth);
    guess = positions(labels.guess);
  }

  Tensor tally(const Tensor& positions) const { return bincount(positions, {.minlength = count}).slice(0, 0, count); }

  ClassScores scores() const {
    const Tensor hits = tally(where(truth == guess, truth, count)).to(DType::f64);
    const Tensor support = tally(truth);
    const Tensor claims = tally(guess);
    return {hits / maximum(claims, 1), hits / maximum(support, 1), 2 * hits / maximum(claims + support, 1), support};
  }

  Tensor classes, truth, guess;
  int64_t count;
};

double averaged(std::string_view op, Tensor ClassScores::* which, const Tensor& y_true, const Tensor& y_pred,
                const ScoreOptions& options) {
  const Classified labels(op, y_true, y_pred);
  // With one label to a sample, each miss is one false positive and one false negative.
  if (options.average == Average::micro) return accuracy_score(y_true, y_pred);
  const ClassScores scores = labels.scores();
  const Tensor& values = scores.*which;
  if (options.average == Average::macro) return mean(values).item<double>();
  if (options.average == Average::weighted) return (sum(values * scores.support) / y_true.size(0)).item<double>();
  check(labels.count <= 2, op, "there are ", labels.count, " classes; choose another average, such as Average::macro");
  const Tensor is_positive = labels.classes == options.pos_label;
  check(labels.count < 2 || any(is_positive).item<bool>(), op, "neither class is the pos_label ", options.pos_label);
  return sum(values * is_positive).item<double>();
}

}  // namespace

double accuracy_score(const Tensor& y_true, const Tensor& y_pred) {
  const auto [truth, guess] = paired_labels("accuracy_score", y_true, y_pred);
  return sum(truth == guess).item<double>() / static_cast<double>(truth.size(0));
}

Tensor confusion_matrix(const Tensor& y_true, const Tensor& y_pred, const ConfusionOptions& options) {
  const Classified labels("confusion_matrix", y_true, y_pred, options.labels);
  const int64_t side = labels.count + 1;
  const Tensor counts = bincount(labels.truth * side + labels.guess, {.minlength = side * side});
  return counts.reshape({side, side}).slice(0, 0, -1).slice(1, 0, -1).contiguous();
}

ClassScores precision_recall_fscore_support(const Tensor& y_true, const Tensor& y_pred,
                                            const ConfusionOptions& options) {
  return Classified("precision_recall_fscore_support", y_true, y_pred, options.labels).scores();
}

double precision_score(const Tensor& y_true, const Tensor& y_pred, const ScoreOptions& options) {
  return averaged("precision_score", &ClassScores::precision, y_true, y_pred, options);
}

double recall_score(const Tensor& y_true, const Tensor& y_pred, const ScoreOptions& options) {
  return averaged("recall_score", &ClassScores::recall, y_true, y_pred, options);
}

double f1_score(const Tensor& y_true, const Tensor& y_pred, const ScoreOptions& options) {
  return averaged("f1_score", &ClassScores::f1, y_true, y_pred, options);
}

double mean_absolute_error(const Tensor& y_true, const Tensor& y_pred) {
  const auto [truth, guess] = paired("mean_absolute_error", y_true, y_pred, DType::f64);
  return mean(abs(truth - guess)).item<double>();
}

double mean_squared_error(const Tensor& y_true, const Tensor& y_pred) {
  const auto [truth, guess] = paired("mean_squared_error", y_true, y_pred, DType::f64);
  return mean_square(truth - guess).item<double>();
}

double mean_relative_error(const Tensor& y_true, const Tensor& y_pred) {
  const auto [truth, guess] = paired("mean_relative_error", y_true, y_pred, DType::f64);
  return mean(where(truth == guess, 0, abs(truth - guess) / maximum(abs(truth), abs(guess)))).item<double>();
}

}  // namespace ebb::ml
