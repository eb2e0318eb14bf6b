#include <ebb/tensor/io/safetensors_reader.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <ebb/train/model_file.hpp>

namespace ebb::train {

using namespace detail;

ModelFile ModelFile::load(const std::filesystem::path& path) {
  SafetensorsReader file("ModelFile::load", path);
  check(!file.metadata().contains("ebb.checkpoint_version"), file.context(),
        "this is a checkpoint and not a model; resume its run to get one");
  return {file.read(), std::move(file.metadata())};
}

void ModelFile::save(const std::filesystem::path& path) const { save_safetensors(path, tensors, {metadata}); }

const std::string& ModelFile::text(const std::string& key) const {
  check(metadata.contains(key), "ModelFile", "the metadata lacks \"", key, "\"");
  return metadata.at(key);
}

std::vector<std::string> ModelFile::list(const std::string& key) const {
  std::vector<std::string> items;
  while (true) {
    const auto item = metadata.find(join({key, ".", items.size()}));
    if (item == metadata.end()) return items;
    items.push_back(item->second);
  }
}

void ModelFile::set_list(const std::string& key, const std::vector<std::string>& items) {
  for (size_t i = 0; i < items.size(); ++i) metadata[join({key, ".", i})] = items[i];
  for (size_t i = items.size(); metadata.contains(join({key, ".", i})); ++i) metadata.erase(join({key, ".", i}));
}

}  // namespace ebb::train
