#include "images.hpp"

#include <stb_image.h>
#include <stb_image_resize.h>

#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>

namespace examples {

using namespace ebb;

Tensor load_grey_image(const std::string& path, int side, bool invert) {
  constexpr int64_t kMaxPixels = int64_t{1} << 27;
  constexpr int kGreyAndAlpha = 2;
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info(path.c_str(), &width, &height, &channels) != 0 && int64_t{width} * height > kMaxPixels) {
    throw Error(path + ": the picture has more than " + std::to_string(kMaxPixels) + " pixels");
  }
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load(path.c_str(), &width, &height, &channels, kGreyAndAlpha), stbi_image_free);
  if (!pixels) throw Error(path + ": cannot read the picture: " + stbi_failure_reason());

  const Tensor both = from_blob(pixels.get(), {height, width, kGreyAndAlpha});
  Tensor grey = both.select(2, 0) / 255;
  if (invert) grey = 1 - grey;
  grey *= both.select(2, 1) / 255;
  if (width == side && height == side) return grey.unsqueeze(0);

  Tensor resized = empty({1, side, side});
  const int done =
      stbir_resize_float(grey.data<float>().data(), width, height, 0, resized.data<float>().data(), side, side, 0, 1);
  if (done == 0) throw Error(path + ": cannot resize the picture");
  return resized;
}

}  // namespace examples
