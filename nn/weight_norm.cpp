#include <ebb/autograd/variable.hpp>
#include <ebb/nn/conv_transpose.hpp>
#include <ebb/nn/detail/interception.hpp>
#include <ebb/nn/distances.hpp>
#include <ebb/nn/weight_norm.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::detail {
namespace {

Tensor norms_except(const Tensor& weight, std::optional<int64_t> dim) {
  if (!dim) return norm(weight);
  Dims others = row_major_order(weight.dim());
  others.erase(*dim);
  return others.empty() ? abs(weight) : norm(weight, 2, others, {.keepdim = true});
}

/// With a row for each position of `dim`.
Tensor as_rows_of(const Tensor& weight, int64_t dim) {
  Dims order = row_major_order(weight.dim());
  order.erase(dim);
  order.insert(0, dim);
  return weight.permute(order).reshape({weight.size(dim), -1});
}

const Tensor& add_in_place_of(const Tensor& weight, nn::Module& layer, const std::string& name, const Tensor& values) {
  const Tensor& added = ModuleSurgery::add_parameter(layer, name, values);
  set_requires_grad(added, weight.requires_grad());
  return added;
}

}  // namespace

void add_weight_norm(nn::Module& layer, const nn::WeightNormOptions& options) {
  constexpr std::string_view kName = "weight_norm";
  const Tensor weight = ModuleSurgery::derivable_parameter(kName, layer, options.name);
  check(weight.dim() > 0 || !options.dim, kName, "a weight without dimensions needs {.dim = std::nullopt}");
  const auto dim = options.dim ? std::optional(wrap_dim(kName, *options.dim, weight.shape())) : std::nullopt;
  ModuleSurgery::check_free(layer, options.name + "_v");
  const Tensor& g = add_in_place_of(weight, layer, options.name + "_g", norms_except(weight.detach(), dim));
  const Tensor& v = add_in_place_of(weight, layer, options.name + "_v", weight.detach().clone());
  ModuleSurgery::derive(layer, options.name, [&g, &v, dim](bool) { return v * (g / norms_except(v, dim)); });
}

void add_spectral_norm(nn::Module& layer, const nn::SpectralNormOptions& options) {
  constexpr std::string_view kName = "spectral_norm";
  const Tensor weight = ModuleSurgery::derivable_parameter(kName, layer, options.name);
  check(weight.dim() > 0 && weight.numel() > 0, kName, "cannot take a weight of shape ", weight.shape());
  check(options.n_power_iterations > 0, kName, "n_power_iterations must be positive, got ", options.n_power_iterations);
  const int64_t usual_dim = dynamic_cast<nn::ConvTranspose*>(&layer) != nullptr ? 1 : 0;
  const int64_t dim = wrap_dim(kName, options.dim.value_or(usual_dim), weight.shape());
  for (const char* suffix : {"_u", "_v"}) ModuleSurgery::check_free(layer, options.name + suffix);

  const auto unit = [eps = options.eps](const Tensor& vector) { return nn::normalize(vector, {.dim = 0, .eps = eps}); };
  const auto draw = [&](int64_t size) { return unit(randn({size}, {weight.dtype(), weight.device()})); };
  const Tensor& original = add_in_place_of(weight, layer, options.name + "_orig", weight);
  const Tensor& u = ModuleSurgery::add_buffer(layer, options.name + "_u", draw(weight.size(dim)));
  const Tensor& v = ModuleSurgery::add_buffer(layer, options.name + "_v", draw(weight.numel() / weight.size(dim)));
  const auto compute = [&original, &u, &v, dim, unit, iterations = options.n_power_iterations](bool is_training) {
    const Tensor rows = as_rows_of(original, dim);
    for (int64_t i = 0; i < (is_training ? iterations : 0); ++i) {
      const NoGrad no_grad;
      v.copy_(unit(matmul(u, rows)));
      u.copy_(unit(matmul(rows, v)));
    }
    return original / dot(u.clone(), matmul(rows, v.clone()));  // the next call may come before backward()
  };
  ModuleSurgery::derive(layer, options.name, compute);
}

}  // namespace ebb::detail

namespace ebb::nn {

void remove_weight_norm(Module& layer, const std::string& name) {
  detail::ModuleSurgery::underive("remove_weight_norm", layer, name, {name + "_g", name + "_v"});
}

void remove_spectral_norm(Module& layer, const std::string& name) {
  detail::ModuleSurgery::underive("remove_spectral_norm", layer, name, {name + "_orig", name + "_u", name + "_v"});
}

}  // namespace ebb::nn
