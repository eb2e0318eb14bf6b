#include <algorithm>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <ebb/tensor/io/safetensors_reader.hpp>
#include <ebb/tensor/safetensors.hpp>

namespace ebb {

using namespace detail;

void save_safetensors(const std::filesystem::path& path, const StateDict& tensors, const SafetensorsOptions& options) {
  refuse_while_frozen("save_safetensors");
  const std::string context = file_context("save_safetensors", path);
  for (const auto& [name, tensor] : tensors) check(tensor.defined(), context, "tensor \"", name, "\" is undefined");
  // Wide elements go first, so that all are aligned for readers that map the file.
  auto order = chosen_entries(context, tensors, {});
  std::ranges::sort(order, {}, [](const auto* named) {
    return std::pair(-element_size(named->second.dtype()), std::string_view(named->first));
  });
  SafetensorsHeader header{{}, options.metadata};
  for (const auto* named : order) header.add(context, named->first, named->second.dtype(), named->second.shape());
  const std::string start = header.bytes(context);

  AtomicFile file(context, path);
  file.write(start.data(), std::ssize(start));
  for (const auto* named : order) write_elements(named->second, std::bind_front(&AtomicFile::write, &file));
  file.commit();
}

StateDict load_safetensors(const std::filesystem::path& path, const LoadOptions& options) {
  return SafetensorsReader("load_safetensors", path, options).read();
}

std::map<std::string, TensorInfo> list_safetensors(const std::filesystem::path& path) {
  return SafetensorsReader("list_safetensors", path).list();
}

std::map<std::string, std::string> load_safetensors_metadata(const std::filesystem::path& path) {
  return std::move(SafetensorsReader("load_safetensors_metadata", path).metadata());
}

}  // namespace ebb
