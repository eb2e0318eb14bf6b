#include <ebb/tensor/opencl/formulas.hpp>
#include <ebb/tensor/opencl/launch.hpp>
#include <ebb/tensor/opencl/symbol.hpp>
#include <ebb/tensor/primitives/special.hpp>

namespace ebb::detail::opencl {
namespace {

namespace math {

template <class V>
using LaneOf = V::Lane;

/// OpenCL C has the C library's functions under the same names.
template <MapOp op, class V>
V function(const V& a, const V& b) {
  // clang-format off
  if constexpr (op == MapOp::pow) return special::power(a, b);
  else if constexpr (op == MapOp::round) return nearbyint(a);
  else if constexpr (op == MapOp::digamma) return special::digamma(a);
  else if constexpr (op == MapOp::trigamma) return special::trigamma(a);
  else if constexpr (op == MapOp::remainder) return special::floored_remainder(a, b);
  else if constexpr (op == MapOp::fmod) return special::truncated_remainder(a, b);
  else if constexpr (op == MapOp::floor_divide) return special::floored_quotient(a, b);
  else if constexpr (op == MapOp::bitwise_and) return a & b;
  else if constexpr (op == MapOp::bitwise_or) return a | b;
  else if constexpr (op == MapOp::bitwise_xor) return a ^ b;
  else if constexpr (op == MapOp::bitwise_left_shift) return special::shift_left(a, b);
  else if constexpr (op == MapOp::bitwise_right_shift) return special::shift_right(a, b);
  else return info(op).arity == 1 ? V::call(info(op).name, a) : V::call(info(op).name, a, b);
  // clang-format on
}

// Cold, so that the compiler spends no size on code that only writes text.
#define EBB_FORMULA [[gnu::cold]]
#include <ebb/tensor/primitives/formulas.inl>
#include <ebb/tensor/primitives/updates.inl>

}  // namespace math

/// Gives the name of the result.
template <MapOp op, class T>
[[gnu::cold]] std::string write_formula() {
  using V = Symbol<T>;
  if constexpr (kApplies<op, T>) return math::formula<op>(V("a"), V("b"), V("c")).name;
  return {};
}

template <class T, size_t... ops>
std::string write_formula(MapOp op, std::index_sequence<ops...> /*ops*/) {
  return std::array{write_formula<static_cast<MapOp>(ops), T>...}.at(static_cast<size_t>(op))();
}

template <class T>
void write_update(const auto& factors) {
  using V = Symbol<T>;
  V value("value");
  math::Moments<V> moments{V("moment0"), V("moment1"), V("moment2")};
  math::update(factors, V("slope"), value, moments);
  Code::current().write({"value = ", value.name, "; moment0 = ", moments[0].name, "; moment1 = ", moments[1].name,
                         "; moment2 = ", moments[2].name, ";"});
}

}  // namespace

std::string formula_name(MapOp op, DType dtype) {
  return join({info(op).name, static_cast<int>(op), "_", type_name(dtype)});  // two may have one name
}

std::string formula_source(MapOp op, DType dtype) {
  constexpr std::make_index_sequence<kMapOps.size()> kEveryOp;
  Code code;  // NOLINT(misc-const-correctness): the symbols write to it
  std::string result;
  switch (compute_dtype(dtype)) {
    case DType::i64: result = write_formula<int64_t>(op, kEveryOp); break;
    case DType::f32: result = write_formula<float>(op, kEveryOp); break;
    default: result = write_formula<double>(op, kEveryOp);
  }
  if (result.empty()) return {};
  const std::string_view type = type_name(dtype);
  return join({"static ", type, " ", formula_name(op, dtype), "(", type, " a, ", type, " b, ", type, " c) { ",
               code.text(), "return ", result, "; }\n"});
}

UpdateSource update_source(const OptimizerStep& step, Hyperparameters hyperparameters, int64_t step_count,
                           DType dtype) {
  Code code;  // NOLINT(misc-const-correctness): the symbols write to it
  const auto write = [&](const auto& rule) {
    const auto factors = rule.template factors<Factor>(hyperparameters, step_count);
    dtype == DType::f64 ? write_update<double>(factors) : write_update<float>(factors);
  };
  std::visit(write, step.rule);
  return {code.text(), code.arguments()};
}

}  // namespace ebb::detail::opencl
