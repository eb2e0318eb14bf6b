// The format: two zero bytes, a type code, the rank, a big-endian u32 for each size, then the big-endian elements.

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <ebb/datasets/idx.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <ebb/tensor/detail/layout.hpp>

namespace ebb::datasets {

using namespace detail;

namespace {

/// zlib reads a file that is not gzipped as it is.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : context_(file_context("load_idx", path)),
        size_(size_of_file(context_, path)),
        file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) fail(context_, std::generic_category().message(errno));
  }

  const std::string& context() const { return context_; }

  /// The most bytes that the file could yield: deflate shrinks data by 1032 times at best.
  int64_t capacity() const { return gzdirect(file_.get()) != 0 ? size_ : size_ * 1032; }

  template <class T>
  void read_big_endian(std::span<T> values) {
    const std::span<std::byte> bytes = std::as_writable_bytes(values);
    check(read_some(bytes) == bytes.size(), context_, "the file is truncated");
    if (sizeof(T) == 1 || std::endian::native == std::endian::big) return;
    for (size_t i = 0; i < bytes.size(); i += sizeof(T)) std::ranges::reverse(bytes.subspan(i, sizeof(T)));
  }

  /// Reaching the end is also what makes zlib verify the checksum.
  void expect_end() {
    std::array<std::byte, 1> extra{};
    check(read_some(extra) == 0, context_, "the file goes on past the elements that its header declares");
  }

 private:
  size_t read_some(std::span<std::byte> bytes) {
    const size_t count = gzfread(bytes.data(), 1, bytes.size(), file_.get());
    int status = Z_OK;
    const char* message = gzerror(file_.get(), &status);
    check(status != Z_BUF_ERROR, context_, "the file is truncated");
    check(status == Z_OK, context_, "the file is damaged: ", message);
    return count;
  }

  std::string context_;
  int64_t size_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

template <class Stored, Element T = Stored>
Tensor read_elements(Reader& reader, const Shape& shape, int64_t max_bytes) {
  const int64_t bytes = product(shape) * int64_t{sizeof(Stored)};
  check(bytes <= reader.capacity(), reader.context(), "the file is truncated: it cannot hold the ", bytes,
        " bytes of shape ", shape);
  check(bytes <= max_bytes, reader.context(), "shape ", shape, " takes ", bytes, " bytes, and max_bytes is ",
        max_bytes);
  Tensor result = empty(shape, {.dtype = dtype_of<T>()});
  if constexpr (std::same_as<Stored, T>) {
    reader.read_big_endian(result.data<T>());
  } else {
    std::vector<Stored> stored(static_cast<size_t>(result.numel()));
    reader.read_big_endian(std::span(stored));
    std::ranges::copy(stored, result.data<T>().begin());
  }
  reader.expect_end();
  return result;
}

}  // namespace

Tensor load_idx(const std::filesystem::path& path, const IdxOptions& options) {
  Reader reader(path);
  std::array<uint8_t, 4> magic{};
  reader.read_big_endian(std::span<uint8_t>(magic));
  const auto [first, second, type, rank] = magic;
  check(first == 0 && second == 0, reader.context(), "not an IDX file: it does not start with two zero bytes");
  check(rank <= kMaxRank, reader.context(), "it declares ", rank, " dimensions, and the limit is ", kMaxRank);
  std::vector<uint32_t> sizes(rank);
  reader.read_big_endian(std::span(sizes));
  const Shape shape = std::vector<int64_t>(sizes.begin(), sizes.end());
  check_shape(reader.context(), shape);

  switch (type) {
    case 0x08: return read_elements<uint8_t>(reader, shape, options.max_bytes);
    case 0x09: return read_elements<int8_t, int32_t>(reader, shape, options.max_bytes);
    case 0x0B: return read_elements<int16_t, int32_t>(reader, shape, options.max_bytes);
    case 0x0C: return read_elements<int32_t>(reader, shape, options.max_bytes);
    case 0x0D: return read_elements<float>(reader, shape, options.max_bytes);
    case 0x0E: return read_elements<double>(reader, shape, options.max_bytes);
    default: fail(reader.context(), "not an IDX file: the format has no element type ", type);
  }
}

}  // namespace ebb::datasets
