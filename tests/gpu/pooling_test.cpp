#include <limits>

#include "gpu/convolutions.hpp"

namespace ebb::test {
namespace {

TEST(Kernels, PoolingKeepsTheCpusRulesForTiesAndNan) {
  manual_seed(3);
  Dice dice(3);
  for (int trial = 0; trial < 40; ++trial) {
    const Size2d size = any_size(dice, 2, 3);
    const nn::MaxPool2dOptions options{any_size(dice, 1, 3), any_size(dice, 0, 1), any_size(dice, 1, 2), dice.coin()};
    const Tensor choice = randint(0, 12, {2, dice.between(1, 9), dice.between(5, 9), dice.between(5, 9)});
    const Tensor images = where(choice == 0, std::numeric_limits<float>::quiet_NaN(),
                                where(choice < 7, -std::numeric_limits<float>::infinity(), (choice > 9) * 1.0));
    expect_as_on_cpu([&](const Tensors& x) { return nn::max_pool2d(x[0], size, options); },
                     {variable(dice.any_layout(images.to(kFloatingDtypes.at(trial % 4))))});
  }
}

}  // namespace
}  // namespace ebb::test
