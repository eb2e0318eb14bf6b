#include "images.hpp"

#include <stb_image.h>
#include <stb_image_resize.h>

#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <filesystem>
#include <fstream>

namespace examples {

using namespace ebb;

namespace {

/// A file for stb_image, which makes up the missing pixels of some formats and does not say so.
struct Source {
  std::ifstream file;
  bool ended_early = false;

  static int read(void* source, char* bytes, int wanted) {
    constexpr int kReadAhead = 128;  // stb_image asks for this much whether or not it needs it
    Source& self = *static_cast<Source*>(source);
    const auto got = static_cast<int>(self.file.read(bytes, wanted).gcount());
    self.ended_early |= wanted == kReadAhead ? got == 0 : got < wanted;
    return got;
  }
  static void skip(void* source, int bytes) { static_cast<Source*>(source)->file.ignore(bytes); }
  static int at_end(void* source) { return static_cast<Source*>(source)->file.peek() == EOF ? 1 : 0; }
};

}  // namespace

Tensor load_grey_image(const std::string& path, int side, bool invert) {
  constexpr int64_t kMaxPixels = int64_t{1} << 27;
  constexpr int kGreyAndAlpha = 2;
  Source source{std::ifstream(path, std::ios::binary)};
  if (!source.file || std::filesystem::is_directory(path)) throw Error(path + ": cannot open the file");
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info(path.c_str(), &width, &height, &channels) == 0) throw Error(path + ": not a picture in a known format");
  if (const int64_t count = std::abs(int64_t{width} * height); count == 0 || count > kMaxPixels) {
    throw Error(path + ": the picture must have 1 to " + std::to_string(kMaxPixels) + " pixels");
  }
  // stb_image overruns its buffer on these.
  if (source.file.peek() == 'P' && stbi_is_16_bit(path.c_str()) != 0) {
    throw Error(path + ": save a 16-bit picture as PNG");
  }

  const stbi_io_callbacks callbacks{Source::read, Source::skip, Source::at_end};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, &channels, kGreyAndAlpha), stbi_image_free);
  if (source.ended_early) throw Error(path + ": the file is truncated");
  if (!pixels) throw Error(path + ": the picture is damaged (" + stbi_failure_reason() + ")");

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
