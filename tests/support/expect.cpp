#include "support/expect.hpp"

#include <cmath>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/cpu_settings.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::test {

testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!actual.defined()) return testing::AssertionFailure() << "the tensor is undefined";
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << "got " << actual.dtype() << actual.shape() << ", expected "
                                       << expected.dtype() << expected.shape();
  }
  if (is_complex(actual.dtype())) {
    const testing::AssertionResult first = matches(real(actual), real(expected), tolerance);
    return first ? matches(imag(actual), imag(expected), tolerance) : first;
  }
  if (!is_floating_point(actual.dtype())) {
    if (actual.to_vector<int64_t>() == expected.to_vector<int64_t>()) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "got\n" << actual << "\nexpected\n" << expected;
  }
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= tolerance * (1 + std::abs(wanted[i]))) continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", expected " << wanted[i] << ", in\n"
                                       << actual;
  }
  return testing::AssertionSuccess();
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  const Tensor wanted = expected.detach().to(Device::cpu).to(DType::f64);
  return (norm(actual.detach().to(Device::cpu).to(DType::f64) - wanted) / norm(wanted)).item<double>();
}

testing::AssertionResult refuses(const std::function<void()>& action, const std::string& text) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string(error.what()).find(text) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is \"" << error.what() << '"';
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

void for_each_instruction_set(const std::function<void()>& body) {
  if (tested_device() != Device::cpu) return body();
  const std::string previous = get_instruction_set();
  for (const std::string& name : instruction_sets()) {
    SCOPED_TRACE(name);
    set_instruction_set(name);
    body();
  }
  set_instruction_set(previous);
}

Threads::Threads(int count) : previous_(get_num_threads()) { set_num_threads(count); }
Threads::~Threads() { set_num_threads(previous_); }

}  // namespace ebb::test
