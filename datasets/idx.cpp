// The format: two zero bytes, a type code, the rank, a big-endian u32 for each size, then the big-endian elements.

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <ebb/datasets/idx.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <ebb/tensor/detail/layout.hpp>
#include <ebb/tensor/detail/observer.hpp>
#include <ebb/tensor/detail/stored.hpp>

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

  /// The most bytes that the file could yield.
  int64_t capacity() const { return gzdirect(file_.get()) != 0 ? size_ : size_ * kBestDeflateRatio; }

  void read(void* destination, int64_t bytes) {
    const auto count = static_cast<size_t>(bytes);
    check(read_some({static_cast<std::byte*>(destination), count}) == count, context_, "the file is truncated");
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

StoredType type_for(const std::string& context, uint8_t code) {
  using Kind = StoredType::Kind;
  switch (code) {
    case 0x08: return {Kind::unsigned_integer, 1, true};
    case 0x09: return {Kind::signed_integer, 1, true};
    case 0x0B: return {Kind::signed_integer, 2, true};
    case 0x0C: return {Kind::signed_integer, 4, true};
    case 0x0D: return {Kind::real, 4, true};
    case 0x0E: return {Kind::real, 8, true};
    default: fail(context, "not an IDX file: the format has no element type ", code);
  }
}

}  // namespace

Tensor load_idx(const std::filesystem::path& path, const LoadOptions& options) {
  refuse_while_recording("load_idx");
  Reader reader(path);
  const std::string& context = reader.context();
  const ReadBytes read = std::bind_front(&Reader::read, &reader);
  std::array<uint8_t, 4> magic{};
  read(magic.data(), magic.size());
  const auto [first, second, code, rank] = magic;
  check(first == 0 && second == 0, context, "not an IDX file: it does not start with two zero bytes");
  check(rank <= kMaxRank, context, "it declares ", rank, " dimensions, and the limit is ", kMaxRank);
  const Shape shape =
      read_elements(context, {StoredType::Kind::unsigned_integer, 4, true}, {rank}, read).to_vector<int64_t>();
  check_shape(context, shape);

  const StoredType type = type_for(context, code);
  const int64_t bytes = product(shape) * type.size;
  check(bytes <= reader.capacity(), context, "the file is truncated: it cannot hold the ", bytes, " bytes of shape ",
        shape);
  ByteBudget(options.max_bytes).spend(context, type.dtype().value(), shape);
  Tensor result = read_elements(context, type, shape, read);
  reader.expect_end();
  return result;
}

}  // namespace ebb::datasets
