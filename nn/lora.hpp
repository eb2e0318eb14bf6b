#pragma once

// Low-rank adaptation (Hu et al.): a frozen Linear layer gets a small trainable product beside it.

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For add_lora(). The names are PEFT's.
struct LoraOptions {
  /// The rank.
  int64_t r = 8;
  /// An adapter's result is multiplied by lora_alpha / r.
  double lora_alpha = 8;
  /// Each is a Linear layer's dotted name, or its last parts, such as "q_proj". By default all Linear layers but
  /// lm_head.
  std::vector<std::string> target_modules{};
  /// Of an adapter's input, in training mode.
  double lora_dropout = 0;
  /// Divides by the square root of r instead.
  bool use_rslora = false;
  /// Submodules, named in the same way, that train as a whole and get no adapter, such as a new head. They get
  /// floating-point copies of their weights, which are not tied.
  std::vector<std::string> modules_to_save{};

  bool operator==(const LoraOptions&) const = default;
};

/// Freezes the model, and gives each target the parameters lora_A.weight [r, in] and lora_B.weight [out, r]. The second
/// starts as zeros, so the results do not change yet. They are at least f32, also beside halves and quantized weights.
void add_lora(Module& model, const LoraOptions& options = {});

/// Adds each adapter to its layer's weight, and removes it. A quantized weight becomes floating-point, since rounding
/// would lose most of the change. A tied weight becomes a separate one. The model stays frozen.
void merge_lora(Module& model);
/// Removes the adapters without merging them, and gives modules_to_save their old weights back.
void remove_lora(Module& model);

/// What add_lora() was given, if the model has adapters.
std::optional<LoraOptions> lora_options(const Module& model);
/// The part of state_dict() that belongs to the adapters and to modules_to_save.
[[nodiscard]] StateDict lora_state_dict(const Module& model);

}  // namespace ebb::nn
