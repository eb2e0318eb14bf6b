#pragma once

#include <ebb/tensor/load_options.hpp>
#include <ebb/tensor/state_dict.hpp>
#include <filesystem>

namespace ebb::ml {

/// What all models share. They take a CPU matrix with a row for each sample, and have no gradient. A fit or a load
/// that fails changes nothing. Several threads may use a fitted model at once.
class Estimator {
 public:
  virtual ~Estimator() = default;

  /// Whether a fit or a load has succeeded.
  bool is_fitted() const { return !state_.empty(); }

  /// Writes safetensors. It replaces `path` whole, or not at all.
  void save(const std::filesystem::path& path) const;
  /// Restores all that was fitted, and the options that its use depends on. Those for the next fit() stay.
  void load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// The same as tensors, which lets a model be a part of a checkpoint.
  [[nodiscard]] StateDict state_dict() const;
  void load_state_dict(const StateDict& state);
  [[nodiscard]] StateProblems check_state_dict(const StateDict& state) const;

 protected:
  /// One tensor of the state, with a letter for each of its sizes. Only the size 'z' may be 0.
  struct Field {
    const char* name;
    std::string_view sizes;
    /// Has it hold i64 from 0, or -1, up to this. Others hold finite f32 or f64.
    std::optional<int64_t> most{};
    bool is_positive = false;
  };
  static constexpr int64_t kAnyCount = INT64_MAX;

  Estimator(const char* name, std::span<const Field> fields) : name_(name), fields_(fields) {}
  Estimator(const Estimator&) = default;
  Estimator& operator=(const Estimator&) = default;

  /// Throws if the model is not fitted.
  const Tensor& fitted(const std::string& name) const;
  /// Takes a complete state.
  virtual void adopt(StateDict state) { state_ = std::move(state); }

 private:
  const char* name_;
  std::span<const Field> fields_;
  StateDict state_;
};

}  // namespace ebb::ml
