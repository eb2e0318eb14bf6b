#include <libexif/exif-data.h>

#include <ebb/datasets/pictures/picture.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/io/files.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::detail {

using namespace std::string_view_literals;

void PictureFile::check_size(int64_t width, int64_t height) const {
  check(width > 0 && height > 0 && width <= max_pixels / height, context, "the picture must have 1 to max_pixels, ",
        max_pixels, ", but has ", width, " by ", height);
}

Picture PictureFile::allocate(int64_t width, int64_t height, int64_t channels, int maximum) const {
  check_size(width, height);
  return {empty({height, width, channels}, {maximum > 255 ? DType::i32 : DType::u8, Device::cpu}), maximum};
}

void PictureFile::fail_truncated() const { fail(context, "the file is truncated"); }
void PictureFile::fail_damaged(std::string_view reason) const {
  fail(context, "the picture is damaged (", reason, ")");
}

Picture read_picture(const std::string& context, const std::filesystem::path& path, int64_t max_pixels) {
  return reading(context, [&] {
    InputFile input(context, path);
    check(input.size() > 0, context, "the file is empty");
    check(input.size() < std::numeric_limits<int>::max(), context, "a picture's file must be smaller than 2 GiB");
    const std::string bytes = input.read_all();
    const PictureFile file{context, {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}, max_pixels};
    const auto starts_with = [&](auto... signatures) { return (bytes.starts_with(signatures) || ...); };
    if (starts_with("\xff\xd8\xff")) return decode_jpeg(file);
    if (starts_with("\x89PNG")) return decode_png(file);
    if (starts_with("RIFF") && bytes.size() >= 12 && bytes.compare(8, 4, "WEBP") == 0) return decode_webp(file);
    if (starts_with("II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv)) return decode_tiff(file);
    if (starts_with("GIF8")) return decode_gif(file);
    if (starts_with("BM")) return decode_bmp(file);
    if (starts_with("P1", "P2", "P3", "P4", "P5", "P6")) return decode_pnm(file);
    return decode_with_stb(file);
  });
}

int exif_orientation(std::span<const uint8_t> block) {
  constexpr std::string_view kPrefix = "Exif\0\0"sv;
  std::string bytes(block.begin(), block.end());
  if (!bytes.starts_with(kPrefix)) bytes.insert(0, kPrefix);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<unsigned>(bytes.size())),
      exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

Tensor rgb_from_cmyk(const Tensor& inks, int maximum) {
  const Tensor paper = maximum - inks.to(DType::f32);
  return round(paper.slice(2, 0, 3) * paper.slice(2, 3) / maximum).to(inks.dtype());
}

}  // namespace ebb::detail
