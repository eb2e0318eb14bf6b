#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <ebb/tensor/io/json_stream.hpp>
#include <ebb/tensor/io/safetensors_reader.hpp>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

bool is_index(const fs::path& path) { return ascii_lower(path.extension().string()) == ".json"; }

/// A model's folder stands for its one index, or else for its one file.
fs::path file_in(const std::string& context, const fs::path& folder) {
  const std::vector<fs::directory_entry> entries = entries_of(context, folder);
  for (const std::string_view ending : {".safetensors.index.json", ".safetensors"}) {
    std::vector<fs::path> found;
    for (const fs::path& entry : entries) {
      if (entry.string().ends_with(ending)) found.push_back(entry);
    }
    if (found.size() == 1) return found[0];
    if (!found.empty())
      fail(context, "it has both ", found[0].filename().string(), " and ", found[1].filename().string(), "; name one");
  }
  fail(context, std::generic_category().message(EISDIR), ", and has no .safetensors file");
}

/// The names of the tensors in each shard.
std::map<std::string, std::vector<std::string>> read_index(const std::string& context, const fs::path& path) {
  constexpr std::string_view kExpected = "an index of safetensors files";
  InputFile file(context, path);
  check(file.size() <= SafetensorsHeader::kMaxBytes, context, "an index may take ", SafetensorsHeader::kMaxBytes,
        " bytes, and this one takes ", file.size());
  std::map<std::string, std::vector<std::string>> shards;
  const bool is_json = JsonStream::visit(file, file.size(), [&](JsonPath keys, const Json& value) {
    if (keys.size() != 2 || keys[0] != "weight_map") return;
    if (!value.is_string()) fail(tensor_context(context, keys[1]), "its shard must be a file's name");
    shards[value].push_back(keys[1]);
  });
  if (!is_json && !file.start().starts_with('{')) refuse_file(context, file.start(), kExpected);
  check(is_json, context, "its JSON is truncated or damaged");
  check(!shards.empty(), context, "not ", kExpected, ": it has no weight_map");
  return shards;
}

}  // namespace

SafetensorsReader::SafetensorsReader(std::string_view op, const fs::path& path, const LoadOptions& options)
    : context_(file_context(op, path)), options_(options) {
  reading(context_, [&] {
    const fs::path file = is_folder(path) ? file_in(context_, path) : path;
    is_index(file) ? open_index(op, file) : static_cast<void>(open(file_context(op, file), file));
  });
}

SafetensorsReader::Shard& SafetensorsReader::open(const std::string& context, const fs::path& path) {
  InputFile file(context, path, options_.max_bytes);
  SafetensorsHeader header = SafetensorsHeader::read(file);
  const int64_t data_start = file.size() - header.data_bytes;
  Shard& shard = shards_.emplace_back(Shard{std::move(file), data_start});
  metadata_.merge(header.metadata);
  while (!header.entries.empty()) {
    auto named = header.entries.extract(header.entries.begin());
    const auto [place, is_new] = places_.emplace(std::move(named.key()), Place{&shard, std::move(named.mapped())});
    check(is_new, context, "tensor \"", place->first, "\" is in another shard too");
  }
  return shard;
}

void SafetensorsReader::open_index(std::string_view op, const fs::path& path) {
  for (const auto& [file, names] : read_index(file_context(op, path), path)) {
    const fs::path name = fs::path(file).lexically_normal();
    check(name.has_filename() && name.is_relative() && *name.begin() != "..", context_, "the shard \"", file,
          "\" lies outside the index's folder");
    const fs::path shard_path = path.parent_path() / name;
    const Shard& shard = open(file_context(op, shard_path), shard_path);
    for (const std::string& tensor : names) {
      check(places_.contains(tensor) && places_.at(tensor).shard == &shard, shard.file.context(), "it lacks tensor \"",
            tensor, "\", which the index puts there");
    }
  }
}

std::map<std::string, TensorInfo> SafetensorsReader::list() const {
  return reading(context_, [&] {
    std::map<std::string, TensorInfo> tensors;
    for (const auto& [name, place] : places_)
      tensors.emplace(name, TensorInfo{place.entry.type ? place.entry.type->dtype() : std::nullopt, place.entry.shape});
    return tensors;
  });
}

StateDict SafetensorsReader::read() {
  refuse_while_frozen("load_safetensors");
  return reading(context_, [&] {
    int64_t file_bytes = 0;
    for (const Shard& shard : shards_) file_bytes += shard.file.size();
    ByteBudget budget(options_.max_bytes, file_bytes);
    auto chosen = chosen_entries(context_, places_, options_.names);
    // In the order of the bytes, which the system reads ahead.
    std::ranges::sort(chosen, {},
                      [](const auto* named) { return std::pair(named->second.shard, named->second.entry.begin); });
    for (const auto* named : chosen) {
      const auto& [shard, entry] = named->second;
      const std::string context = tensor_context(shard->file.context(), named->first);
      if (!entry.type) fail(context, "Ebb has no dtype for ", entry.type_name.substr(0, 16), kReadOthersByName);
      budget.spend(context, entry.type->dtype().value(), entry.shape);
    }
    StateDict tensors;
    for (const auto* named : chosen) {
      const auto& [shard, entry] = named->second;
      tensors.emplace(
          named->first,
          read_elements(tensor_context(shard->file.context(), named->first), entry.type.value(), entry.shape,
                        std::bind_front(&InputFile::read_at, &shard->file, shard->data_start + entry.begin)));
    }
    return tensors;
  });
}

}  // namespace ebb::detail
