#include <algorithm>
#include <array>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <ebb/tensor/io/files.hpp>

namespace ebb::detail {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr std::string_view kPicture = "a picture; read it with load_image()";
constexpr std::string_view kPickle = "a pickle, which only Python can read";

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "version https://git-lfs", "a Git LFS pointer; fetch the file itself with `git lfs pull`"},
    {0, "/annex/objects/", "a git-annex pointer; fetch the file itself with `git annex get`"},
    {0, "PK\3\4", "a workbook, a .npz file or another zip archive"},
    {0, "\xd0\xcf\x11\xe0", "a workbook or another Office document"},
    {0, "\x1f\x8b", "a gzip file; unpack it first"},
    {0, "\xfd\x37zXZ", "an xz file; unpack it first"},
    {4, "1AY&SY", "a bzip2 file; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "a Zstandard file; unpack it first"},
    {0, "\x93NUMPY", "a NumPy array; read it with load_npy()"},
    {0, "\x89HDF\r\n", "an HDF5 file; read it with load_hdf5()"},
    {0, "GGUF", "a GGUF model"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {0, "PAR1\x15", "a Parquet file"},
    {0, "ARROW1\0"sv, "an Arrow or Feather file"},
    {0, "SQLite format 3", "an SQLite database"},
    {0, "%PDF-", "a PDF document"},
    {0, "\x89PNG", kPicture},
    {0, "\xff\xd8\xff", kPicture},
    {0, "GIF8", kPicture},
    {8, "WEBP", kPicture},
    {4, "ftyp", "a HEIC or AVIF picture, or a video"},
    {0, "\xff\x0a", "a JPEG XL picture"},
    {4, "JXL ", "a JPEG XL picture"},
    {5, "\0\0\0{\""sv, "a safetensors file; read it with load_safetensors()"},
    {0, "\x80\2", kPickle},
    {0, "\x80\3", kPickle},
    {0, "\x80\4", kPickle},
    {0, "\x80\5", kPickle},
});

/// A ModelProto starts with its field 1, a small version number, and goes on with another of its first fields.
bool is_onnx(std::string_view start) {
  return start.size() > 2 && start[0] == 0x08 && start[1] > 0 && start[1] < 32 &&
         "\x12\x1a\x22\x28\x32\x3a\x42"sv.find(start[2]) != std::string_view::npos;
}

}  // namespace

std::optional<std::string_view> describe_file(std::string_view start) {
  for (const auto& [offset, bytes, description] : kSignatures) {
    if (start.size() > offset && start.substr(offset).starts_with(bytes)) return description;
  }
  if (is_onnx(start)) return "an ONNX model";
  const std::string text =
      ascii_lower(std::string(start.substr(std::min(start.find_first_not_of(" \r\n"), start.size()), 16)));
  if (text.starts_with("<!doctype html") || text.starts_with("<html"))
    return "a web page, as a download from the wrong address gives";
  if (text.starts_with("<?xml") || text.starts_with("<svg")) return "an XML or SVG document";
  if (text.starts_with("{\"") || text.starts_with("{\n") || text.starts_with("{\r") || text.starts_with("[{\""))
    return "a JSON document";
  return {};
}

void refuse_file(const std::string& context, std::string_view start, std::string_view expected,
                 std::string_view detail) {
  if (const auto description = describe_file(start)) fail(context, "not ", expected, ", but ", *description);
  fail(context, "not ", expected, detail.empty() ? "" : ": ", detail);
}

}  // namespace ebb::detail
