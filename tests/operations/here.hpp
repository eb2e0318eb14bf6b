#pragma once

// These tests run on every backend, each time with that backend as the default device.

#include <ebb/ebb.hpp>

namespace ebb::test {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline Tensor here(const Tensor& values) { return values.to(default_device()); }
inline Tensor leaf(const Tensor& values) { return variable(here(values.clone())); }

}  // namespace ebb::test
