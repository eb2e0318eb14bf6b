#include "support/files.hpp"

#include <csignal>
#include <ebb/tensor/safetensors.hpp>
#include <fstream>
#include <random>
#include <sstream>

namespace ebb::test {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder()
    : path_(fs::temp_directory_path() / ("ebb-test-" + std::to_string(std::random_device()()))) {
  fs::create_directory(path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TemporaryFolder::write(const std::string& name, const std::string& bytes) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

FullDisk::FullDisk(uint64_t bytes) {
  std::signal(SIGXFSZ, SIG_IGN);
  getrlimit(RLIMIT_FSIZE, &previous_);
  const rlimit limit{bytes, previous_.rlim_max};
  setrlimit(RLIMIT_FSIZE, &limit);
}

FullDisk::~FullDisk() { setrlimit(RLIMIT_FSIZE, &previous_); }

int64_t count_entries(const fs::path& folder) { return std::distance(fs::recursive_directory_iterator(folder), {}); }

std::string read_file(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

fs::path fixture_path(const std::string& name) {
  const char* moved = std::getenv("EBB_FIXTURES");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return fs::path(moved != nullptr ? moved : EBB_FIXTURES) / (name + ".safetensors");
}

const std::map<std::string, Tensor>& fixture(const std::string& name) {
  static std::map<std::string, std::map<std::string, Tensor>> loaded;
  if (!loaded.contains(name)) loaded[name] = load_safetensors(fixture_path(name));
  return loaded[name];
}

std::map<std::string, Tensor> fixture_part(const std::string& name, const std::string& prefix) {
  const std::map<std::string, Tensor>& all = fixture(name);
  std::map<std::string, Tensor> part;
  for (auto entry = all.lower_bound(prefix); entry != all.end() && entry->first.starts_with(prefix); ++entry)
    part[entry->first.substr(prefix.size())] = entry->second;
  return part;
}

std::string idx_file(char type, const Shape& shape, const std::string& elements) {
  std::string bytes{0, 0, type, static_cast<char>(shape.size())};
  for (const int64_t size : shape) {
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(size >> shift);
  }
  return bytes + elements;
}

}  // namespace ebb::test
