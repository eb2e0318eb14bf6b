#pragma once

#include <algorithm>
#include <ebb/autograd/detail/hook_list.hpp>
#include <ebb/nn/lora.hpp>
#include <ebb/nn/module.hpp>
#include <ebb/nn/quantize.hpp>
#include <mutex>

namespace ebb::detail {

/// What has been put around a module's calls.
struct Interception {
  /// A weight that has a value only during a call.
  struct DerivedWeight {
    Tensor* place;
    std::function<Tensor(bool is_training)> compute;
  };

  HookList<Hook<Tensor>> before;
  HookList<Hook<Tensor, Tensor>> after;
  std::vector<DerivedWeight> weights;
  std::recursive_mutex weights_mutex;
  /// From the input and the output to the adapted output.
  std::function<Tensor(const Tensor&, const Tensor&)> adapter;
  std::function<Tensor(const Tensor&)> replacement;
};

/// Changes to the entries of a module that is built already.
struct ModuleSurgery {
  using Derivation = std::function<Tensor(bool is_training)>;

  /// One of the module's own. It throws unless derive() can be called for it.
  static Tensor derivable_parameter(std::string_view op, nn::Module& module, const std::string& name);
  static void derive(nn::Module& module, const std::string& name, Derivation compute);
  /// Makes a parameter of a derived weight again, and drops the entries that it was computed from.
  static void underive(std::string_view op, nn::Module& module, const std::string& name,
                       const std::vector<std::string>& sources);
  static void check_free(const nn::Module& module, const std::string& name) { module.check_name(name); }
  static const Tensor& add_parameter(nn::Module& module, const std::string& name, const Tensor& values) {
    return module.add_parameter(name, values);
  }
  static const Tensor& add_buffer(nn::Module& module, const std::string& name, const Tensor& values) {
    return module.add_buffer(name, values);
  }

  /// See nn::quantize().
  static void quantize(nn::Module& model, const nn::QuantizeOptions& options);
  /// Of the matrix that one of the module's own tensors stands for. 0 if that is not quantized.
  static int64_t quantized_columns(const nn::Module& module, const Tensor& weight) {
    const auto entry = std::ranges::find(module.entries_, &weight, [](const auto& own) { return &own.tensor; });
    return entry != module.entries_.end() ? entry->quantized_columns : 0;
  }
  static const Tensor& own_tensor(const nn::Module& module, std::string_view name) {
    return std::ranges::find(module.entries_, name, &nn::Module::Entry::name)->tensor;
  }

  /// See nn/lora.hpp.
  static void add_lora(nn::Module& model, const nn::LoraOptions& options);
  static void end_lora(nn::Module& model, bool merges);
  /// Gives the module trainable copies of its own weights, and lists a function that puts the originals back.
  static void train_copies(nn::Module& module, DType dtype, std::vector<std::function<void()>>& restorers);
  /// Makes a separate parameter of one of the module's own weights, which may be tied or quantized.
  static void replace_weight(nn::Module& module, const std::string& name, const Tensor& values, bool trains);

  /// See nn::deep_copy().
  static void copy(const nn::Module& source, nn::Module& copy, bool is_made_by_default);
};

}  // namespace ebb::detail
