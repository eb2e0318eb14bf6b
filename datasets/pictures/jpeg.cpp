#include <cstdio>
// It needs <cstdio> first.
#include <jpeglib.h>
// And this one needs <jpeglib.h>.
#include <jerror.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <ebb/datasets/pictures/picture.hpp>
#include <ebb/tensor/elementwise.hpp>

namespace ebb::detail {
namespace {

class JpegDecoder {
 public:
  explicit JpegDecoder(const PictureFile& file) : file_(file) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  Picture decode() {
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, file_.bytes.data(), file_.bytes.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
    });
    if (info_.num_components > 4) file_.fail_damaged("it has more than four channels");
    Picture picture = file_.allocate(info_.image_width, info_.image_height, info_.num_components);
    picture.orientation = orientation();
    uint8_t* pixels = picture.pixels.data<uint8_t>().data();
    const int64_t stride = picture.pixels.strides()[0];
    guarded([&] {
      jpeg_start_decompress(&info_);
      while (info_.output_scanline < info_.output_height) {
        JSAMPROW row = pixels + info_.output_scanline * stride;
        jpeg_read_scanlines(&info_, &row, 1);
      }
    });
    if (has_ended_ && !has_every_scan()) file_.fail_truncated();
    // Adobe's programs invert the inks, and all others follow them.
    if (info_.out_color_space == JCS_CMYK) picture.pixels = rgb_from_cmyk(255 - picture.pixels, 255);
    return picture;
  }

 private:
  /// libjpeg leaves `calls` by longjmp(), so they must make nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(exit_) == 0) return calls();  // NOLINT(cert-err52-cpp,modernize-avoid-setjmp-longjmp)
    if (has_ended_) file_.fail_truncated();
    std::array<char, JMSG_LENGTH_MAX> reason{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), reason.data());
    file_.fail_damaged(info_.input_scan_number > kMostScans ? "it has too many scans" : reason.data());
  }

  static JpegDecoder& owner_of(j_common_ptr info) { return *static_cast<JpegDecoder*>(info->client_data); }

  [[noreturn]] static void give_up(j_common_ptr info) {
    std::longjmp(owner_of(info).exit_, 1);  // NOLINT(cert-err52-cpp,modernize-avoid-setjmp-longjmp)
  }

  /// After these warnings libjpeg would make pixels up. The others, such as spare bytes, do no harm.
  static void on_message(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    owner_of(info).has_ended_ |= code == JWRN_JPEG_EOF;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) give_up(info);
  }

  static void on_progress(j_common_ptr info) {
    if (owner_of(info).info_.input_scan_number > kMostScans) give_up(info);
  }

  /// A file that ends between two scans gives no other sign than one that only lacks its end marker.
  bool has_every_scan() const {
    for (int i = 0; i < info_.num_components; ++i) {
      const auto is_rough = [](int missing_bits) { return missing_bits != 0; };
      if (info_.comp_info[i].quant_table == nullptr) return false;
      if (info_.coef_bits != nullptr && std::ranges::any_of(info_.coef_bits[i], is_rough)) return false;
    }
    return info_.arith_code == 0;  // that decoder does not say when it runs dry
  }

  int orientation() const {
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      if (std::string_view(reinterpret_cast<const char*>(marker->data), marker->data_length).starts_with("Exif"))
        return exif_orientation({marker->data, marker->data_length});
    }
    return 1;
  }

  /// Each scan takes a pass over the picture, and may take only a few bytes.
  static constexpr int kMostScans = 500;

  const PictureFile& file_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf exit_{};
  bool has_ended_ = false;  // without an end marker
};

}  // namespace

Picture decode_jpeg(const PictureFile& file) { return JpegDecoder(file).decode(); }

}  // namespace ebb::detail
