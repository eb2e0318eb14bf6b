#pragma once

#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/ops/operations.hpp>

#include "gpu/compare.hpp"
#include "support/layouts.hpp"

namespace ebb::test {

inline Tensor channels_last(const Tensor& images) { return detail::in_order(images, detail::image_order()); }

/// All three passes, with any geometry, dtype and layout.
inline void expect_any_convolutions_as_on_cpu(int trials, uint32_t seed) {
  manual_seed(seed);
  Dice dice(seed);
  for (int trial = 0; trial < trials; ++trial) {
    const DType dtype = kFloatingDtypes.at(trial % 4);
    const nn::Conv2dFuncOptions options{any_size(dice, 1, 3), any_size(dice, 0, 2), any_size(dice, 1, 2),
                                        dice.coin() ? 1 : dice.between(2, 3)};
    const Shape filter{options.groups * dice.between(1, 4), dice.between(1, 4), dice.between(1, 3), dice.between(1, 3)};
    const Shape shape{dice.between(2, 3), options.groups * filter[1], dice.between(5, 7), dice.between(5, 7)};
    // The second image of a channels-last batch is in the kernels' layout, but seldom aligned.
    const Tensor images = dice.coin() ? dice.any_layout(small_integers(shape, dtype))
                                      : channels_last(small_integers(shape, dtype)).slice(0, 1);
    SCOPED_TRACE(testing::Message() << "trial " << trial << ": " << dtype << shape << filter);
    expect_as_on_cpu([&](const Tensors& x) { return nn::conv2d(x[0], x[1], x[2], options); },
                     {variable(images), variable(dice.any_layout(small_integers(filter, dtype))),
                      variable(dice.any_layout(small_integers({filter[0]}, dtype)))});
  }
}

}  // namespace ebb::test
