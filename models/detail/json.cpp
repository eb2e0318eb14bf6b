#include <ebb/models/detail/json.hpp>
#include <ebb/tensor/atomic_write.hpp>
#include <fstream>

namespace ebb::detail::models {

namespace fs = std::filesystem;

namespace {

/// Copying and printing JSON recurse.
bool is_shallow(const Json& value, int levels = 64) {
  return !value.is_structured() ||
         (levels > 0 && std::ranges::all_of(value, [&](const Json& item) { return is_shallow(item, levels - 1); }));
}

}  // namespace

std::string read_file(const fs::path& path) {
  constexpr uintmax_t kMostBytes = uintmax_t{128} << 20;
  const std::string name = path.filename().string();
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  expect(!error, "cannot read ", name, ": ", error.message());
  expect(size <= kMostBytes, name, " has ", size, " bytes, and the limit is ", kMostBytes);
  std::string text(size, '\0');
  std::ifstream file(path, std::ios::binary);
  expect(file.read(text.data(), std::ssize(text)).good(), "cannot read ", name, ": ",
         std::generic_category().message(errno));
  return text;
}

Files read_files(const fs::path& folder, FileNames names) {
  Files files;
  for (const char* name : names) {
    if (std::error_code ignored; fs::exists(folder / name, ignored)) files[name] = read_file(folder / name);
  }
  return files;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  expect(!error, "cannot make the folder: ", error.message());
}

void check_folder(const fs::path& folder) {
  std::error_code ignored;
  expect(fs::is_directory(folder, ignored), "it is not a folder; datasets::download_model() fetches a model by name");
}

void write_files(const fs::path& folder, const Files& files, FileNames optional) {
  for (const auto& file : files) {
    make_folder((folder / file.first).parent_path());
    write_atomically(folder / file.first, [&](const ByteSink& write) { write(file.second); });
  }
  for (const char* name : optional) {
    std::error_code error;
    if (!files.contains(name)) fs::remove(folder / name, error);
    expect(!error, "cannot remove the old ", name, ": ", error.message());
  }
}

Json parse(const std::string& name, std::string_view text) try {
  Json value = Json::parse(text);
  expect(is_shallow(value), name, " is nested too deeply");
  return value;
} catch (const Json::exception& error) {
  constexpr size_t kLongestQuote = 200;
  refuse(name, " is not JSON: ", std::string_view(error.what()).substr(0, kLongestQuote));
}

Json parse(const Files& files, const std::string& name) {
  return files.contains(name) ? parse(name, files.at(name)) : Json::object();
}

Settings::Settings(const Json& object) : object_(object) {
  expect(object.is_object(), "expected a JSON object, got ", object.type_name());
}

const Json* Settings::find(std::string_view key) const {
  const auto found = object_.find(key);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

const Json& Settings::at(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) refuse("the setting ", key, " is missing");
  return *value;
}

const Json* Settings::typed(std::string_view key, bool is_optional, bool (Json::*fits)() const noexcept,
                            const char* kind) const {
  const Json* value = is_optional ? find(key) : &at(key);
  expect(value == nullptr || (value->*fits)(), "the setting ", key, " must be ", kind);
  return value;
}

const Json::array_t& Settings::list(std::string_view key) const {
  return typed(key, false, &Json::is_array, "a list")->get_ref<const Json::array_t&>();
}

std::string Settings::text(std::string_view key, const std::optional<std::string>& fallback) const {
  const Json* value = typed(key, fallback.has_value(), &Json::is_string, "a string");
  return value != nullptr ? value->get<std::string>() : fallback.value_or("");
}

bool Settings::flag(std::string_view key, bool fallback) const {
  const Json* value = typed(key, true, &Json::is_boolean, "true or false");
  return value != nullptr ? value->get<bool>() : fallback;
}

double Settings::number(std::string_view key, std::optional<double> fallback) const {
  const Json* value = typed(key, fallback.has_value(), &Json::is_number, "a number");
  return value != nullptr ? value->get<double>() : fallback.value_or(0);
}

int64_t Settings::integer(std::string_view key, std::optional<int64_t> fallback) const {
  const Json* value = typed(key, fallback.has_value(), &Json::is_number_integer, "an integer");
  return value != nullptr ? value->get<int64_t>() : fallback.value_or(0);
}

double Settings::positive(std::string_view key, std::optional<double> fallback) const {
  const double value = number(key, fallback);
  expect(value > 0, "the setting ", key, " must be positive, got ", value);
  return value;
}

int64_t Settings::size(std::string_view key, std::optional<int64_t> fallback, int64_t largest) const {
  const int64_t value = integer(key, fallback);
  expect(value > 0 && value <= largest, "the setting ", key, " must be from 1 to ", largest, ", got ", value);
  return value;
}

void Settings::allow_only(std::string_view key, const Json& value) const {
  if (has(key) && at(key) != value) refuse_value(key);
}

void Settings::refuse_value(std::string_view key) const {
  constexpr size_t kLongestQuote = 100;
  refuse("Ebb does not implement the setting ", key, " = ", at(key).dump(-1, ' ', true).substr(0, kLongestQuote));
}

}  // namespace ebb::detail::models
