// Reads a file and writes it in another format, for the Python tests:
// convert_file IN OUT [compressed|f32|stored|times|channels=N|only=NAME]

#include <ebb/datasets/hdf5.hpp>
#include <ebb/ebb.hpp>
#include <iostream>

using namespace ebb;
using Path = std::filesystem::path;

namespace {

StateDict load(const Path& path, const std::string& option) {
  const Path kind = path.extension();
  const std::string value = option.substr(option.find('=') + 1);
  LoadOptions options;
  if (option.starts_with("only=")) options.names = {value};
  if (kind == ".safetensors") return load_safetensors(path, options);
  if (kind == ".npz") return load_npz(path, options);
  if (kind == ".h5") return datasets::load_hdf5(path, options);
  if (kind == ".npy") return {{"x", load_npy(path)}};
  if (option == "times") return {{"x", datasets::load_table(path).times(0)}};
  if (kind == ".csv" || kind == ".gz") return {{"x", datasets::load_csv(path, DType::f64)}};
  return {{"x", datasets::load_image(
                    path, {.channels = option.starts_with("channels=") ? std::optional(std::stoi(value)) : std::nullopt,
                           .dtype = option == "f32" ? DType::f32 : DType::u8,
                           .apply_exif_orientation = option != "stored"})}};
}

void convert(const Path& from, const Path& to, const std::string& option) {
  const StateDict tensors = load(from, option);
  const Path kind = to.extension();
  if (kind == ".safetensors") {
    return save_safetensors(
        to, tensors,
        from.extension() == kind ? SafetensorsOptions{load_safetensors_metadata(from)} : SafetensorsOptions{});
  }
  if (kind == ".npz") return save_npz(to, tensors, {option == "compressed"});
  if (kind == ".h5") return datasets::save_hdf5(to, tensors);
  if (kind == ".npy") return save_npy(to, tensors.at("x"));
  kind == ".csv" ? datasets::save_csv(to, tensors.at("x")) : datasets::save_image(to, tensors.at("x"));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  convert(arguments.at(1), arguments.at(2), argc > 3 ? arguments[3] : "");
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
