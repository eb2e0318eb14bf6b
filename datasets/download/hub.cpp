// Models from a server that answers as the Hugging Face Hub does.

#include <algorithm>
#include <ebb/datasets/download/transfer.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/files.hpp>
#include <nlohmann/json.hpp>
#include <set>

namespace ebb::datasets {

using namespace detail;

namespace {

constexpr std::string_view kDownloadModel = "download_model";
constexpr const char* kShardIndex = "model.safetensors.index.json";

std::string variable_or(const char* name, const char* fallback) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Ebb sets none
  return value != nullptr && value[0] != 0 ? value : fallback;
}

bool is_plain_part(std::string_view part) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
  return !part.empty() && !part.starts_with('.') && part.find_first_not_of(kAllowed) == std::string_view::npos;
}

std::set<std::string> shards_in(const std::filesystem::path& index) {
  const auto json =
      nlohmann::json::parse(InputFile(file_context(kDownloadModel, index), index).read_all(), nullptr, false);
  check(json.is_object() && json.contains("weight_map"), kDownloadModel, kShardIndex, " has no weight_map");
  std::set<std::string> shards;
  for (const nlohmann::json& shard : json["weight_map"]) {
    check(shard.is_string() && is_plain_part(shard.get<std::string>()) &&
              shard.get<std::string>().ends_with(".safetensors"),
          kDownloadModel, kShardIndex, " names a shard that is not a .safetensors file beside it");
    shards.insert(shard.get<std::string>());
  }
  return shards;
}

/// config.json is fetched last. The weights may have been deleted since, to free the disk.
bool is_whole_model(const std::filesystem::path& folder) {
  const auto has = [&](const std::string& file) { return std::filesystem::exists(folder / file); };
  return has("config.json") &&
         (has("model.safetensors") || (has(kShardIndex) && std::ranges::all_of(shards_in(folder / kShardIndex), has)));
}

class Repository {
 public:
  Repository(const std::string& name, std::filesystem::path folder, const DownloadOptions& options)
      : source_{options.mirror.empty() ? variable_or("HF_ENDPOINT", "https://huggingface.co") : options.mirror,
                variable_or("HF_TOKEN", "")},
        folder_(std::move(folder)),
        options_(options) {
    source_.url += (source_.url.ends_with('/') ? "" : "/") + name + "/resolve/main/";
  }

  /// None if the server lacks it.
  std::optional<RemoteFile> find(const std::string& file) const {
    const Description answer = describe(source_, file, options_);
    if (answer.problem) refuse(file, *answer.problem);
    return answer.file;
  }

  RemoteFile require(const std::string& file) const {
    const std::optional<RemoteFile> remote = find(file);
    if (!remote) refuse(file, "the server does not have it");
    return *remote;
  }

  void take(const RemoteFile& remote) const {
    std::filesystem::create_directories((folder_ / remote.name).parent_path());
    if (const auto problem = fetch(source_, remote, folder_ / remote.name, options_)) refuse(remote.name, *problem);
  }

  bool try_taking(const std::string& file) const {
    const std::optional<RemoteFile> remote = find(file);
    if (remote) take(*remote);
    return remote.has_value();
  }

 private:
  [[noreturn]] void refuse(const std::string& file, const std::string& problem) const {
    fail(kDownloadModel, source_.url, file, ": ", problem,
         file == "config.json" ? ". Check the model's name; one behind a licence needs the variable HF_TOKEN" : "");
  }

  Source source_;
  std::filesystem::path folder_;
  const DownloadOptions& options_;
};

}  // namespace

std::filesystem::path download_model(const std::string& name, const DownloadOptions& options) try {
  const size_t slash = name.find('/');
  check(is_plain_part(name.substr(0, slash)) && is_plain_part(name.substr(slash + 1)), kDownloadModel, "\"", name,
        "\" is not a model's name, such as HuggingFaceTB/SmolLM2-135M-Instruct");
  std::filesystem::path folder = cache_of(options) / "models" / name;
  if (is_whole_model(folder)) return folder;

  const Repository repository(name, folder, options);
  const RemoteFile config = repository.require("config.json");
  if (!repository.try_taking("model.safetensors")) {
    check(repository.try_taking(kShardIndex), kDownloadModel, name, " has no weights in the safetensors format");
    for (const std::string& shard : shards_in(folder / kShardIndex)) repository.take(repository.require(shard));
  }
  for (const char* file : {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
                           "generation_config.json"})
    repository.try_taking(file);
  if (repository.try_taking("modules.json")) {
    for (const char* file : {"1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"})
      repository.try_taking(file);
  }
  repository.take(config);
  return folder;
} catch (const std::filesystem::filesystem_error& error) {
  fail(file_context(kDownloadModel, error.path1()), error.code().message());
}

}  // namespace ebb::datasets
