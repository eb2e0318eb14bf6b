#include <ebb/datasets/detail/folders.hpp>
#include <ebb/datasets/idx.hpp>
#include <ebb/datasets/mnist.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/io/files.hpp>

namespace ebb::datasets {

using namespace detail;
namespace fs = std::filesystem;

namespace {

fs::path find_file(const std::string& context, const fs::path& folder, const std::string& name) {
  const std::optional<fs::path> found = find_entry(context, folder, name);
  check(found.has_value(), context, "found neither ", name, " nor ", name, ".gz");
  return *found;
}

TensorDataset read_split(const std::string& context, const fs::path& folder, const std::string& prefix) {
  const Tensor images = load_idx(find_file(context, folder, prefix + "-images-idx3-ubyte"));
  const Tensor labels = load_idx(find_file(context, folder, prefix + "-labels-idx1-ubyte"));
  check(images.dtype() == DType::u8 && images.dim() == 3, context, "the ", prefix,
        " images must be u8 [n, height, width], got ", images.dtype(), images.shape());
  check(!is_floating_point(labels.dtype()) && labels.shape() == Shape{images.size(0)}, context, "the ", images.size(0),
        " ", prefix, " images need one integer label each, got ", labels.dtype(), labels.shape());
  return {images.unsqueeze(1), labels.to(DType::i64), [](const Tensor& bytes) { return bytes / 255; }};
}

TrainAndTest read_splits(std::string_view op, const fs::path& folder, std::vector<std::string> classes) {
  const std::string context = file_context(op, folder);
  return {read_split(context, folder, "train"), read_split(context, folder, "t10k"), std::move(classes)};
}

}  // namespace

TrainAndTest mnist(const fs::path& folder) {
  return read_splits("mnist", folder, {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"});
}

TrainAndTest kmnist(const fs::path& folder) {
  return read_splits("kmnist", folder, {"o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"});
}

TrainAndTest fashion_mnist(const fs::path& folder) {
  return read_splits(
      "fashion_mnist", folder,
      {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"});
}

TrainAndTest fashion_mnist() {
  const fs::path folder = "/usr/share/datasets/fashion-mnist";
  std::error_code ignored;
  check(fs::is_directory(folder, ignored), "fashion_mnist", folder.string(),
        " does not exist; install the package dataset-fashion-mnist, or name a folder with the four IDX files");
  return fashion_mnist(folder);
}

}  // namespace ebb::datasets
