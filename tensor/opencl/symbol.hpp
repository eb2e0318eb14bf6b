#pragma once

// The shared formulas are templates over their value type. With a Symbol, running one writes its OpenCL source.

#include <concepts>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace ebb::detail::opencl {

/// The statements that symbols write while it lives, on one line.
class Code {
 public:
  Code();
  ~Code();
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;

  static Code& current();

  void write(std::initializer_list<std::string_view> parts);
  /// Gives the name of a new variable.
  std::string declare(std::string_view type, std::initializer_list<std::string_view> value);
  /// Gives the name under which the kernel must get `value`.
  std::string argument(double value);

  static std::string name_of_argument(size_t index) { return "factor" + std::to_string(index); }
  const std::vector<double>& arguments() const { return arguments_; }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::vector<double> arguments_;
  int variables_ = 0;
};

std::string literal(int64_t value);
std::string literal(float value);
std::string literal(double value);

/// A number that the host knows, and that becomes an argument of the kernel. So it can change without a new kernel.
struct Factor {
  explicit Factor(double number) : value(number) {}
  bool operator==(int other) const { return value == other; }

  double value;
};

/// Stands for a bool, an int64_t, a float or a double in a kernel. Each operation on it writes a statement of OpenCL C.
template <class T>
class Symbol {
 public:
  using Lane = T;
  using Condition = Symbol<bool>;
  static constexpr bool kIsInteger = std::same_as<T, int64_t>;

  template <class Number>
    requires std::is_arithmetic_v<Number>
  Symbol(Number value) : name(literal(static_cast<T>(value))) {}
  explicit Symbol(Factor factor) : name(Code::current().argument(factor.value)) {}
  explicit Symbol(std::string variable) : name(std::move(variable)) {}

  static Symbol of(std::initializer_list<std::string_view> expression) {
    constexpr std::string_view kReal = std::same_as<T, float> ? "float" : "double";
    constexpr std::string_view kNumber = kIsInteger ? "long" : kReal;
    return Symbol(Code::current().declare(std::same_as<T, bool> ? "int" : kNumber, expression));
  }
  static Symbol call(std::string_view function, const Symbol& a) { return of({function, "(", a.name, ")"}); }
  static Symbol call(std::string_view function, const Symbol& a, const Symbol& b) {
    return of({function, "(", a.name, ", ", b.name, ")"});
  }

  friend Symbol operator+(const Symbol& a, const Symbol& b) { return wrapping(a, " + ", b); }
  friend Symbol operator-(const Symbol& a, const Symbol& b) { return wrapping(a, " - ", b); }
  friend Symbol operator*(const Symbol& a, const Symbol& b) { return wrapping(a, " * ", b); }
  friend Symbol operator<<(const Symbol& a, const Symbol& b) { return wrapping(a, " << ", b); }
  friend Symbol operator-(const Symbol& a) { return kIsInteger ? 0 - a : of({"-", a.name}); }
  friend Symbol operator/(const Symbol& a, const Symbol& b) { return of({a.name, " / ", b.name}); }
  friend Symbol operator%(const Symbol& a, const Symbol& b) { return of({a.name, " % ", b.name}); }
  friend Symbol operator>>(const Symbol& a, const Symbol& b) { return of({a.name, " >> ", b.name}); }
  friend Symbol operator&(const Symbol& a, const Symbol& b) { return of({a.name, " & ", b.name}); }
  friend Symbol operator|(const Symbol& a, const Symbol& b) { return of({a.name, " | ", b.name}); }
  friend Symbol operator^(const Symbol& a, const Symbol& b) { return of({a.name, " ^ ", b.name}); }
  friend Symbol operator&&(const Symbol& a, const Symbol& b) { return of({a.name, " && ", b.name}); }
  friend Symbol operator||(const Symbol& a, const Symbol& b) { return of({a.name, " || ", b.name}); }

  friend Condition operator==(const Symbol& a, const Symbol& b) { return Condition::of({a.name, " == ", b.name}); }
  friend Condition operator!=(const Symbol& a, const Symbol& b) { return Condition::of({a.name, " != ", b.name}); }
  friend Condition operator<(const Symbol& a, const Symbol& b) { return Condition::of({a.name, " < ", b.name}); }
  friend Condition operator<=(const Symbol& a, const Symbol& b) { return Condition::of({a.name, " <= ", b.name}); }

  friend Symbol select(const Condition& condition, const Symbol& yes, const Symbol& no) {
    return of({condition.name, " ? ", yes.name, " : ", no.name});
  }
  friend Symbol select_lazily(const Condition& condition, const auto& yes, const Symbol& no) {
    return select(condition, yes(), no);
  }

  friend Symbol abs(const Symbol& x) { return call(kIsInteger ? "abs" : "fabs", x); }
  friend Symbol nearbyint(const Symbol& x) { return call("rint", x); }
  friend Symbol one_plus_exp(const Symbol& x) { return 1 + exp(x); }
  friend Symbol exp(const Symbol& x) { return call("exp", x); }
  friend Symbol floor(const Symbol& x) { return call("floor", x); }
  friend Symbol log(const Symbol& x) { return call("log", x); }
  friend Symbol sin(const Symbol& x) { return call("sin", x); }
  friend Symbol sqrt(const Symbol& x) { return call("sqrt", x); }
  friend Symbol tan(const Symbol& x) { return call("tan", x); }
  friend Symbol tanh(const Symbol& x) { return call("tanh", x); }
  friend Symbol copysign(const Symbol& a, const Symbol& b) { return call("copysign", a, b); }
  friend Symbol fmod(const Symbol& a, const Symbol& b) { return call("fmod", a, b); }
  friend Symbol pow(const Symbol& a, const Symbol& b) { return call("pow", a, b); }

  std::string name;

 private:
  /// C leaves the overflow of signed integers undefined.
  static Symbol wrapping(const Symbol& a, std::string_view op, const Symbol& b) {
    constexpr std::string_view kCast = kIsInteger ? "(ulong)" : "";
    return of({kCast, a.name, op, kCast, b.name});
  }
};

/// The loop of special.hpp. An assignment to a symbol only renames it, so the end of each turn writes the variables.
template <class Holds, class Body, class... T>
void repeat_while(const Holds& holds, const Body& body, Symbol<T>&... variables) {
  const auto loop = [&](const Symbol<T>&... kept) {
    ((variables = kept), ...);
    Code::current().write({"for (;;) { "});
    Code::current().write({"if (!", holds().name, ") break; "});
    body();
    (Code::current().write({kept.name, " = ", variables.name, "; "}), ...);
    Code::current().write({"} "});
    ((variables = kept), ...);
  };
  std::apply(loop, std::tuple{Symbol<T>::of({variables.name})...});
}

}  // namespace ebb::detail::opencl

template <class T>
struct std::numeric_limits<ebb::detail::opencl::Symbol<T>> : std::numeric_limits<T> {};
