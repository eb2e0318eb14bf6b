// Times each reader on a file, and on one of ten times the size.

#include <ebb/datasets/hdf5.hpp>
#include <ebb/ebb.hpp>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <tuple>

#include "benchmarks/measure.hpp"

using namespace ebb;
using Path = std::filesystem::path;

namespace {

struct Format {
  const char* name;
  std::function<void(const Path&, const Tensor&)> save;
  std::function<void(const Path&)> load;
};

StateDict by_row(const Tensor& values) {
  StateDict rows;
  for (int64_t row = 0; row < values.size(0); row += 10) rows[std::to_string(row)] = values.slice(0, row, row + 10);
  return rows;
}

void save_idx(const Path& path, const Tensor& values) {
  std::string bytes{0, 0, 0x0d, 1};
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(values.numel() >> shift);
  std::ofstream(path) << bytes << std::string(static_cast<size_t>(4 * values.numel()), '1');
}

}  // namespace

int main() try {
  const std::vector<Format> formats{
      {"npy", save_npy, [](const Path& path) { std::ignore = load_npy(path); }},
      {"npz", [](const Path& path, const Tensor& x) { save_npz(path, by_row(x), {true}); },
       [](const Path& path) { std::ignore = load_npz(path); }},
      {"safetensors", [](const Path& path, const Tensor& x) { save_safetensors(path, by_row(x)); },
       [](const Path& path) { std::ignore = load_safetensors(path); }},
      {"h5", [](const Path& path, const Tensor& x) { datasets::save_hdf5(path, by_row(x)); },
       [](const Path& path) { std::ignore = datasets::load_hdf5(path); }},
      {"idx", save_idx, [](const Path& path) { std::ignore = datasets::load_idx(path); }},
      {"png", [](const Path& path, const Tensor& x) { datasets::save_image(path, x); },
       [](const Path& path) { std::ignore = datasets::load_image(path); }},
      {"jpg", [](const Path& path, const Tensor& x) { datasets::save_image(path, x); },
       [](const Path& path) { std::ignore = datasets::load_image(path); }},
      {"csv", [](const Path& path, const Tensor& x) { datasets::save_csv(path, x); },
       [](const Path& path) { std::ignore = datasets::load_csv(path); }},
  };
  for (const Format& format : formats) {
    const Path path = std::filesystem::temp_directory_path() / (std::string("ebb-read-files.") + format.name);
    std::cout << format.name << std::fixed << std::setprecision(1);
    for (const int64_t rows : {5'000, 50'000}) {
      format.save(path, rand({rows, 200}));
      std::cout << "  " << rows
                << " rows: " << benchmarks::median(benchmarks::time_calls(1, [&] { format.load(path); })) / 1000
                << " ms";
    }
    std::cout << '\n';
    std::filesystem::remove(path);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
