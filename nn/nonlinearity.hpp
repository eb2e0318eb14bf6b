#pragma once

#include <cstdint>

namespace ebb::nn {

/// For the initializers, and for an RNN, which takes tanh or relu.
enum class Nonlinearity : uint8_t { linear, sigmoid, tanh, relu, leaky_relu, selu };

}  // namespace ebb::nn
