#pragma once

#include <ebb/tensor/tensor.hpp>
#include <string>

namespace examples {

/// A picture file as grey f32 [1, side, side] in [0, 1], stretched to fit. What is transparent becomes 0, as the
/// background of MNIST is. `invert` is for dark subjects on a light background.
ebb::Tensor load_grey_image(const std::string& path, int side, bool invert);

}  // namespace examples
