#include <zip.h>

#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <ebb/tensor/detail/npy_format.hpp>
#include <ebb/tensor/detail/observer.hpp>
#include <ebb/tensor/detail/tensor_impl.hpp>
#include <ebb/tensor/npy.hpp>

namespace ebb {

using namespace detail;

namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr size_t kMaxNameBytes = 0xffff;

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

Archive open_archive(const std::string& context, const std::filesystem::path& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  check(code != ZIP_ER_NOZIP, context, "not a .npz file, or a truncated one: it has no zip directory");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> owner(&error, zip_error_fini);
  fail(context, zip_error_strerror(&error));
}

Tensor read_member(const std::string& context, zip_t* archive, const zip_stat_t& info, int64_t file_bytes,
                   ByteBudget& budget) {
  const bool is_deflated = info.comp_method == ZIP_CM_DEFLATE;
  check(is_deflated || info.comp_method == ZIP_CM_STORE, context, "only deflate is supported for compression");
  check(info.size / (is_deflated ? kBestDeflateRatio : 1) <= static_cast<uint64_t>(file_bytes), context,
        "the file is truncated: it cannot hold ", info.size, " bytes");
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(zip_fopen_index(archive, info.index, 0), zip_fclose);
  if (!member) fail(context, zip_strerror(archive));
  const auto read = [&](void* destination, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
      const int64_t got = zip_fread(member.get(), static_cast<char*>(destination) + done,
                                    static_cast<uint64_t>(std::min<int64_t>(bytes - done, 1 << 30)));
      check(got > 0, context, "the data is truncated or damaged");
      done += got;
    }
  };
  Tensor tensor = read_npy(context, static_cast<int64_t>(info.size), read, budget);
  char past_the_end = 0;  // libzip compares the checksum there
  check(zip_fread(member.get(), &past_the_end, 1) == 0, context, "the data is damaged: its checksum differs");
  return tensor;
}

/// libzip reads the members only as it closes the archive.
struct Member {
  std::string name, header;
  Tensor elements;
};

bool add_member(zip_t* archive, Member& member, bool compresses) {
  constexpr uint16_t kFirstDayOf1980 = 0x21;  // so that the same tensors give the same bytes
  constexpr uint32_t kZlibsUsualLevel = 6;
  const Array& elements = array(member.elements);
  const std::array<zip_buffer_fragment_t, 2> parts{
      {{reinterpret_cast<uint8_t*>(member.header.data()), member.header.size()},
       {elements.as<uint8_t>(), static_cast<uint64_t>(elements.numel() * element_size(elements.dtype))}}};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  const int64_t added = zip_file_add(archive, member.name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (added < 0) zip_source_free(source);
  const auto index = static_cast<uint64_t>(added);
  return added >= 0 && zip_file_set_dostime(archive, index, 0, kFirstDayOf1980, 0) == 0 &&
         zip_set_file_compression(archive, index, compresses ? ZIP_CM_DEFLATE : ZIP_CM_STORE, kZlibsUsualLevel) == 0;
}

void write_archive(const std::string& context, const std::filesystem::path& path, std::vector<Member>& members,
                   bool compresses) {
  Archive archive = open_archive(context, path, ZIP_TRUNCATE);
  for (Member& member : members) {
    if (!add_member(archive.get(), member, compresses)) fail(context, zip_strerror(archive.get()));
  }
  if (zip_close(archive.get()) != 0) fail(context, zip_strerror(archive.get()));
  [[maybe_unused]] const zip_t* freed = archive.release();
}

}  // namespace

StateDict load_npz(const std::filesystem::path& path, const LoadOptions& options) {
  refuse_while_recording("load_npz");
  const std::string context = file_context("load_npz", path);
  const int64_t file_bytes = size_of_file(context, path);
  const Archive archive = open_archive(context, path, ZIP_RDONLY);
  ByteBudget budget(options.max_bytes);
  StateDict tensors;
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t info;
    if (zip_stat_index(archive.get(), static_cast<uint64_t>(index), 0, &info) != 0)
      fail(context, zip_strerror(archive.get()));
    std::string name = info.name;
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;  // what archivers add
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    const std::string place = join({context, ": array \"", name, "\""});
    check(!tensors.contains(name), place, "the archive has two of this name");
    tensors.emplace(name, read_member(place, archive.get(), info, file_bytes, budget));
  }
  return tensors;
}

void save_npz(const std::filesystem::path& path, const StateDict& tensors, const NpzOptions& options) {
  refuse_while_recording("save_npz");
  const std::string context = file_context("save_npz", path);
  // libzip writes no archive without members. That is an end record of zeros.
  if (tensors.empty()) return write_whole_file(context, path, "PK\5\6" + std::string(18, '\0'));
  std::vector<Member> members;
  for (const auto& [name, tensor] : tensors) {
    check(name.size() + kSuffix.size() <= kMaxNameBytes && name.find('\0') == std::string::npos, context,
          "a name is too long for a zip archive, or has a null character");
    members.push_back({name + std::string(kSuffix), npy_header(join({context, ": array \"", name, "\""}), tensor),
                       tensor.detach().contiguous().to(Device::cpu)});
  }
  AtomicFile file(context, path);
  write_archive(context, file.partial_path(), members, options.compressed);
  file.reopen();
  file.commit();
}

}  // namespace ebb
