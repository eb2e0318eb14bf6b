#pragma once

// The JSON files in a model's folder.

#include <ebb/common/errors.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

namespace ebb::detail::models {

using Json = nlohmann::json;

/// Files by their names, as they were read, so that saving can write them again.
using Files = std::map<std::string, std::string>;

using FileNames = std::span<const char* const>;

std::string read_file(const std::filesystem::path& path);
/// Those of `names` that the folder has.
Files read_files(const std::filesystem::path& folder, FileNames names);
/// It removes those of `optional` that are not among the files, since another model has left them there.
void write_files(const std::filesystem::path& folder, const Files& files, FileNames optional = {});
void make_folder(const std::filesystem::path& folder);
void check_folder(const std::filesystem::path& folder);

Json parse(const std::string& name, std::string_view text);
/// An empty object if there is no such file.
Json parse(const Files& files, const std::string& name);

/// Reads an object's members, with errors that name them. A null counts as absent.
class Settings {
 public:
  /// Keeps a reference to `object`.
  explicit Settings(const Json& object);
  explicit Settings(Json&&) = delete;

  bool has(std::string_view key) const { return find(key) != nullptr; }
  /// Null if it is absent.
  const Json* find(std::string_view key) const;
  const Json& at(std::string_view key) const;
  const Json::array_t& list(std::string_view key) const;

  std::string text(std::string_view key, const std::optional<std::string>& fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  /// A positive integer. The limit keeps a damaged file from taking all memory.
  int64_t size(std::string_view key, std::optional<int64_t> fallback = {}, int64_t largest = int64_t{1} << 18) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;

  /// Refuses any other value than this one, which is all that Ebb implements.
  void allow_only(std::string_view key, const Json& value) const;
  [[noreturn]] void refuse_value(std::string_view key) const;

 private:
  const Json* typed(std::string_view key, bool is_optional, bool (Json::*fits)() const noexcept,
                    const char* kind) const;

  const Json& object_;
};

/// Runs `work`, and puts "op: path" in front of its errors.
template <class Work>
auto with_path(const char* op, const std::filesystem::path& path, const Work& work) {
  return within([&] { return text_of(op, ": ", path.string()); },
                [&] {
                  try {
                    return work();
                  } catch (const Json::exception& error) {
                    refuse("a file has an unexpected form: ", error.what());
                  }
                });
}

}  // namespace ebb::detail::models
