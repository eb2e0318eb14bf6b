// PBM, PGM and PPM, as text (P1 to P3) or binary (P4 to P6). Netpbm's own library ends the process on an error.

#include <charconv>
#include <ebb/datasets/pictures/picture.hpp>

namespace ebb::detail {
namespace {

class PnmDecoder {
 public:
  explicit PnmDecoder(const PictureFile& file)
      : file_(file), kind_(file.text()[1] - '0'), rest_(file.text().substr(2)) {}

  Picture decode() {
    const bool is_bitmap = kind_ % 3 == 1;
    const int64_t channels = kind_ % 3 == 0 ? 3 : 1;
    const int64_t width = number();
    const int64_t height = number();
    const int maximum = is_bitmap ? 1 : number();
    if (maximum < 1 || maximum > 65535) file_.fail_damaged("its maximum is not 1 to 65535");
    Picture picture = file_.allocate(width, height, channels, maximum);
    if (kind_ > 3) byte();  // one space ends the header
    const auto fill = [&]<class T>(std::span<T> levels) {
      for (size_t i = 0; i < levels.size(); ++i) {
        const int level = is_bitmap ? 1 - bit(static_cast<int64_t>(i) % width) : sample(maximum);
        if (level < 0 || level > maximum) file_.fail_damaged("a pixel is above its maximum");
        levels[i] = static_cast<T>(level);
      }
    };
    maximum > 255 ? fill(picture.pixels.data<int32_t>()) : fill(picture.pixels.data<uint8_t>());
    return picture;
  }

 private:
  int byte() {
    if (rest_.empty()) file_.fail_truncated();
    const auto value = static_cast<uint8_t>(rest_[0]);
    rest_.remove_prefix(1);
    return value;
  }

  void skip_spaces_and_comments() {
    const auto skip_to = [&](size_t position) {
      if (position == std::string_view::npos) file_.fail_truncated();
      rest_.remove_prefix(position);
    };
    while (true) {
      skip_to(rest_.find_first_not_of(" \t\r\n\v\f"));
      if (rest_[0] != '#') return;
      skip_to(rest_.find_first_of("\r\n"));
    }
  }

  int number() {
    skip_spaces_and_comments();
    int value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) file_.fail_damaged("expected a number");
    rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
    return value;
  }

  int sample(int maximum) {
    if (kind_ <= 3) return number();
    const int high = maximum > 255 ? byte() : 0;
    return 256 * high + byte();
  }

  /// 1 is black. In a binary file, each row starts a byte.
  int bit(int64_t column) {
    if (kind_ == 1) {
      skip_spaces_and_comments();
      return byte() - '0';
    }
    bits_ = column % 8 == 0 ? byte() : bits_ * 2 % 256;
    return bits_ / 128;
  }

  const PictureFile& file_;
  int kind_;
  std::string_view rest_;
  int bits_ = 0;
};

}  // namespace

Picture decode_pnm(const PictureFile& file) { return PnmDecoder(file).decode(); }

}  // namespace ebb::detail
