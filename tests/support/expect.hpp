#pragma once

#include <gtest/gtest.h>

#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/print.hpp>
#include <functional>

#include "support/device.hpp"

namespace ebb::test {

/// The same dtype and shape, and each element within tolerance * (1 + |expected|). NaN matches NaN.
testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance = 0);

/// The norm of the difference, as a share of the norm of `expected`.
double relative_error(const Tensor& actual, const Tensor& expected);

/// `action` throws an ebb::Error whose message contains `text`.
testing::AssertionResult refuses(const std::function<void()>& action, const std::string& text);

/// Runs `body` on each instruction set of this machine, or once where the tested device is a GPU.
void for_each_instruction_set(const std::function<void()>& body);

/// Sets the thread count for a scope.
class Threads {
 public:
  explicit Threads(int count);
  ~Threads();
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

 private:
  int previous_;
};

}  // namespace ebb::test

#define EXPECT_MATCHES(...) EXPECT_TRUE(::ebb::test::matches(__VA_ARGS__))
#define EXPECT_REFUSED(expression, text) EXPECT_TRUE(::ebb::test::refuses([&] { static_cast<void>(expression); }, text))
