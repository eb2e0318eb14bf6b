// BMP with a palette, plain or in runs. stb_image reads the other kinds.

#include <algorithm>
#include <array>
#include <ebb/datasets/pictures/picture.hpp>

namespace ebb::detail {
namespace {

constexpr int64_t kFileHeaderBytes = 14;
constexpr int64_t kOs2HeaderBytes = 12;

class BmpDecoder {
 public:
  explicit BmpDecoder(const PictureFile& file)
      : file_(file),
        next_(number_at(10, 4)),
        header_bytes_(number_at(kFileHeaderBytes, 4)),
        is_os2_(header_bytes_ == kOs2HeaderBytes),
        width_(is_os2_ ? number_at(18, 2) : static_cast<int32_t>(number_at(18, 4))),
        signed_height_(is_os2_ ? number_at(20, 2) : static_cast<int32_t>(number_at(22, 4))),
        height_(std::abs(signed_height_)),
        bits_(number_at(is_os2_ ? 24 : 28, 2)) {}

  Picture decode() {
    if (bits_ > 8) return decode_with_stb(file_);
    const int64_t compression = is_os2_ ? 0 : number_at(30, 4);
    const bool has_runs = compression == (bits_ == 8 ? 1 : 2) && bits_ >= 4;
    if (bits_ == 0 || 8 % bits_ != 0 || (compression != 0 && !has_runs))
      file_.fail_damaged("its header is of no known kind of BMP");
    read_palette();
    Picture picture = file_.allocate(width_, height_, 3);
    pixels_ = static_cast<Colour*>(picture.pixels.data_ptr());
    has_runs ? read_runs() : read_rows();
    // As Pillow has it: a palette of all shades in order is how BMP stores a grey picture.
    if (is_grey_) picture.pixels = picture.pixels.slice(2, 0, 1).contiguous();
    return picture;
  }

 private:
  using Colour = std::array<uint8_t, 3>;

  uint8_t byte_at(int64_t offset) const {
    if (offset >= std::ssize(file_.bytes)) file_.fail_truncated();
    return file_.bytes[static_cast<size_t>(offset)];
  }
  int64_t number_at(int64_t offset, int bytes) const {
    int64_t value = 0;
    while (bytes-- > 0) value = value * 256 + byte_at(offset + bytes);
    return value;
  }

  void read_palette() {
    const int64_t declared = is_os2_ ? 0 : number_at(46, 4);
    const int64_t count = declared > 0 ? std::min(declared, int64_t{1} << bits_) : int64_t{1} << bits_;
    const int64_t first = kFileHeaderBytes + header_bytes_;
    const int64_t entry_bytes = is_os2_ ? 3 : 4;
    if (next_ <= first) next_ = first + count * entry_bytes;  // some writers leave the palette out of the offset
    for (int64_t i = 0; i < count && first + (i + 1) * entry_bytes <= next_; ++i) {
      const int64_t at = first + i * entry_bytes;
      const Colour colour{byte_at(at + 2), byte_at(at + 1), byte_at(at)};
      is_grey_ &= std::ranges::count(colour, count == 2 ? 255 * i : i) == 3;
      palette_[static_cast<size_t>(i)] = colour;
    }
  }

  /// Of the pixel at `position` within a run or a row, whose byte is `byte`.
  void put(int64_t x, int64_t y, uint8_t byte, int64_t position) {
    const auto index = static_cast<size_t>((byte >> (8 - bits_ - position * bits_ % 8)) & ((1 << bits_) - 1));
    if (x < width_) pixels_[(signed_height_ < 0 ? y : height_ - 1 - y) * width_ + x] = palette_[index];
  }

  /// Copies `count` pixels from the file, in which they are padded to a multiple of `alignment` bytes.
  void read_pixels(int64_t x, int64_t y, int64_t count, int64_t alignment) {
    for (int64_t i = 0; i < count; ++i) put(x + i, y, byte_at(next_ + i * bits_ / 8), i);
    next_ += (count * bits_ + 8 * alignment - 1) / (8 * alignment) * alignment;
  }

  void read_rows() {
    for (int64_t y = 0; y < height_; ++y) read_pixels(0, y, width_, 4);
  }

  void read_runs() {
    enum Escape : uint8_t { end_of_row, end_of_picture, jump };
    std::fill_n(pixels_, width_ * height_, palette_[0]);
    for (int64_t x = 0, y = 0; y < height_ && (x < width_ || y + 1 < height_);) {
      const int64_t count = byte_at(next_++);
      const uint8_t value = byte_at(next_++);
      if (count > 0) {
        for (int64_t i = 0; i < count; ++i) put(x++, y, value, i);
      } else if (value == end_of_row) {
        x = 0;
        ++y;
      } else if (value == end_of_picture) {
        return;
      } else if (value == jump) {
        x += byte_at(next_++);
        y += byte_at(next_++);
      } else {
        read_pixels(x, y, value, 2);
        x += value;
      }
    }
  }

  const PictureFile& file_;
  int64_t next_;  // byte of the pixels
  int64_t header_bytes_;
  bool is_os2_;
  int64_t width_;
  int64_t signed_height_;  // negative if the top row is first
  int64_t height_;
  int64_t bits_;
  std::array<Colour, 256> palette_{};
  bool is_grey_ = true;
  Colour* pixels_ = nullptr;
};

}  // namespace

Picture decode_bmp(const PictureFile& file) { return BmpDecoder(file).decode(); }

}  // namespace ebb::detail
