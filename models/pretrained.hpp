#pragma once

#include <ebb/nn/module.hpp>
#include <filesystem>

namespace ebb::models {

/// For the functions that load a model.
struct LoadModelOptions {
  /// Whatever the file has.
  DType dtype = DType::f32;
  Device device = Device::cpu;
  /// 8 or 4. Gives what nn::quantize() would, but the floating-point weights are never all in memory.
  std::optional<int> bits{};
};

/// A model from a folder, whose weights have transformers' names.
class PretrainedModel : public nn::Module {
 public:
  /// Writes a folder that both Ebb and transformers load, in place of any model there. Quantized weights are written as
  /// the numbers that they stand for. A model with adapters is refused: merge them first, or save them alone.
  void save_pretrained(const std::filesystem::path& folder) const;

  /// The most tokens that a sequence may have.
  int64_t context_length() const { return context_length_; }
  /// Where the model is, and what it computes in.
  Device device() const { return some_parameter().device(); }
  DType dtype() const { return some_parameter().dtype(); }

 protected:
  /// `files` has config.json and the like, by their names.
  PretrainedModel(std::map<std::string, std::string> files, int64_t context_length)
      : files_(std::move(files)), context_length_(context_length) {}

  /// One that is never quantized.
  virtual const Tensor& some_parameter() const = 0;
  void check_length(int64_t length) const;

 private:
  std::map<std::string, std::string> files_;
  int64_t context_length_;
};

}  // namespace ebb::models
