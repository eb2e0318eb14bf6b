#include <algorithm>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/einsum.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/ops/equation.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/reduction.hpp>
#include <map>
#include <tuple>

namespace ebb {

using namespace detail;

namespace {

using Labels = IntList;

bool has(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) != labels.end(); }
int64_t position(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) - labels.begin(); }

Labels joined(std::initializer_list<Labels> lists) {
  Labels all;
  for (const Labels& list : lists) {
    for (const int64_t label : list) all.push_back(label);
  }
  return all;
}

/// A tensor whose dimensions have labels.
struct Term {
  /// With its dimensions in the order of `wanted`, which has all its labels. The others get size 1.
  Tensor aligned(const Labels& wanted) const {
    Dims order;
    Shape shape;
    for (const int64_t label : wanted) {
      if (has(labels, label)) order.push_back(position(labels, label));
      shape.push_back(has(labels, label) ? values.size(order[-1]) : 1);
    }
    return values.permute(order).reshape(shape);
  }

  Tensor values;
  Labels labels;
};

/// Takes the diagonals. Dimensions of size 1 go too, which is all that broadcasting needs.
Term with_distinct_labels(Term term) {
  for (int64_t dim = 0; dim < term.labels.size(); ++dim) {
    const int64_t label = term.labels[dim];
    const int64_t first = position(term.labels, label);
    if (first == dim && term.values.size(dim) != 1) continue;
    term.values = first == dim ? term.values.squeeze(dim) : diagonal(term.values, 0, first, dim);
    term.labels.erase(dim);
    if (first != dim) {
      term.labels.erase(first);
      term.labels.push_back(label);
    }
    return with_distinct_labels(term);
  }
  return term;
}

/// Multiplies terms in pairs until one is left.
class Contraction {
 public:
  Contraction(const Equation& equation, std::vector<Term> terms) : equation_(equation), terms_(std::move(terms)) {
    count_uses(equation.output, 1);
    for (const Term& term : terms_) count_uses(term.labels, 1);
    for (Term& term : terms_) sum_lone_labels(term);
  }

  Tensor result() && {
    while (terms_.size() > 1) {
      const auto [first, second] = best_pair();
      Term product = multiplied(terms_[first], terms_[second]);
      for (const size_t used : {first, second}) count_uses(terms_[used].labels, -1);
      count_uses(product.labels, 1);
      terms_[first] = std::move(product);
      terms_.erase(terms_.begin() + static_cast<ptrdiff_t>(second));
    }
    return terms_[0].aligned(equation_.output);
  }

 private:
  /// The parts that labels play in a product.
  struct Roles {
    Labels batch, rows, columns, summed;
  };

  void count_uses(const Labels& labels, int change) {
    for (const int64_t label : labels) uses_[label] += change;
  }

  void sum_lone_labels(Term& term) const {
    Dims lone;
    for (int64_t dim = term.labels.size() - 1; dim >= 0; --dim) {
      if (uses_.at(term.labels[dim]) > 1) continue;
      lone.push_back(dim);
      term.labels.erase(dim);
    }
    if (!lone.empty()) term.values = sum(term.values, lone).to(term.values.dtype());
  }

  Roles roles_in(const Term& a, const Term& b) const {
    Roles roles;
    for (const int64_t label : a.labels) {
      Labels& shared = uses_.at(label) > 2 ? roles.batch : roles.summed;
      (has(b.labels, label) ? shared : roles.rows).push_back(label);
    }
    for (const int64_t label : b.labels) {
      if (!has(a.labels, label)) roles.columns.push_back(label);
    }
    return roles;
  }

  Shape shape_of(Labels labels) const {
    for (int64_t& label : labels) label = equation_.size_of(label);
    return labels;
  }

  int64_t count_of(const Labels& labels) const { return product(shape_of(labels)); }

  /// Greedily: the product that frees the most memory, then the one with the least work. Outer products go last.
  std::pair<size_t, size_t> best_pair() const {
    const auto size = [&](const Labels& labels) { return static_cast<double>(count_of(labels)); };
    std::optional<std::tuple<bool, double, double, size_t, size_t>> best;
    for (size_t second = 1; second < terms_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const auto [batch, rows, columns, summed] = roles_in(terms_[first], terms_[second]);
        const double made = size(batch) * size(rows) * size(columns);
        const std::tuple cost(batch.empty() && summed.empty(),
                              made - size(terms_[first].labels) - size(terms_[second].labels), made * size(summed),
                              first, second);
        best = std::min(best.value_or(cost), cost);
      }
    }
    return {std::get<3>(best.value()), std::get<4>(best.value())};
  }

  Term multiplied(const Term& a, const Term& b) const {
    const Roles roles = roles_in(a, b);
    const Labels labels = joined({roles.batch, roles.rows, roles.columns});
    if (roles.summed.empty()) return {a.aligned(labels) * b.aligned(labels), labels};
    // Merging the batch's dimensions may take a copy, so that is only for want of room.
    const Shape batch = roles.batch.size() + 2 <= kMaxRank ? shape_of(roles.batch) : Shape{count_of(roles.batch)};
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      return term.aligned(joined({roles.batch, down, across}))
          .reshape(joined({batch, {count_of(down), count_of(across)}}));
    };
    const Tensor values = gemm({}, matrices(a, roles.rows, roles.summed), matrices(b, roles.summed, roles.columns));
    return {values.reshape(shape_of(labels)), labels};
  }

  const Equation& equation_;
  std::vector<Term> terms_;
  std::map<int64_t, int> uses_;  // by the terms and the result
};

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& operands) {
  const Equation parsed(equation, operands);
  DType dtype = DType::boolean;
  for (const Tensor& operand : operands) dtype = promote_types(dtype, operand.dtype());
  check_not_bool("einsum", dtype);
  std::vector<Term> terms;
  terms.reserve(operands.size());
  for (const Tensor& operand : operands)
    terms.push_back(with_distinct_labels({operand.to(dtype), parsed.inputs[terms.size()]}));
  return Contraction(parsed, std::move(terms)).result();
}

}  // namespace ebb
