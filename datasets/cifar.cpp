#include <ebb/datasets/cifar.hpp>
#include <ebb/datasets/detail/folders.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/io/files.hpp>
#include <ebb/tensor/io/stored.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::datasets {

using namespace detail;

namespace {

constexpr int64_t kRecordBytes = 1 + 3 * 32 * 32;  // a label, then the planes

TensorDataset read_batches(const std::string& context, const std::filesystem::path& folder,
                           const std::vector<std::string>& names, ByteBudget& budget) {
  Tensors images;
  Tensors labels;
  for (const std::string& name : names) {
    const auto path = find_entry(context, folder, name + ".bin");
    if (!path) {
      fail(context, "found no ", name, ".bin",
           find_entry(context, folder, name) ? "; this is the Python version, and Ebb reads cifar-10-binary.tar.gz"
                                             : "");
    }
    const std::string own_context = file_context("cifar10", *path);
    InputFile file(own_context, *path);
    check(file.size() > 0 && file.size() % kRecordBytes == 0, own_context, "the file is truncated: its ", file.size(),
          " bytes are not whole records of ", kRecordBytes);
    const Shape shape{file.size() / kRecordBytes, kRecordBytes};
    budget.spend(own_context, DType::u8, shape);
    const Tensor records =
        read_elements(own_context, StoredType::of(DType::u8), shape, std::bind_front(&InputFile::read, &file));
    labels.push_back(records.select(1, 0).to(DType::i64));
    const auto largest = max(labels.back()).item<int64_t>();
    check(largest < 10, own_context, "it has the label ", largest, ", and the classes are 0 to 9");
    images.push_back(records.slice(1, 1).unflatten(1, {3, 32, 32}));
  }
  return {cat(images), cat(labels), [](const Tensor& bytes) { return bytes / 255; }};
}

}  // namespace

TrainAndTest cifar10(const std::filesystem::path& folder, const LoadOptions& options) {
  const std::string context = file_context("cifar10", folder);
  ByteBudget budget(options.max_bytes, 0);
  return {read_batches(context, folder,
                       {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"}, budget),
          read_batches(context, folder, {"test_batch"}, budget),
          {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"}};
}

}  // namespace ebb::datasets
