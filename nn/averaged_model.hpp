#pragma once

#include <ebb/nn/module.hpp>
#include <ebb/tensor/creation.hpp>

namespace ebb::nn {

/// For AveragedModel.
struct AveragedModelOptions {
  /// What an update keeps of the average, such as 0.999. Without it, all updates count alike.
  std::optional<double> decay{};
  /// Averages the floating-point buffers too, in place of copying them.
  bool use_buffers = false;
};

}  // namespace ebb::nn

namespace ebb::detail {
void check_average(const nn::Module& average, const nn::AveragedModelOptions& options);
void update_average(const nn::Module& average, const nn::Module& model, const Tensor& count,
                    const nn::AveragedModelOptions& options);
}  // namespace ebb::detail

namespace ebb::nn {

/// A model whose weights are the running average of another's, as in torch.optim.swa_utils.
template <std::derived_from<Module> Model>
class AveragedModel : public Module {
 public:
  /// Takes a model of its own, such as an nn::deep_copy(). Its parameters must be f32 or f64.
  explicit AveragedModel(Model copy, const AveragedModelOptions& options = {})
      : module(add("module", std::move(copy))), options_(options) {
    detail::check_average(module, options);
  }

  /// The first update copies the weights of `model`, which may have another dtype or device.
  void update_parameters(const Module& model) { detail::update_average(module, model, n_averaged, options_); }

  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) const {
    return module(std::forward<Arguments>(arguments)...);
  }

  Model& module;
  /// The number of updates, as i64.
  const Tensor& n_averaged = add_buffer("n_averaged", zeros({}, {DType::i64}));

 private:
  AveragedModelOptions options_;
};

}  // namespace ebb::nn
