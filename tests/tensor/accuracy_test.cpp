// The elementwise functions against the C library's long double ones, over the whole range.

#include <algorithm>
#include <bit>
#include <cmath>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/math.hpp>
#include <random>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct Formula {
  std::string name;
  double ulps;  // as docs/tensors.md states
  Tensor (*ebb)(const Tensor&, const Tensor&);
  long double (*exact)(long double, long double);
};

#define UNARY(f, ulps)                                             \
  Formula {                                                        \
    #f, ulps, [](const Tensor& a, const Tensor&) { return f(a); }, \
        [](long double a, long double) { return std::f(a); }       \
  }
#define BINARY(f, ulps)                                                 \
  Formula {                                                             \
    #f, ulps, [](const Tensor& a, const Tensor& b) { return f(a, b); }, \
        [](long double a, long double b) { return std::f(a, b); }       \
  }

std::vector<Formula> formulas() {
  return {UNARY(floor, 0),
          UNARY(ceil, 0),
          UNARY(trunc, 0),
          BINARY(fmod, 0),
          UNARY(sqrt, 0.5),
          UNARY(exp, 2),
          UNARY(log, 2),
          UNARY(log2, 2),
          UNARY(log10, 2),
          BINARY(pow, 2),
          UNARY(expm1, 4),
          UNARY(log1p, 4),
          UNARY(sin, 4),
          UNARY(cos, 4),
          UNARY(asin, 4),
          UNARY(acos, 4),
          UNARY(atan, 4),
          BINARY(atan2, 4),
          UNARY(sinh, 4),
          UNARY(cosh, 4),
          UNARY(tanh, 4),
          UNARY(asinh, 4),
          UNARY(acosh, 4),
          UNARY(atanh, 4),
          UNARY(erf, 4),
          UNARY(tan, 6),
          UNARY(erfc, 6),
          UNARY(lgamma, 6),
          {"round", 0, [](const Tensor& a, const Tensor&) { return round(a); },
           [](long double a, long double) { return std::nearbyint(a); }},
          {"abs of a complex number", 2, [](const Tensor& a, const Tensor& b) { return abs(complex(a, b)); },
           [](long double a, long double b) { return std::hypot(a, b); }}};
}

/// Every pair of some special values, and then any bits, moderate sizes, and the neighbours of multiples of π/2 and
/// 1/2.
template <class T>
std::array<std::vector<T>, 2> trial_pairs(int count) {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  std::vector<T> special{Limits::quiet_NaN()};
  for (const T size :
       {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{2}, T{3}, Limits::max(), Limits::infinity()})
    special.insert(special.end(), {size, -size});
  std::mt19937_64 random(sizeof(T));
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::array<std::vector<T>, 2> pairs;
  for (size_t side = 0; side < 2; ++side) {
    for (size_t i = 0; i < special.size() * special.size(); ++i)
      pairs[side].push_back(special[side == 0 ? i % special.size() : i / special.size()]);
    for (int i = 0; i < count; ++i) {
      const auto moderate = static_cast<T>(std::ldexp(uniform(random), static_cast<int>(random() % 24) - 6));
      const auto mark = static_cast<T>(std::round(moderate) * (i % 2 == 0 ? std::numbers::pi / 2 : 0.5));
      pairs[side].insert(pairs[side].end(),
                         {std::bit_cast<T>(static_cast<Bits>(random())), moderate, static_cast<T>(4 * uniform(random)),
                          std::nextafter(mark, i % 3 == 0 ? mark : moderate)});
    }
  }
  return pairs;
}

template <class T>
double ulps_between(T result, long double exact) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(result)) return std::isnan(rounded) == std::isnan(result) ? 0 : INFINITY;
  if (result == rounded) return std::signbit(result) == std::signbit(rounded) ? 0 : INFINITY;
  const T size = std::min(std::abs(rounded), std::nextafter(std::numeric_limits<T>::max(), T{0}));
  return static_cast<double>(std::abs(result - exact) /
                             (std::nextafter(size, std::numeric_limits<T>::infinity()) - size));
}

template <class T>
void check_formulas(int count) {
  const auto [a, b] = trial_pairs<T>(count);
  for (const Formula& formula : formulas()) {
    std::vector<long double> exact(a.size());
    std::ranges::transform(a, b, exact.begin(), formula.exact);
    for_each_instruction_set([&, &first = a, &second = b] {
      const std::vector<T> results =
          formula.ebb(tensor(first, {dtype_of<T>()}), tensor(second, {dtype_of<T>()})).template to_vector<T>();
      std::pair<double, size_t> worst;
      for (size_t i = 0; i < results.size(); ++i) worst = std::max(worst, {ulps_between(results[i], exact[i]), i});
      const size_t i = worst.second;
      EXPECT_LE(worst.first, formula.ulps) << formula.name << " of " << std::setprecision(17) << first[i] << " and "
                                           << second[i] << " is " << results[i];
    });
  }
}

TEST(Accuracy, OfF32) { check_formulas<float>(1000); }
TEST(Accuracy, OfF64) { check_formulas<double>(1000); }

}  // namespace
}  // namespace ebb::test
