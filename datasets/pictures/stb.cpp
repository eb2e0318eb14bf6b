#include <stb/stb_image.h>

#include <algorithm>
#include <ebb/datasets/pictures/picture.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <ebb/tensor/io/files.hpp>

namespace ebb::detail {

// stb_image makes up the pixels that a file lacks, but it leaves a FILE just after what it has used. So it gets one
// byte more than there is, and has run out if it takes that.
Picture decode_with_stb(const PictureFile& file) {
  constexpr int64_t kMostPixelsInAByte = 64;  // a TGA of runs
  std::string padded = std::string(file.text()) + '\0';
  const FileHandle stream(fmemopen(padded.data(), padded.size(), "rb"));
  check_errno(stream != nullptr, file.context);
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info_from_file(stream.get(), &width, &height, nullptr) == 0) {
    if (file.text().starts_with("BM")) file.fail_damaged("its header is of no known kind of BMP");
    refuse_file(file.context, file.text(), "a picture that Ebb reads",
                "it reads JPEG, PNG, WebP, TIFF, GIF, BMP, TGA, PBM, PGM and PPM");
  }
  const int64_t rows = std::abs(int64_t{height});  // negative in a BMP that starts at the top
  file.check_size(width, rows);
  if (width * rows > std::ssize(padded) * kMostPixelsInAByte) file.fail_truncated();

  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_file(stream.get(), &width, &height, &channels, 0), stbi_image_free);
  if (!pixels) file.fail_damaged(stbi_failure_reason() != nullptr ? stbi_failure_reason() : "");
  if (std::ftell(stream.get()) > std::ssize(file.bytes)) file.fail_truncated();
  Picture picture = file.allocate(width, height, channels);
  std::copy_n(pixels.get(), picture.pixels.numel(), picture.pixels.data<uint8_t>().begin());
  return picture;
}

}  // namespace ebb::detail
