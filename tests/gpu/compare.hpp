#pragma once

// The tests in this folder hold a GPU against the CPU. They run on CUDA and on OpenCL.

#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr std::array kFloatingDtypes{DType::f16, DType::bf16, DType::f32, DType::f64};
inline constexpr std::array kGpuDtypes{DType::boolean, DType::u8,   DType::i8,  DType::i32, DType::i64,
                                       DType::f16,     DType::bf16, DType::f32, DType::f64};

inline Device gpu() { return tested_device(); }

/// A copy of a CPU tensor on the GPU with the same strides, gaps and misalignment.
Tensor twin_on_gpu(const Tensor& tensor);

/// `f` gives the same on the twins of `inputs` as on them, and so do the gradients of those that are variables.
void expect_as_on_cpu(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs, double tolerance = 0);

/// Two units in the last place of a half, and a few more of the others, for results that are rounded once.
double rounding_of(DType dtype);

/// Whole numbers so small that sums of their products are exact, in any order.
inline Tensor small_integers(const Shape& shape, DType dtype) { return randint(-2, 3, shape).to(dtype); }

/// Turns a setting on for a scope.
template <void (*set)(bool)>
struct Setting {
  Setting() { set(true); }
  ~Setting() { set(false); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
};
using Deterministic = Setting<use_deterministic_algorithms>;

}  // namespace ebb::test
