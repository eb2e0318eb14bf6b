#include "operations/rows.hpp"

namespace ebb::test {
namespace {

/// Halves of one kind go through f32, since each row has many operations.
Tensor rounded_once(const Operation& row, const Tensors& arguments) {
  Tensors widened;
  for (const Tensor& x : arguments) {
    if (x.defined() && is_floating_point(x.dtype()) && x.dtype() != arguments[0].dtype()) return row(arguments);
    widened.push_back(x.defined() ? wide(x) : x);
  }
  return rounded_as(arguments[0], row(widened));
}

}  // namespace

#define WIDE_OP(...) OP(rounded_once({"", {}, "", OP(__VA_ARGS__)}, {a, b, c}))

// clang-format off
std::vector<Operation> distribution_rows() {
  using namespace distributions;
  return {
    {"normal_log_prob", {real({N, 2}), positive({2}), real({N, 1})}, "D.Normal(a, b).log_prob(c) + D.Normal(a, b).entropy()",
     WIDE_OP(Normal(a, b).log_prob(c) + Normal(a, b).entropy()), kFloats},
    {"normal_kl", {real({N, 2}), positive({2}), positive({N, 1})}, "D.kl_divergence(D.Normal(a, b), D.Normal(1, c))",
     WIDE_OP(kl_divergence(Normal(a, b), Normal(1, c))), kFloats},
    {"uniform_log_prob", {real({N, 2}), positive({2})}, "D.Uniform(a - 4, b + 4).log_prob(a)", WIDE_OP(Uniform(a - 4, b + 4).log_prob(a)), kFloats},
    {"uniform_kl", {real({N, 2}), positive({2})}, "D.kl_divergence(p := D.Uniform(a, b + 2), D.Uniform(a - b, 9)) + D.kl_divergence(p, D.Normal(a, b))",
     WIDE_OP(kl_divergence(Uniform(a, b + 2), Uniform(a - b, 9)) + kl_divergence(Uniform(a, b + 2), Normal(a, b))), kFloats},
    {"bernoulli_log_prob", {real({N, 2}), mask({2})}, "(p := D.Bernoulli(logits=a)).log_prob(b.to(a)) - p.entropy()",
     WIDE_OP(Bernoulli({.logits = a}).log_prob(b) - Bernoulli({.logits = a}).entropy()), kFloats},
    {"bernoulli_kl", {real({N, 2}), positive({N, 2})}, "D.kl_divergence(D.Bernoulli(logits=a), D.Bernoulli(b / 4))",
     WIDE_OP(kl_divergence(Bernoulli({.logits = a}), Bernoulli({b / 4}))), kFloats},
    {"categorical_log_prob", {real({3, 4}), index({2, 3}, 4)}, "(p := D.Categorical(logits=a)).log_prob(b) - p.entropy()",
     WIDE_OP(Categorical({.logits = a}).log_prob(b) - Categorical({.logits = a}).entropy()), kFloats},
    {"categorical_kl", {real({3, 4}), positive({4})}, "D.kl_divergence(D.Categorical(logits=a), D.Categorical(b))",
     WIDE_OP(kl_divergence(Categorical({.logits = a}), Categorical({b}))), kFloats},
  };
}
// clang-format on

}  // namespace ebb::test
