#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <ebb/tensor/io/npy_format.hpp>
#include <ebb/tensor/npy.hpp>

namespace ebb {

using namespace detail;

Tensor load_npy(const std::filesystem::path& path, const LoadOptions& options) {
  refuse_while_frozen("load_npy");
  const std::string context = file_context("load_npy", path);
  InputFile file(context, path, options.max_bytes);
  ByteBudget budget(options.max_bytes, file.size());
  const ReadBytes read = std::bind_front(&InputFile::read, &file);
  return NpyArray::read_header(context, file.size(), read).read_data(context, read, budget);
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  refuse_while_frozen("save_npy");
  const std::string context = file_context("save_npy", path);
  const std::string header = npy_header(context, tensor);
  AtomicFile file(context, path);
  file.write(header.data(), std::ssize(header));
  write_elements(tensor, std::bind_front(&AtomicFile::write, &file));
  file.commit();
}

}  // namespace ebb
