#include <ebb/tensor/atomic_write.hpp>
#include <ebb/tensor/core/cache_folder.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/fingerprint.hpp>
#include <ebb/tensor/opencl/binaries.hpp>
#include <fstream>
#include <mutex>
#include <sstream>

namespace ebb::detail::opencl {
namespace {

namespace fs = std::filesystem;

constinit std::mutex folder_mutex;

fs::path& binaries_folder() {
  static auto* folder = new fs::path(user_cache_folder().empty() ? "" : user_cache_folder() / "opencl");
  return *folder;
}

/// Of a fixed length.
std::string digest_of(std::string_view bytes) {
  const std::string digits =
      join({fingerprint({const_cast<char*>(bytes.data()), DType::u8, {std::ssize(bytes)}, {1}})});
  return std::string(20 - digits.size(), '0') + digits;
}

}  // namespace

void CachedBinary::set_folder(const fs::path& folder) {
  const std::scoped_lock lock(folder_mutex);
  binaries_folder() = folder.empty() ? folder : fs::absolute(folder);
}

CachedBinary::CachedBinary(std::string key) : key_(std::move(key)) {
  const std::scoped_lock lock(folder_mutex);
  if (!binaries_folder().empty()) path_ = binaries_folder() / digest_of(key_);
}

/// The whole key rules out a namesake. The digest is there because a driver may crash on a damaged binary.
std::string CachedBinary::header_for(std::string_view binary) const { return join({key_, digest_of(binary)}); }

std::optional<Binary> CachedBinary::load() const {
  std::ostringstream stream;
  stream << std::ifstream(path_, std::ios::binary).rdbuf();
  const std::string_view file = stream.view();
  const std::string_view binary = file.substr(std::min(file.size(), header_for({}).size()));
  if (binary.empty() || !file.starts_with(header_for(binary))) return {};
  return Binary(binary.begin(), binary.end());
}

void CachedBinary::save(const Binary& binary) const try {
  const std::string_view bytes(reinterpret_cast<const char*>(binary.data()), binary.size());
  fs::create_directories(path_.parent_path());
  write_atomically(path_, [&](const ByteSink& write) {
    write(header_for(bytes));
    write(bytes);
  });
} catch (const std::runtime_error&) {
  return;
}

}  // namespace ebb::detail::opencl
