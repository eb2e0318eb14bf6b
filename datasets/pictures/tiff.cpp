#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ebb/datasets/pictures/picture.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::detail {
namespace {

/// The first page of a TIFF in memory. What libtiff has to say comes here, and not to its handlers for the process.
class TiffFile {
 public:
  explicit TiffFile(const PictureFile& file) : file_(file) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), [](auto...) { return 1; }, nullptr);
    const auto no_write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
    const auto size = [](thandle_t self) { return toff_t{static_cast<TiffFile*>(self)->file_.bytes.size()}; };
    tiff_.reset(TIFFClientOpenExt(
        "", "rm", this, on_read, no_write, on_seek, [](thandle_t) { return 0; }, size, nullptr, nullptr,
        options.get()));
    must(tiff_ != nullptr);
  }

  TIFF* get() const { return tiff_.get(); }

  template <class T = uint16_t>
  int64_t field(uint32_t tag, T fallback = 0) const {
    TIFFGetField(get(), tag, &fallback);
    return fallback;
  }

  void must(bool succeeded) const {
    if (!succeeded) has_ended_ ? file_.fail_truncated() : file_.fail_damaged(reason_.data());
  }

 private:
  static int on_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format, va_list arguments) {
    auto& reason = static_cast<TiffFile*>(self)->reason_;
    static_cast<void>(std::vsnprintf(reason.data(), reason.size(), format, arguments));
    return 1;
  }

  static tmsize_t on_read(thandle_t handle, void* destination, tmsize_t wanted) {
    TiffFile& self = *static_cast<TiffFile*>(handle);
    const std::string_view text = self.file_.text();
    const size_t count =
        text.copy(static_cast<char*>(destination), static_cast<size_t>(wanted), std::min(self.position_, text.size()));
    self.position_ += count;
    self.has_ended_ |= count < static_cast<size_t>(wanted);
    return static_cast<tmsize_t>(count);
  }

  static toff_t on_seek(thandle_t handle, toff_t offset, int origin) {
    TiffFile& self = *static_cast<TiffFile*>(handle);
    if (origin != SEEK_CUR) self.position_ = origin == SEEK_END ? self.file_.bytes.size() : 0;
    return self.position_ += offset;
  }

  const PictureFile& file_;
  size_t position_ = 0;
  bool has_ended_ = false;
  std::array<char, 200> reason_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// The strips or the tiles that a page is stored in.
struct Blocks {
  Blocks(const TiffFile& tiff, int64_t page_width, int64_t page_height)
      : are_tiles(TIFFIsTiled(tiff.get()) != 0),
        width(are_tiles ? tiff.field<uint32_t>(TIFFTAG_TILEWIDTH) : page_width),
        height(are_tiles ? tiff.field<uint32_t>(TIFFTAG_TILELENGTH)
                         : std::min(tiff.field<uint32_t>(TIFFTAG_ROWSPERSTRIP, UINT32_MAX), page_height)) {}

  bool are_tiles;
  int64_t width, height;
};

/// Copies samples of 8 or 16 bits as they are.
template <class Stored, class Level>
void read_samples(const TiffFile& tiff, const Blocks& blocks, const Tensor& pixels) {
  const int64_t height = pixels.size(0);
  const int64_t width = pixels.size(1);
  const int64_t channels = pixels.size(2);
  const int64_t planes = tiff.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? channels : 1;
  const int64_t together = channels / planes;
  const int64_t row_size = blocks.width * together;
  const Tensor memory = empty({blocks.height, row_size, sizeof(Stored)}, {DType::u8, Device::cpu});
  auto* block = static_cast<Stored*>(memory.data_ptr());
  Level* levels = pixels.data<Level>().data();
  uint32_t index = 0;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t top = 0; top < height; top += blocks.height) {
      const int64_t rows = std::min(blocks.height, height - top);
      const auto bytes = static_cast<tmsize_t>((blocks.are_tiles ? blocks.height : rows) * row_size * sizeof(Stored));
      for (int64_t left = 0; left < width; left += blocks.width) {
        const auto read = blocks.are_tiles ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
        tiff.must(read(tiff.get(), index++, block, bytes) == bytes);
        const int64_t count = std::min(blocks.width, width - left) * together;
        for (int64_t row = 0; row < rows; ++row) {
          Level* destination = levels + ((top + row) * width + left) * channels + plane;
          for (int64_t i = 0; i < count; ++i) destination[i * planes] = block[row * row_size + i];
        }
      }
    }
  }
}

/// From the samples of grey, RGB or CMYK, and of at most one more channel, to those of a Picture.
void interpret(const TiffFile& tiff, int64_t colours, Picture& picture) {
  uint16_t extras = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetField(tiff.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
  const int kind = extras > 0 && picture.pixels.size(2) > colours ? kinds[0] : EXTRASAMPLE_UNSPECIFIED;
  const Tensor colour = picture.pixels.slice(2, 0, colours);
  if (kind == EXTRASAMPLE_ASSOCALPHA) {
    const Tensor alpha = clamp(picture.pixels.slice(2, colours).to(DType::f64), 1, picture.maximum);
    colour.copy_(clamp(colour.to(DType::f64) * picture.maximum / alpha, 0, picture.maximum).to(colour.dtype()));
  }
  if (tiff.field(TIFFTAG_PHOTOMETRIC, uint16_t{PHOTOMETRIC_MINISBLACK}) == PHOTOMETRIC_MINISWHITE)
    colour.copy_(picture.maximum - colour);
  if (colours == 4) {
    picture.pixels = rgb_from_cmyk(colour, picture.maximum);
  } else if (kind == EXTRASAMPLE_UNSPECIFIED) {
    picture.pixels = colour.contiguous();
  }
}

/// Palettes, fewer bits and other colour spaces, through libtiff's own conversion to RGBA.
Picture read_converted(const PictureFile& file, const TiffFile& tiff, int64_t width, int64_t height, bool is_grey) {
  std::array<char, 1024> reason{};
  check(TIFFRGBAImageOK(tiff.get(), reason.data()) != 0, file.context, "libtiff cannot make a picture of it (",
        reason.data(), ")");
  Picture picture = file.allocate(width, height, 4);
  // Asking for the file's own orientation leaves the rows as they are stored.
  tiff.must(TIFFReadRGBAImageOriented(tiff.get(), static_cast<uint32_t>(width), static_cast<uint32_t>(height),
                                      static_cast<uint32_t*>(picture.pixels.data_ptr()),
                                      static_cast<int>(tiff.field(TIFFTAG_ORIENTATION, uint16_t{1})), 1) != 0);
  picture.pixels = picture.pixels.slice(2, 0, is_grey ? 1 : 3).contiguous();
  return picture;
}

/// How many channels a colour takes, for the spaces whose samples can be copied.
int64_t colours_in(int64_t photometric) {
  switch (photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK: return 1;
    case PHOTOMETRIC_RGB: return 3;
    case PHOTOMETRIC_SEPARATED: return 4;
    default: return 0;
  }
}

}  // namespace

Picture decode_tiff(const PictureFile& file) {
  const TiffFile tiff(file);
  const int64_t width = tiff.field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  const int64_t height = tiff.field<uint32_t>(TIFFTAG_IMAGELENGTH);
  const Blocks blocks(tiff, width, height);
  file.check_size(width, height);
  constexpr int64_t kUsualTileSide = 1024;
  if (blocks.width < 1 || blocks.height < 1 || blocks.width > 2 * width + kUsualTileSide ||
      blocks.height > 2 * height + kUsualTileSide)
    file.fail_damaged("its tiles do not fit its size");

  const int64_t bits = tiff.field(TIFFTAG_BITSPERSAMPLE, uint16_t{1});
  const int64_t channels = tiff.field(TIFFTAG_SAMPLESPERPIXEL, uint16_t{1});
  const int64_t colours = colours_in(tiff.field(TIFFTAG_PHOTOMETRIC, uint16_t{PHOTOMETRIC_MINISBLACK}));
  const int64_t format = tiff.field(TIFFTAG_SAMPLEFORMAT, uint16_t{SAMPLEFORMAT_UINT});
  check((format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID) && bits <= 16, file.context,
        "its samples are signed, floating-point or wider than 16 bits; save such values as .npy");
  check(colours == 0 || (channels >= colours && channels <= colours + 1), file.context, "it has ", channels,
        " bands, which are no grey or colour picture; save them as .npy");

  Picture picture;
  if (colours > 0 && (bits == 8 || bits == 16)) {
    picture = file.allocate(width, height, channels, bits == 8 ? 255 : 65535);
    (bits == 8 ? read_samples<uint8_t, uint8_t> : read_samples<uint16_t, int32_t>)(tiff, blocks, picture.pixels);
    interpret(tiff, colours, picture);
  } else {
    picture = read_converted(file, tiff, width, height, colours == 1);
  }
  picture.orientation = static_cast<int>(tiff.field(TIFFTAG_ORIENTATION, uint16_t{1}));
  return picture;
}

}  // namespace ebb::detail
