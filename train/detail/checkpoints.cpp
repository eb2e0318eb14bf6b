#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <ebb/train/detail/checkpoints.hpp>

namespace ebb::detail {
namespace {

constexpr const char* kFinishedKey = "finished";

}  // namespace

Checkpoints::Checkpoints(const train::FitOptions& options, std::vector<CheckpointPart> parts, Metadata identity)
    : path_(options.checkpoint),
      context_(file_context("fit", path_)),
      interval_(options.save_every),
      parts_(std::move(parts)),
      identity_(std::move(identity)) {
  for (const auto& [name, value] : options.identity) {
    check(name != kFinishedKey && !name.starts_with("ebb.") && identity_.emplace(name, value).second, "fit",
          "the name \"", name, "\" in identity is reserved");
  }
}

bool Checkpoints::exists() const {
  std::error_code ignored;
  return std::filesystem::exists(path_, ignored);
}

Checkpoints::Metadata Checkpoints::stored_metadata() const {
  Metadata stored = load_safetensors_metadata(path_);
  check(stored.contains(kFinishedKey), "fit", path_.string(), " is not a checkpoint of a run; name another file");
  return stored;
}

void Checkpoints::resume() {
  constexpr size_t kLongestQuote = 40;
  const Metadata stored = stored_metadata();
  for (auto& [name, value] : identity_) {
    const auto other = stored.find(name);
    if (other == stored.end() || other->second.empty()) continue;
    if (value.empty()) value = other->second;
    if (other->second == value) continue;
    const bool is_short = other->second.size() <= kLongestQuote && other->second.find('\n') == std::string::npos;
    fail("fit", path_.string(), " is of a run with another ", name, is_short ? ": " + other->second : "");
  }
  load_checkpoint(path_, parts_);
}

void Checkpoints::claim() {
  if (!exists()) return;
  if (stored_metadata().at(kFinishedKey) != "yes")
    throw train::UnfinishedRun(join({"fit: ", path_.string(), " holds an unfinished run; resume it, or delete it"}));
  is_of_earlier_run_ = true;
}

void Checkpoints::prepare() const {
  std::error_code ignored;  // the trial names the cause
  std::filesystem::create_directories(path_.parent_path(), ignored);
  const AtomicFile trial(context_, path_);
}

void Checkpoints::save(bool is_finished) {
  Metadata metadata = identity_;
  metadata[kFinishedKey] = is_finished ? "yes" : "no";
  save_checkpoint(path_, parts_, {metadata});
  is_of_earlier_run_ = false;
  last_save_ = Clock::now();
}

}  // namespace ebb::detail
