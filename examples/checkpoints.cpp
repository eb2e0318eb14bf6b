#include "checkpoints.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace examples {

Checkpoints::Checkpoints(const Recipe& recipe, int64_t samples, int64_t steps, const TrainingSettings& settings,
                         std::vector<CheckpointPart> parts)
    : path_(settings.checkpoint), interval_(settings.save_every), parts_(std::move(parts)) {
  std::ostringstream rate;
  rate << std::setprecision(15) << settings.lr;
  identity_ = {{"--seed", std::to_string(settings.seed)},
               {"--lr", rate.str()},
               {"--batch-size", std::to_string(settings.batch_size * recipe.team.shard.count)},
               {"number of samples", std::to_string(samples)},
               {"number of steps in an epoch", std::to_string(steps)}};
  // A schedule stretches over them.
  if (recipe.weight_decay && settings.epochs > 0) identity_["--epochs"] = std::to_string(settings.epochs);
  for (const std::string& item : recipe.meaning) identity_["kind of data"] += item + '\n';
}

Checkpoints::Metadata Checkpoints::stored_metadata() const {
  Metadata stored = load_safetensors_metadata(path_);
  if (!stored.contains("finished")) throw Error(path_ + " is not a checkpoint; name another file");
  return stored;
}

void Checkpoints::resume() {
  if (!std::filesystem::exists(path_)) {
    std::cout << "there is no " << path_ << " yet, so this run starts anew\n";
    return;
  }
  Metadata stored = stored_metadata();
  const auto other = std::ranges::find_if(identity_, [&](const auto& own) { return stored[own.first] != own.second; });
  if (other != identity_.end()) {
    const std::string& name = other->first;
    throw Error(path_ + " is of a run with another " + name + (name.starts_with("--") ? ": " + stored[name] : "") +
                (name == "--batch-size" ? ", over all processes" : ""));
  }
  load_checkpoint(path_, parts_);
  has_one_ = true;
}

void Checkpoints::replace_finished() {
  if (!std::filesystem::exists(path_)) return;
  if (stored_metadata()["finished"] != "yes")
    throw Error(path_ + " holds an unfinished run; go on with --resume, or delete it");
  save(false);
}

void Checkpoints::save(bool is_finished) {
  Metadata metadata = identity_;
  metadata["finished"] = is_finished ? "yes" : "no";
  save_checkpoint(path_, parts_, {metadata});
  has_one_ = true;
  last_save_ = Clock::now();
}

}  // namespace examples
