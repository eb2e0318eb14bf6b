// The operators that exporters use on shapes, for Numbers. What one declines goes the way of tensors, errors too.

#include <algorithm>
#include <cmath>
#include <ebb/onnx/operators/table.hpp>

namespace ebb::detail::onnx {
namespace {

using Result = std::optional<Numbers>;

const Numbers& numbers_at(const Call& call, size_t index) { return *call.value(index).numbers(); }
bool is_index(DType dtype) { return dtype == DType::i64 || dtype == DType::i32; }

/// None where the conversion is undefined, or the dtype is a byte.
std::optional<Scalar> converted(Scalar number, DType dtype) {
  const bool is_real = number.dtype() == DType::f64;
  if (dtype == DType::boolean) return number.real() != 0;
  if (dtype == DType::f64) return number.real();
  if (dtype == DType::f32) return static_cast<float>(number.real());
  if (dtype == DType::f16) return static_cast<float>(Half(static_cast<float>(number.real())));
  if (dtype == DType::bf16) return static_cast<float>(BFloat16(static_cast<float>(number.real())));
  if (!is_index(dtype) || (is_real && !(std::abs(number.real()) < 0x1p31))) return {};
  const int64_t integer = is_real ? static_cast<int64_t>(number.real()) : number.integer();
  return dtype == DType::i32 ? static_cast<int32_t>(integer) : integer;
}

/// `function(i)` gives each element of the inputs' broadcast, or none to decline.
Result for_each_element(const Call& call, DType dtype, const std::function<std::optional<Scalar>(size_t)>& function) {
  Numbers result{dtype, false, {}};
  size_t count = 1;
  for (size_t i = 0; i < call.count(); ++i) {
    if (!call.has(i)) return {};
    const size_t own = numbers_at(call, i).values.size();
    if (own != 1 && count != 1 && own != count) return {};
    count = own != 1 ? own : count;
    result.is_vector |= numbers_at(call, i).is_vector;
  }
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Scalar> exact = function(i);
    const std::optional<Scalar> number = exact ? converted(*exact, dtype) : std::nullopt;
    if (!number) return {};
    result.values.push_back(*number);
  }
  return result;
}

Scalar element(const Call& call, size_t index, size_t position) {
  const std::vector<Scalar>& values = numbers_at(call, index).values;
  return values[values.size() == 1 ? 0 : position];
}

template <class Function>
Result host_binary(const Call& call) {
  const DType dtype = numbers_at(call, 0).dtype;
  if (call.count() != 2 || !call.has(1) || numbers_at(call, 1).dtype != dtype) return {};
  constexpr bool kCompares = std::same_as<std::invoke_result_t<Function, double, double>, bool>;
  return for_each_element(call, kCompares ? DType::boolean : dtype, [&](size_t i) -> std::optional<Scalar> {
    const Scalar a = element(call, 0, i);
    const Scalar b = element(call, 1, i);
    if (is_floating_point(dtype)) return Function()(a.real(), b.real());
    if (std::same_as<Function, std::divides<>> && b.integer() <= 0) return {};
    return Function()(a.integer(), b.integer());
  });
}

template <double (*function)(double)>
Result host_unary(const Call& call) {
  const DType dtype = numbers_at(call, 0).dtype;
  if (!is_floating_point(dtype)) return {};
  return for_each_element(call, dtype, [&](size_t i) { return function(element(call, 0, i).real()); });
}

Result cast_to(const Call& call, DType dtype) {
  return for_each_element(call, dtype, [&](size_t i) { return element(call, 0, i); });
}

Result host_where(const Call& call) {
  return for_each_element(call, numbers_at(call, 1).dtype,
                          [&](size_t i) { return element(call, element(call, 0, i).real() != 0 ? 1 : 2, i); });
}

Result host_gather(const Call& call) {
  const Numbers& source = numbers_at(call, 0);
  const int64_t size = std::ssize(source.values);
  if (!source.is_vector || call.integer("axis") > 0) return {};
  Numbers result{source.dtype, numbers_at(call, 1).is_vector, {}};
  for (const int64_t index : call.integers(1)) {
    if (index < -size || index >= size) return {};
    result.values.push_back(source.values[wrapped(index, size)]);
  }
  return result;
}

Result host_slice(const Call& call) {
  const Numbers& source = numbers_at(call, 0);
  const Integers starts = call.integers("starts", 1);
  const Integers ends = call.integers("ends", 2);
  if (!source.is_vector || starts.size() != 1 || ends.size() != 1) return {};
  const Stride stride(starts[0], ends[0], call.integer(4, 1), std::ssize(source.values));
  Numbers result{source.dtype, true, {}};
  for (int64_t i = 0; i < stride.count; ++i) result.values.push_back(source.values[stride.first + i * stride.step]);
  return result;
}

Result host_concat(const Call& call) {
  Numbers result{numbers_at(call, 0).dtype, true, {}};
  for (size_t i = 0; i < call.count(); ++i) {
    if (!call.has(i)) return {};
    const Numbers& part = numbers_at(call, i);
    if (!part.is_vector || part.dtype != result.dtype || std::ssize(result.values) > Numbers::kMost) return {};
    result.values.insert(result.values.end(), part.values.begin(), part.values.end());
  }
  return result;
}

Result as_rank(const Call& call, bool is_vector) {
  return Numbers{numbers_at(call, 0).dtype, is_vector, numbers_at(call, 0).values};
}

Result host_unsqueeze(const Call& call) {
  return !numbers_at(call, 0).is_vector && call.integers("axes", 1).size() == 1 ? as_rank(call, true) : std::nullopt;
}

Result host_squeeze(const Call& call) { return call.value(0).number() ? as_rank(call, false) : std::nullopt; }

Result host_reshape(const Call& call) {
  const Integers shape = call.integers(1);
  const int64_t size = std::ssize(numbers_at(call, 0).values);
  if (shape.empty()) return host_squeeze(call);
  return shape == Integers{-1} || shape == Integers{size} ? as_rank(call, true) : std::nullopt;
}

Result host_fill(const Call& call) {
  const Integers shape = call.integers(0);
  const Scalar number = call.value(1).number().value_or(0.0);
  if (shape.size() > 1 || product_of(shape) < 0 || product_of(shape) > Numbers::kMost) return {};
  return Numbers{call.has(1) ? numbers_at(call, 1).dtype : DType::f32, !shape.empty(),
                 std::vector(product_of(shape), number)};
}

Result host_product(const Call& call) {
  const Numbers& source = numbers_at(call, 0);
  if (source.dtype != DType::i64 || !source.is_vector || call.flag("noop_with_empty_axes")) return {};
  return Numbers{DType::i64, call.flag("keepdims", true), {product_of(call.integers(0))}};
}

Result host_mod(const Call& call) {
  const DType dtype = numbers_at(call, 0).dtype;
  return for_each_element(call, dtype, [&](size_t i) -> std::optional<Scalar> {
    const int64_t divisor = element(call, 1, i).integer();
    if (!is_index(dtype) || divisor <= 0) return {};
    const int64_t rest = element(call, 0, i).integer() % divisor;
    return rest < 0 && !call.flag("fmod") ? rest + divisor : rest;
  });
}

Result host_negate(const Call& call) {
  const DType dtype = numbers_at(call, 0).dtype;
  return for_each_element(call, dtype, [&](size_t i) -> Scalar {
    const Scalar x = element(call, 0, i);
    if (dtype == DType::boolean) return x.real() == 0;
    return is_floating_point(dtype) ? Scalar(-x.real()) : Scalar(-x.integer());
  });
}

struct Larger {
  template <class T>
  T operator()(T a, T b) const {
    return a < b || std::isnan(b) ? b : a;
  }
};

struct Smaller {
  template <class T>
  T operator()(T a, T b) const {
    return b < a || std::isnan(b) ? b : a;
  }
};

}  // namespace

HostFunction host_function_for(std::string_view name) {
  static const std::map<std::string_view, HostFunction> functions{
      {"Add", host_binary<std::plus<>>},
      {"Sub", host_binary<std::minus<>>},
      {"Mul", host_binary<std::multiplies<>>},
      {"Div", host_binary<std::divides<>>},
      {"Max", host_binary<Larger>},
      {"Min", host_binary<Smaller>},
      {"Equal", host_binary<std::equal_to<>>},
      {"Less", host_binary<std::less<>>},
      {"Greater", host_binary<std::greater<>>},
      {"LessOrEqual", host_binary<std::less_equal<>>},
      {"GreaterOrEqual", host_binary<std::greater_equal<>>},
      {"And", host_binary<std::logical_and<>>},
      {"Or", host_binary<std::logical_or<>>},
      {"Sqrt", host_unary<std::sqrt>},
      {"Floor", host_unary<std::floor>},
      {"Ceil", host_unary<std::ceil>},
      {"Cast", [](const Call& c) { return cast_to(c, dtype_for(c.integer("to")).value_or(DType::f32)); }},
      {"CastLike",
       [](const Call& c) { return c.value(1).number() ? cast_to(c, numbers_at(c, 1).dtype) : std::nullopt; }},
      {"Mod", host_mod},
      {"Neg", host_negate},
      {"Not", host_negate},
      {"Where", host_where},
      {"Gather", host_gather},
      {"Slice", host_slice},
      {"Concat", host_concat},
      {"Unsqueeze", host_unsqueeze},
      {"Squeeze", host_squeeze},
      {"Reshape", host_reshape},
      {"ConstantOfShape", host_fill},
      {"ReduceProd", host_product}};
  return functions.contains(name) ? functions.at(name) : nullptr;
}

}  // namespace ebb::detail::onnx
