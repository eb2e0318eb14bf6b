#pragma once

// C++ sees sizes as plain numbers. From the values that a number has had in several traces, this finds how it follows
// from the sizes of earlier tensors, and has the graph compute that.

#include <algorithm>
#include <cmath>
#include <ebb/onnx/export/builder.hpp>

namespace ebb::detail::onnx {

/// One number, in each trace.
using Series = std::vector<int64_t>;

template <class Number>
bool is_fixed(const std::vector<Number>& series) {
  return std::ranges::all_of(series,
                             [&](Number x) { return x == series[0] || (std::isnan(x) && std::isnan(series[0])); });
}

class SizeRules {
 public:
  explicit SizeRules(Builder& builder) : builder_(builder) {}

  /// Later numbers may follow from this axis.
  void learn(const Symbol& tensor, int64_t axis, const Series& sizes);
  /// Whether it is fixed, or is the size of such an axis.
  bool is_plain(const Series& series) const;

  /// These give vectors of one, in i64 and in f64, and throw if they find no rule.
  Symbol integer(const Series& series);
  Symbol real(const std::vector<double>& series);
  Symbol integers(const std::vector<Series>& list);

  /// Whether a rule has been missed, or is of a kind that a few traces could fit by chance.
  bool needs_more_traces() const { return needs_more_traces_; }
  /// For an axis, the size at which a number that falls with it reaches 0. A remainder would turn round there.
  const std::map<Series, int64_t>& turning_points() const { return turning_points_; }

 private:
  struct Axis {
    Symbol tensor;
    int64_t axis;
    Series sizes;
  };
  /// A product of the sizes of some axes.
  struct Term {
    std::vector<size_t> factors;
    Series values;
  };

  std::vector<Term> terms() const;
  Symbol symbol_for(const Term& term) const;
  std::optional<Symbol> try_linear(const Series& series) const;
  std::optional<Symbol> try_pair(const Series& series) const;
  std::optional<Symbol> try_bounded(const Series& series) const;
  std::optional<Symbol> try_rounded(const Series& series) const;
  void note_turning_point(const Series& series);
  std::optional<Symbol> try_integer(const Series& series);
  std::optional<Symbol> try_curve(const std::vector<double>& series) const;
  [[noreturn]] void give_up(const std::vector<double>& series);

  Builder& builder_;
  std::vector<Axis> axes_;
  std::map<Series, int64_t> turning_points_;
  bool needs_more_traces_ = false;
};

}  // namespace ebb::detail::onnx
