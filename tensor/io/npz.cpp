#include <zip.h>

#include <unistd.h>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <ebb/tensor/io/npy_format.hpp>
#include <ebb/tensor/npy.hpp>

namespace ebb {

using namespace detail;

namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr size_t kMaxNameBytes = 0xffff;

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

[[noreturn]] void fail_to_open(const std::string& context, int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> owner(&error, zip_error_fini);
  fail(context, zip_error_strerror(&error));
}

/// One member of an archive, from its start.
class MemberReader {
 public:
  MemberReader(std::string context, zip_t* archive, const zip_stat_t& info, int64_t file_bytes)
      : context_(std::move(context)), member_(zip_fopen_index(archive, info.index, 0), zip_fclose) {
    const bool is_deflated = info.comp_method == ZIP_CM_DEFLATE;
    check(is_deflated || info.comp_method == ZIP_CM_STORE, context_, "only deflate is supported for compression");
    check(info.size / (is_deflated ? kBestDeflateRatio : 1) <= static_cast<uint64_t>(file_bytes), context_,
          "the file is truncated: it cannot hold ", info.size, " bytes");
    if (!member_) fail(context_, zip_strerror(archive));
    // numpy.load takes any other member as plain bytes.
    if (std::string_view(info.name).ends_with(kSuffix))
      array_ = NpyArray::read_header(context_, static_cast<int64_t>(info.size), bytes());
  }

  TensorInfo info() const {
    return array_ ? TensorInfo{array_->type ? array_->type->dtype() : std::nullopt, array_->shape} : TensorInfo();
  }

  Tensor read(ByteBudget& budget) const {
    if (!array_) fail(context_, "this is no .npy file", kReadOthersByName);
    if (!array_->type) fail(context_, array_->obstacle(), kReadOthersByName);
    Tensor tensor = array_->read_data(context_, bytes(), budget);
    char past_the_end = 0;  // libzip compares the checksum there
    check(zip_fread(member_.get(), &past_the_end, 1) == 0, context_, "the data is damaged: its checksum differs");
    return tensor;
  }

 private:
  ReadBytes bytes() const {
    return [this](void* destination, int64_t count) {
      for (int64_t done = 0; done < count;) {
        const int64_t got = zip_fread(member_.get(), static_cast<char*>(destination) + done,
                                      static_cast<uint64_t>(std::min<int64_t>(count - done, 1 << 30)));
        check(got > 0, context_, "the data is truncated or damaged");
        done += got;
      }
    };
  }

  std::string context_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member_;
  std::optional<NpyArray> array_;
};

class ArchiveReader {
 public:
  explicit ArchiveReader(const InputFile& file) : file_(file), archive_(open(file)) {
    for (int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
      zip_stat_t info;
      if (zip_stat_index(archive_.get(), static_cast<uint64_t>(index), 0, &info) != 0)
        fail(file.context(), zip_strerror(archive_.get()));
      std::string name = info.name;
      if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;  // what archivers add
      check(!name.ends_with("/data.pkl"), file.context(), "not a .npz file, but a pickle that torch.save wrote");
      if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
      check(members_.emplace(name, info).second, context_of(name), "the archive has two of this name");
    }
  }

  const std::map<std::string, zip_stat_t>& members() const { return members_; }
  MemberReader member(const std::string& name) const {
    return {context_of(name), archive_.get(), members_.at(name), file_.size()};
  }

 private:
  static Archive open(const InputFile& file) {
    int code = 0;
    const int descriptor = file.lend();
    Archive archive(zip_fdopen(descriptor, 0, &code), zip_discard);
    if (archive) return archive;
    close(descriptor);
    if (code != ZIP_ER_NOZIP) fail_to_open(file.context(), code);
    check(!file.start().starts_with("PK"), file.context(), "the file is truncated: it has no zip directory");
    refuse_file(file.context(), file.start(), "a .npz file", "it has no zip directory, or is truncated");
  }

  std::string context_of(const std::string& name) const { return join({file_.context(), ": array \"", name, "\""}); }

  const InputFile& file_;
  Archive archive_;
  std::map<std::string, zip_stat_t> members_;
};

/// libzip reads the members only as it closes the archive.
struct Member {
  std::string name, header;
  Tensor elements;
};

bool add_member(zip_t* archive, Member& member, bool compresses) {
  constexpr uint16_t kFirstDayOf1980 = 0x21;  // so that the same tensors give the same bytes
  constexpr uint32_t kZlibsUsualLevel = 6;
  const Array elements = detail::elements(member.elements, Access::read);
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
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_CREATE | ZIP_EXCL, &code), zip_discard);
  if (!archive) fail_to_open(context, code);
  for (Member& member : members) {
    if (!add_member(archive.get(), member, compresses)) fail(context, zip_strerror(archive.get()));
  }
  if (zip_close(archive.get()) != 0) fail(context, zip_strerror(archive.get()));
  [[maybe_unused]] const zip_t* freed = archive.release();
}

}  // namespace

StateDict load_npz(const std::filesystem::path& path, const LoadOptions& options) {
  refuse_while_frozen("load_npz");
  const InputFile file(file_context("load_npz", path), path, options.max_bytes);
  return reading(file.context(), [&] {
    const ArchiveReader archive(file);
    ByteBudget budget(options.max_bytes, file.size());
    StateDict tensors;
    for (const auto* named : chosen_entries(file.context(), archive.members(), options.names))
      tensors.emplace(named->first, archive.member(named->first).read(budget));
    return tensors;
  });
}

std::map<std::string, TensorInfo> list_npz(const std::filesystem::path& path) {
  const InputFile file(file_context("list_npz", path), path);
  return reading(file.context(), [&] {
    const ArchiveReader archive(file);
    std::map<std::string, TensorInfo> arrays;
    for (const auto& [name, info] : archive.members()) arrays.emplace(name, archive.member(name).info());
    return arrays;
  });
}

void save_npz(const std::filesystem::path& path, const StateDict& tensors, const NpzOptions& options) {
  refuse_while_frozen("save_npz");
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
  write_archive(context, file.companion(), members, options.compressed);
  file.commit_companion();
}

}  // namespace ebb
