#include <algorithm>
#include <cmath>
#include <ebb/tensor/cpu_settings.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/softmax.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

template <class T>
std::vector<T> arguments_over_the_whole_range() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0, Limits::infinity(), Limits::quiet_NaN(), Limits::max(), Limits::denorm_min()};
  for (int i = 8 * (Limits::min_exponent - Limits::digits); i < 8 * Limits::max_exponent; ++i) {
    values.push_back(std::exp2(static_cast<T>(i) / 8));
  }
  for (int i = 1; i < 4000; ++i) {
    values.insert(values.end(), {static_cast<T>(i) * T(0.1937), static_cast<T>(i) * T(0.00137)});
  }
  for (const T value : std::vector(values)) values.push_back(-value);
  return values;
}

/// Below `floor`, the error is measured against that.
template <class T>
void expect_within_ulps(Tensor (*function)(const Tensor&), long double (*exact)(long double), int ulps,
                        T floor = std::numeric_limits<T>::min()) {
  const std::vector<T> arguments = arguments_over_the_whole_range<T>();
  const std::vector<T> results = function(tensor(arguments)).template to_vector<T>();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto expected = static_cast<T>(exact(arguments[i]));
    if (results[i] == expected || (std::isnan(results[i]) && std::isnan(expected))) continue;
    ASSERT_TRUE(std::isfinite(expected)) << "at " << arguments[i];
    const T ulp = std::max(std::abs(expected), floor) * std::numeric_limits<T>::epsilon();
    ASSERT_LE(std::abs(results[i] - expected), static_cast<T>(ulps) * ulp) << "at " << arguments[i];
  }
}

template <class T>
void expect_accurate_functions() {
  expect_within_ulps<T>(exp, expl, 2);
  expect_within_ulps<T>(log, logl, 2);
  expect_within_ulps<T>(sqrt, sqrtl, 1);
  expect_within_ulps<T>(tanh, tanhl, 3);
  // As in PyTorch, the sigmoid is 0 once exp(-x) overflows.
  const T smallest_exact = std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();
  expect_within_ulps<T>(sigmoid, [](long double x) { return 1 / (1 + std::exp(-x)); }, 3, smallest_exact);
}

TEST(Math, FloatFunctionsAreAccurateEverywhere) { for_each_instruction_set(expect_accurate_functions<float>); }
TEST(Math, DoubleFunctionsAreAccurateEverywhere) { for_each_instruction_set(expect_accurate_functions<double>); }

TEST(Math, NaNFollowsPyTorch) {
  for_each_instruction_set([] {
    const Tensor x = tensor({NAN, -1.F, 2.F});
    EXPECT_MATCHES(relu(x), tensor({NAN, 0.F, 2.F}));
    EXPECT_MATCHES(sign(x), tensor({0.F, -1.F, 1.F}));
    EXPECT_MATCHES(x != x.clone(), tensor({true, false, false}));
    EXPECT_MATCHES(x >= -1, tensor({false, true, true}));
    EXPECT_MATCHES(softmax(x, 0), full({3}, NAN));
  });
}

TEST(Math, SoftmaxSurvivesExtremeLogits) {
  for_each_instruction_set([] {
    const Tensor x = tensor({1e30F, -INFINITY, 1e30F, 0.F});
    EXPECT_MATCHES(softmax(x, 0), tensor({0.5F, 0.F, 0.5F, 0.F}));
    EXPECT_MATCHES(log_softmax(x, 0), tensor({-std::log(2.F), -INFINITY, -std::log(2.F), -1e30F}), 1e-6);
  });
}

TEST(Math, SoftmaxOfAnyLengthIsItsDefinition) {
  for_each_instruction_set([] {
    for (const int64_t length : {1, 7, 8, 16, 17, 33, 5000}) {
      const Tensor x = tanh(arange(3 * length, {DType::f64}).reshape({3, length}) / length) * 9;
      const Tensor expected = exp(x) / sum(exp(x), 1, {.keepdim = true});
      EXPECT_MATCHES(softmax(x.to(DType::f32), 1) * length, expected.to(DType::f32) * length, 1e-5);
      EXPECT_MATCHES(log_softmax(x, 1), log(expected), 1e-13);
    }
  });
}

TEST(Math, LongBroadcastsAgreeAcrossThreads) {
  const Threads threads(3);
  const Tensor rows = arange(70, {DType::f32}).unsqueeze(1) * 1500;
  EXPECT_MATCHES(rows + arange(3000, {DType::f32}).slice(0, 0, {}, 2) / 2,
                 arange(70 * 1500, {DType::f32}).reshape({70, 1500}));
}

TEST(Math, AllcloseAndEqual) {
  const Tensor x = tensor({1.F, INFINITY, NAN});
  EXPECT_TRUE(allclose(x, x + 1e-6, {.equal_nan = true}));
  EXPECT_FALSE(allclose(x, x));
  EXPECT_FALSE(allclose(x[0], x[1]));
  EXPECT_FALSE(allclose(x[0], x[0] + 1e-3));
  EXPECT_TRUE(equal(ones({2}), ones({2})));
  EXPECT_FALSE(equal(ones({2}), ones({1})));
}

TEST(InstructionSets, IncludeThoseOfThisMachine) {
  const auto has = [](const char* name) { return std::ranges::count(instruction_sets(), name) == 1; };
  EXPECT_TRUE(has("baseline"));
#ifdef __x86_64__
  EXPECT_EQ(has("avx2"), __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
  EXPECT_EQ(has("avx512"), __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"));
#elif defined(__aarch64__)
  EXPECT_TRUE(has("neon"));
#endif
}

}  // namespace
}  // namespace ebb::test
