// The format: two zero bytes, a type code, the rank, a big-endian u32 for each size, then the big-endian elements.

#include <algorithm>
#include <ebb/datasets/detail/gzip_reader.hpp>
#include <ebb/datasets/idx.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <ebb/tensor/io/files.hpp>
#include <ebb/tensor/io/stored.hpp>

namespace ebb::datasets {

using namespace detail;

namespace {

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
  refuse_while_frozen("load_idx");
  const std::string context = file_context("load_idx", path);
  const InputFile file(context, path, options.max_bytes);
  GzipReader reader(context, file.lend());
  const ReadBytes read = [&](void* destination, int64_t bytes) {
    check(reader.read_some(destination, bytes) == bytes, context, "the file is truncated");
  };
  std::array<uint8_t, 4> magic{};
  read(magic.data(), magic.size());
  const auto [first, second, code, rank] = magic;
  if (first != 0 || second != 0)
    refuse_file(context, reader.is_compressed() ? "" : file.start(), "an IDX file",
                "it does not start with two zero bytes");
  check(rank <= kMaxRank, context, "it declares ", rank, " dimensions, and the limit is ", kMaxRank);
  const Shape shape =
      read_elements(context, {StoredType::Kind::unsigned_integer, 4, true}, {rank}, read).to_vector<int64_t>();
  check_shape(context, shape);

  const StoredType type = type_for(context, code);
  const int64_t bytes = product(shape) * type.size;
  check(bytes / (reader.is_compressed() ? kBestDeflateRatio : 1) <= file.size(), context,
        "the file is truncated: it cannot hold the ", bytes, " bytes of shape ", shape);
  ByteBudget(options.max_bytes, file.size()).spend(context, type.dtype().value(), shape);
  Tensor result = read_elements(context, type, shape, read);
  char extra = 0;  // reaching the end also makes zlib compare the checksum
  check(reader.read_some(&extra, 1) == 0, context, "the file goes on past the elements that its header declares");
  return result;
}

}  // namespace ebb::datasets
