// Uses each of the libraries that an installed Ebb has to find again.

#include <ebb/datasets/download.hpp>
#include <ebb/datasets/hdf5.hpp>
#include <ebb/ebb.hpp>

using namespace ebb;

int main(int /*argc*/, char** argv) try {
  const std::filesystem::path folder =
      datasets::download(datasets::RemoteDataset{"no files", "", {}}, {.cache = argv[1]});
  const Tensor values = ones({2, 2});
  save_npz(folder / "a.npz", {{"a", values}});
  datasets::save_hdf5(folder / "a.h5", {{"a", values}});
  datasets::save_csv(folder / "a.csv", values);
  datasets::save_image(folder / "a.png", values);
  return datasets::tokenize("a b").size() == 2 ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
