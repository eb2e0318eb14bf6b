#pragma once

// Command-line options that the examples share.

#include <CLI/CLI.hpp>
#include <ebb/tensor/device.hpp>
#include <ebb/tensor/error.hpp>
#include <locale>

namespace examples {

inline CLI::Validator at_least(int least) { return CLI::Range(least, std::numeric_limits<int>::max()).description(""); }

inline std::string check_can_be_saved(const std::string& path) {
  if (std::filesystem::is_directory(path)) return path + " is a folder";
  return CLI::ExistingDirectory(std::filesystem::absolute(path).parent_path().string());
}

/// An option's name and its file, which may be empty.
using NamedFile = std::pair<std::string, std::string>;

/// Writing one must not destroy another.
inline void check_distinct_files(const std::vector<NamedFile>& files) {
  std::map<std::filesystem::path, std::string> owners;
  for (const auto& [option, path] : files) {
    if (path.empty()) continue;
    std::error_code is_pipe;
    const std::filesystem::path real = std::filesystem::weakly_canonical(std::filesystem::absolute(path), is_pipe);
    const auto [owner, is_new] = owners.emplace(is_pipe ? std::filesystem::path(path) : real, option);
    if (!is_new) throw ebb::Error(owner->second + " and " + option + " must be two files, but both are " + path);
  }
}

inline void add_device_option(CLI::App& app) {
  app.add_option("--device", "Where to compute: cpu, cuda, opencl, cuda:1, ... (default: the GPU if there is one)")
      ->type_name("TEXT");
}

inline ebb::Device chosen_device(const CLI::App& app) {
  if (app.count("--device") == 0) return ebb::default_device();
  auto name = app["--device"]->as<std::string>();
  for (char& letter : name) letter = std::tolower(letter, std::locale::classic());
  return ebb::Device(name);
}

}  // namespace examples
