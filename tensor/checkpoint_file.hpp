#pragma once

// The whole state of a training run, in one safetensors file.

#include <ebb/tensor/load_options.hpp>
#include <ebb/tensor/state_dict.hpp>
#include <filesystem>
#include <functional>

namespace ebb {

namespace detail {
struct CheckpointAccess;
}

/// One thing that a checkpoint holds, under a name without dots. It refers to the thing, which must outlive it.
class CheckpointPart {
 public:
  /// A module, optimizer, schedule or loader, or anything else with state_dict() and load_state_dict(). Without a
  /// check_state_dict(), the names and shapes in a file must be those of its state_dict().
  template <class T>
    requires requires(T& object) { object.load_state_dict(object.state_dict()); }
  CheckpointPart(std::string name, T& object)
      : name_(std::move(name)),
        get_([&object] { return object.state_dict(); }),
        set_([&object](const StateDict& state) { object.load_state_dict(state); }) {
    if constexpr (requires { object.check_state_dict(StateDict()); })
      check_ = [&object](const StateDict& state) { return object.check_state_dict(state); };
    if constexpr (requires { object.group_count(), Tensors(object.parameters()); })
      optimized_ = [&object] { return object.parameters(); };
  }
  /// Whichever tensor the variable holds at the time. Loading writes into it.
  CheckpointPart(std::string name, const Tensor& tensor);
  /// A view, or any other handle that has no variable.
  CheckpointPart(std::string name, Tensor&& tensor);

 private:
  friend struct detail::CheckpointAccess;

  void follow(const std::function<Tensor()>& current);

  std::string name_;
  std::function<StateDict()> get_;
  std::function<void(const StateDict&)> set_;
  std::function<StateProblems(const StateDict&)> check_;
  std::function<Tensors()> optimized_;  // an optimizer's parameters
};

/// For save_checkpoint().
struct SaveCheckpointOptions {
  /// Any UTF-8 text. Names that start with "ebb." are reserved.
  std::map<std::string, std::string> metadata{};
};

/// For load_checkpoint().
struct LoadCheckpointOptions {
  /// Loads the given parts alone, and leaves the file's others and the random stream.
  bool partial = false;
  /// As in LoadOptions.
  std::optional<int64_t> max_bytes{};
};

/// Writes the parts and the random stream's state. It replaces `path` whole, or not at all.
void save_checkpoint(const std::filesystem::path& path, const std::vector<CheckpointPart>& parts,
                     const SaveCheckpointOptions& options = {});

/// Restores them, and returns the metadata. On any mismatch it lists them all, and changes nothing.
std::map<std::string, std::string> load_checkpoint(const std::filesystem::path& path,
                                                   const std::vector<CheckpointPart>& parts,
                                                   const LoadCheckpointOptions& options = {});

}  // namespace ebb
