#pragma once

#include <ebb/ebb.hpp>

namespace examples {

using namespace ebb;

inline nn::Conv2d conv_before_norm(int64_t in, int64_t out, int64_t size, int64_t stride) {
  return {in, out, size, {.stride = stride, .padding = size / 2, .bias = false}};
}

struct BasicBlock : nn::Module {
  BasicBlock(int64_t in, int64_t out)
      : conv1(add("conv1", conv_before_norm(in, out, 3, out / in))),
        bn1(add("bn1", nn::BatchNorm2d(out))),
        conv2(add("conv2", conv_before_norm(out, out, 3, 1))),
        bn2(add("bn2", nn::BatchNorm2d(out))),
        downsample(add("downsample", in == out
                                         ? nn::Sequential()
                                         : nn::Sequential(conv_before_norm(in, out, 1, 2), nn::BatchNorm2d(out)))) {}

  Tensor operator()(const Tensor& x) const {
    const Tensor shortcut = downsample(x);
    return relu(bn2(conv2(relu(bn1(conv1(x))))) + shortcut);
  }

  nn::Conv2d& conv1;
  nn::BatchNorm2d& bn1;
  nn::Conv2d& conv2;
  nn::BatchNorm2d& bn2;
  nn::Sequential& downsample;
};

/// He, Zhang, Ren and Sun's ResNet-18 at a width of 64, with the weight names of timm and torchvision.
struct ResNet18 : nn::Module {
  explicit ResNet18(int64_t classes, int64_t first_width = 64)
      : width(first_width), fc(add("fc", nn::Linear(8 * width, classes))) {}

  static nn::Sequential stage(int64_t in, int64_t out) {
    return nn::Sequential(BasicBlock(in, out), BasicBlock(out, out));
  }

  Tensor operator()(Tensor x) const {
    x = nn::max_pool2d(relu(bn1(conv1(x))), 3, {.stride = 2, .padding = 1});
    return fc(mean(layer4(layer3(layer2(layer1(x)))), {2, 3}));
  }

  int64_t width;
  nn::Conv2d& conv1 = add("conv1", conv_before_norm(3, width, 7, 2));
  nn::BatchNorm2d& bn1 = add("bn1", nn::BatchNorm2d(width));
  nn::Sequential& layer1 = add("layer1", stage(width, width));
  nn::Sequential& layer2 = add("layer2", stage(width, 2 * width));
  nn::Sequential& layer3 = add("layer3", stage(2 * width, 4 * width));
  nn::Sequential& layer4 = add("layer4", stage(4 * width, 8 * width));
  nn::Linear& fc;
};

}  // namespace examples
