#include <png.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ebb/datasets/pictures/picture.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::detail {
namespace {

/// As ImageMagick stores one in a text: a line with its name, one with its size, and lines of hexadecimal bytes.
std::vector<uint8_t> raw_profile(std::string_view text) {
  text.remove_prefix(text.find('\n', text.find_first_of("0123456789")) + 1);
  std::vector<uint8_t> bytes;
  for (size_t i = 0; i + 1 < text.size(); i += text[i] == '\n' ? 1 : 2) {
    if (text[i] != '\n') std::from_chars(&text[i], &text[i] + 2, bytes.emplace_back(), 16);
  }
  return bytes;
}

class PngDecoder {
 public:
  explicit PngDecoder(const PictureFile& file)
      : file_(file),
        rest_(file.bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  Picture decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    must([&] { read_header(); });
    const int64_t width = png_get_image_width(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    file_.check_size(width, height);
    must([&] {
      png_set_expand(png_);
      passes_ = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const bool is_deep = png_get_bit_depth(png_, info_) == 16;
    Picture picture = file_.allocate(width, height, png_get_channels(png_, info_), is_deep ? 65535 : 255);
    auto* bytes = static_cast<uint8_t*>(picture.pixels.data_ptr());
    must([&] { read_rows(bytes, height); });
    if (is_deep) {  // in place, so from the end
      const std::span<int32_t> levels = picture.pixels.data<int32_t>();
      for (size_t i = levels.size(); i-- > 0;) levels[i] = bytes[2 * i] * 256 + bytes[2 * i + 1];
    }
    // The EXIF block may follow the pixels. They are whole even if the rest is not.
    succeeds([&] { png_read_end(png_, info_); });
    picture.orientation = orientation();
    return picture;
  }

 private:
  int orientation() const {
    png_uint_32 size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &size, &exif) != 0) return exif_orientation({exif, size});
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (const png_text& text : std::span(texts, static_cast<size_t>(count))) {
      if (std::string_view(text.key) == "Raw profile type exif") return exif_orientation(raw_profile(text.text));
    }
    return 1;
  }

  void read_header() {
    constexpr std::array<png_byte, 15> kWithExif{"eXIf\0tEXt\0zTXt"};
    png_set_read_fn(png_, this, on_read);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // max_pixels is the limit
    // A small chunk can inflate to any size.
    png_set_chunk_cache_max(png_, 50);
    png_set_chunk_malloc_max(png_, png_alloc_size_t{1} << 20U);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, kWithExif.data(), 3);
    png_read_info(png_, info_);
  }

  /// With the last row, libpng would inflate whatever follows it. So no row may take much more of the file than its
  /// size.
  void read_rows(uint8_t* bytes, int64_t height) {
    constexpr int64_t kSlack = 24'000;  // libpng reads 8 KB at a time
    const auto stride = static_cast<int64_t>(png_get_rowbytes(png_, info_));
    for (int pass = 0; pass < passes_; ++pass) {
      for (int64_t row = 0; row < height; ++row) {
        allowance_ = 2 * stride + kSlack;
        png_read_row(png_, bytes + row * stride, nullptr);
      }
    }
    allowance_ = INT64_MAX;
  }

  /// libpng leaves `calls` by longjmp(), so they must make nothing that has a destructor.
  template <class Calls>
  bool succeeds(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;  // NOLINT(cert-err52-cpp,modernize-avoid-setjmp-longjmp)
    calls();
    return true;
  }

  template <class Calls>
  void must(const Calls& calls) {
    if (succeeds(calls)) return;
    has_ended_ ? file_.fail_truncated() : file_.fail_damaged(reason_.data());
  }

  static void on_error(png_structp png, png_const_charp reason) {
    auto& own = static_cast<PngDecoder*>(png_get_error_ptr(png))->reason_;
    own[std::string_view(reason).copy(own.data(), own.size() - 1)] = 0;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep destination, size_t count) {
    PngDecoder& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    self.has_ended_ = count > self.rest_.size();
    if (self.has_ended_) png_error(png, "");
    if ((png_get_io_state(png) & PNG_IO_CHUNK_DATA) != 0) self.allowance_ -= static_cast<int64_t>(count);
    if (self.allowance_ < 0) png_error(png, "it has data past its declared size");
    std::copy_n(self.rest_.begin(), count, destination);
    self.rest_ = self.rest_.subspan(count);
  }

  const PictureFile& file_;
  std::span<const uint8_t> rest_;
  std::array<char, 200> reason_{};
  bool has_ended_ = false;
  int64_t allowance_ = INT64_MAX;
  int passes_ = 1;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Picture decode_png(const PictureFile& file) { return PngDecoder(file).decode(); }

}  // namespace ebb::detail
