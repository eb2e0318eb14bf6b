#pragma once

// Command-line options that the examples share.

#include <CLI/CLI.hpp>
#include <ebb/tensor/device.hpp>

namespace examples {

inline CLI::Validator at_least(int least) { return CLI::Range(least, std::numeric_limits<int>::max()).description(""); }

inline std::string check_can_be_saved(const std::string& path) {
  if (std::filesystem::is_directory(path)) return path + " is a folder";
  return CLI::ExistingDirectory(std::filesystem::absolute(path).parent_path().string());
}

inline void add_device_option(CLI::App& app) {
  app.add_option("--device", "Where to compute (default: the GPU if there is one)")
      ->type_name("TEXT")
      ->transform(CLI::IsMember({"cpu", "cuda"}, CLI::ignore_case));
}

inline ebb::Device chosen_device(const CLI::App& app) {
  if (app.count("--device") == 0) return ebb::default_device();
  return app["--device"]->as<std::string>() == "cpu" ? ebb::Device::cpu : ebb::Device::cuda;
}

}  // namespace examples
