#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <ebb/datasets/pictures/picture.hpp>

namespace ebb::detail {
namespace {

/// Reads no further than the first frame.
class GifDecoder {
 public:
  explicit GifDecoder(const PictureFile& file) : file_(file), rest_(file.bytes) {
    int error = 0;
    gif_.reset(DGifOpen(this, on_read, &error));
    if (!gif_) fail_with(error);
  }

  Picture decode() {
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (true) {
      must(DGifGetRecordType(gif_.get(), &record));
      if (record != EXTENSION_RECORD_TYPE) break;
      read_extension();
    }
    if (record != IMAGE_DESC_RECORD_TYPE) file_.fail_damaged("it has no frame");
    must(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    Picture picture = file_.allocate(std::max(gif_->SWidth, frame.Left + frame.Width),
                                     std::max(gif_->SHeight, frame.Top + frame.Height), 4);
    const Palette colours = palette();
    auto* pixels = static_cast<Colour*>(picture.pixels.data_ptr());
    std::fill_n(pixels, picture.pixels.numel() / 4, colours[static_cast<size_t>(std::max(transparent_, 0))]);

    std::vector<GifPixelType> indices(static_cast<size_t>(frame.Width));
    const auto read_rows = [&](int first, int step) {
      for (int64_t row = first; row < frame.Height; row += step) {
        must(DGifGetLine(gif_.get(), indices.data(), frame.Width));
        std::ranges::transform(indices, pixels + (frame.Top + row) * picture.pixels.size(1) + frame.Left,
                               [&](GifPixelType index) { return colours[index]; });
      }
    };
    if (frame.Width == 0) file_.fail_damaged("its frame is empty");
    if (frame.Interlace) {
      for (const auto& [first, step] : {std::pair(0, 8), {4, 8}, {2, 4}, {1, 2}}) read_rows(first, step);
    } else {
      read_rows(0, 1);
    }
    return picture;
  }

 private:
  using Colour = std::array<uint8_t, 4>;
  using Palette = std::array<Colour, 256>;
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    must(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
      transparent_ = control.TransparentColor;
    while (block != nullptr) must(DGifGetExtensionNext(gif_.get(), &block));
  }

  /// The transparent entry keeps its colour. Without a palette, an index is a shade of grey.
  Palette palette() const {
    const ColorMapObject* map = gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    Palette colours{};
    for (int i = 0; i < std::ssize(colours); ++i) {
      const auto shade = static_cast<uint8_t>(map == nullptr ? i : 0);
      const GifColorType own =
          map != nullptr && i < map->ColorCount ? map->Colors[i] : GifColorType{shade, shade, shade};
      colours[static_cast<size_t>(i)] = {own.Red, own.Green, own.Blue,
                                         static_cast<uint8_t>(i == transparent_ ? 0 : 255)};
    }
    return colours;
  }

  void must(int status) const {
    if (status != GIF_OK) fail_with(gif_->Error);
  }

  [[noreturn]] void fail_with(int error) const {
    if (has_ended_) file_.fail_truncated();
    file_.fail_damaged(GifErrorString(error) != nullptr ? GifErrorString(error) : "giflib cannot read it");
  }

  static int on_read(GifFileType* gif, GifByteType* destination, int wanted) {
    GifDecoder& self = *static_cast<GifDecoder*>(gif->UserData);
    const size_t count = std::min(static_cast<size_t>(wanted), self.rest_.size());
    self.has_ended_ |= count < static_cast<size_t>(wanted);
    std::copy_n(self.rest_.begin(), count, destination);
    self.rest_ = self.rest_.subspan(count);
    return static_cast<int>(count);
  }

  const PictureFile& file_;
  std::span<const uint8_t> rest_;
  bool has_ended_ = false;
  int transparent_ = NO_TRANSPARENT_COLOR;
  std::unique_ptr<GifFileType, Closer> gif_;
};

}  // namespace

Picture decode_gif(const PictureFile& file) { return GifDecoder(file).decode(); }

}  // namespace ebb::detail
