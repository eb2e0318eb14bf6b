#include <ebb/datasets/idx.hpp>
#include <ebb/datasets/mnist.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <ebb/tensor/elementwise.hpp>

namespace ebb::datasets {

using namespace detail;
namespace fs = std::filesystem;

namespace {

/// Mirrors and unpacking tools change the case and the punctuation: "Train-Images.idx3-ubyte.gz".
std::string plain_name(const fs::path& file) {
  std::string name = file.filename().string();
  for (char& letter : name) {
    if (letter == '.' || letter == '_') letter = '-';
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return name.ends_with("-gz") ? name.substr(0, name.size() - 3) : name;
}

/// The shallowest file of that name. torchvision keeps them in MNIST/raw.
fs::path find_file(const std::string& context, const fs::path& folder, const std::string& name) {
  constexpr int kLevels = 3;
  std::vector<fs::path> folders{folder};
  for (int level = 0; level < kLevels; ++level) {
    fs::path found;
    std::vector<fs::path> deeper;
    for (const fs::path& current : folders) {
      for (const fs::directory_entry& entry :
           fs::directory_iterator(current, fs::directory_options::skip_permission_denied)) {
        if (entry.is_directory()) {
          deeper.push_back(entry.path());
        } else if (plain_name(entry.path()) == name) {
          check(found.empty() || found.parent_path() == current, context, "both ", found.parent_path().string(),
                " and ", current.string(), " have a ", name, "; name one of them");
          if (found.empty() || entry.path() < found) found = entry.path();  // the unpacked one, beside its .gz
        }
      }
    }
    if (!found.empty()) return found;
    folders = std::move(deeper);
  }
  fail(context, "found neither ", name, " nor ", name, ".gz");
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

TrainAndTest read_splits(std::string_view op, const fs::path& folder) {
  const std::string context = file_context(op, folder);
  try {
    return {read_split(context, folder, "train"), read_split(context, folder, "t10k")};
  } catch (const fs::filesystem_error& error) {
    fail(context, error.code().message());
  }
}

}  // namespace

TrainAndTest mnist(const fs::path& folder) { return read_splits("mnist", folder); }

TrainAndTest fashion_mnist(const fs::path& folder) { return read_splits("fashion_mnist", folder); }

TrainAndTest fashion_mnist() {
  const fs::path folder = "/usr/share/datasets/fashion-mnist";
  std::error_code ignored;
  check(fs::is_directory(folder, ignored), "fashion_mnist", folder.string(),
        " does not exist; install the package dataset-fashion-mnist, or name a folder with the four IDX files");
  return fashion_mnist(folder);
}

}  // namespace ebb::datasets
