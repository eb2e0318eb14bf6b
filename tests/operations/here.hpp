#pragma once

// These tests run on every backend, each time with that backend as the tested device.

#include <ebb/ebb.hpp>

#include "support/device.hpp"

namespace ebb::test {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline Tensor here(const Tensor& values) { return values.to(tested_device()); }
inline Tensor leaf(const Tensor& values) { return variable(here(values.clone())); }

}  // namespace ebb::test
