#include <webp/demux.h>

#include <algorithm>
#include <ebb/datasets/pictures/picture.hpp>

namespace ebb::detail {

// The decoder of animations takes still pictures too, and gives the first frame on its canvas.
Picture decode_webp(const PictureFile& file) {
  const WebPData data{file.bytes.data(), file.bytes.size()};
  WebPDemuxState state{};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemuxPartial(&data, &state), WebPDemuxDelete);
  if (state == WEBP_DEMUX_PARSING_HEADER || state == WEBP_DEMUX_PARSED_HEADER) file.fail_truncated();
  WebPBitstreamFeatures features{};
  if (!chunks || WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK)
    file.fail_damaged("libwebp cannot read its chunks");
  const int64_t width = WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH);
  Picture picture = file.allocate(width, WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT), 4);

  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                             WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  if (int time = 0; !decoder || WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0)
    file.fail_damaged("libwebp cannot decode it");
  std::copy_n(rgba, picture.pixels.numel(), picture.pixels.data<uint8_t>().begin());
  if (features.has_alpha == 0) picture.pixels = picture.pixels.slice(2, 0, 3).contiguous();

  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    picture.orientation = exif_orientation({exif.chunk.bytes, exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return picture;
}

}  // namespace ebb::detail
