#include <cmath>
#include <ebb/autograd/variable.hpp>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/interception.hpp>
#include <ebb/nn/detail/quantized_weight.hpp>
#include <ebb/nn/dropout.hpp>
#include <ebb/nn/linear.hpp>
#include <ebb/nn/lora.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/matmul.hpp>

namespace ebb {

using namespace detail;

namespace {

constexpr std::string_view kAddLora = "add_lora";

/// Not a Linear, so that quantize() passes it over.
struct LoraMatrix : nn::Module {
  LoraMatrix(const Tensor& values, nn::LoraOptions given)
      : weight(add_parameter("weight", values)), options(std::move(given)) {}

  double scale() const {
    const auto rank = static_cast<double>(options.r);
    return options.lora_alpha / (options.use_rslora ? std::sqrt(rank) : rank);
  }

  const Tensor& weight;
  nn::LoraOptions options;
  /// The first adapter has these. They put back the weights of modules_to_save.
  std::vector<std::function<void()>> restorers;
};

/// The matrices are rounded to the input's dtype, as under autocast. A wide copy of the input would cost more.
Tensor adapted(const LoraMatrix& down, const LoraMatrix& up, const Tensor& input, const Tensor& output) {
  const Tensor x = nn::dropout(input, {down.options.lora_dropout, down.is_training()});
  const Tensor inner = nn::linear(x, down.weight.to(x.dtype())).reshape({-1, down.options.r});
  const Tensor rows = output.reshape({inner.size(0), up.weight.size(0)});
  return addmm(rows, inner, up.weight.to(x.dtype()).transpose(0, 1), {.alpha = down.scale()}).reshape(output.shape());
}

bool ends_in(std::string_view path, std::string_view name) {
  return path.ends_with(name) && (path.size() == name.size() || path[path.size() - name.size() - 1] == '.');
}

/// Whether `path`, or a module above it, ends in one of the names.
bool is_below_any(std::string_view path, const std::vector<std::string>& names) {
  while (std::ranges::none_of(names, std::bind_front(ends_in, path))) {
    if (path.rfind('.') == std::string_view::npos) return false;
    path = path.substr(0, path.rfind('.'));
  }
  return true;
}

std::vector<std::pair<std::string, nn::Linear*>> lora_targets(nn::Module& model, const nn::LoraOptions& options) {
  const auto modules = model.named_modules();
  std::vector<std::pair<std::string, nn::Linear*>> targets;
  for (const auto& [path, module] : modules) {
    auto* layer = dynamic_cast<nn::Linear*>(module);
    const bool is_named = options.target_modules.empty()
                              ? !ends_in(path, "lm_head")
                              : std::ranges::any_of(options.target_modules, std::bind_front(ends_in, path));
    if (layer == nullptr || !is_named || is_below_any(path, options.modules_to_save)) continue;
    check(layer->weight.defined(), kAddLora, path, " has a weight norm; remove that first");
    targets.emplace_back(path, layer);
  }
  const auto has = [](const auto& named, const std::string& name) {
    return std::ranges::any_of(named, [&](const auto& own) { return ends_in(own.first, name); });
  };
  for (const std::string& name : options.target_modules)
    check(has(targets, name), kAddLora, "the model has no nn::Linear \"", name, "\" to adapt");
  for (const std::string& name : options.modules_to_save)
    check(has(modules, name), kAddLora, "the model has no submodule \"", name, "\"");
  check(!targets.empty(), kAddLora, "the model has no nn::Linear to adapt");
  return targets;
}

std::vector<nn::Linear*> adapted_layers(nn::Module& model) {
  std::vector<nn::Linear*> layers;
  for (const auto& [path, module] : model.named_modules()) {
    if (dynamic_cast<LoraMatrix*>(module) == nullptr || !ends_in(path, "lora_A")) continue;
    nn::Module& layer = path == "lora_A" ? model : model.get_submodule(path.substr(0, path.rfind('.')));
    layers.push_back(&dynamic_cast<nn::Linear&>(layer));
  }
  return layers;
}

/// What a quantized layer computes in, by the floating-point tensors around it.
DType computing_dtype(const nn::Module& model, const nn::Linear& layer) {
  if (layer.bias.defined()) return layer.bias.dtype();
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (!ends_in(name, "lora_A.weight") && !ends_in(name, "lora_B.weight")) return parameter.dtype();
  }
  return DType::f32;
}

}  // namespace

void ModuleSurgery::add_lora(nn::Module& model, const nn::LoraOptions& options) {
  check(!nn::lora_options(model), kAddLora, "the model already has adapters; merge or remove them first");
  const auto targets = lora_targets(model, options);
  std::vector<std::pair<LoraMatrix, LoraMatrix>> matrices;
  for (const auto& [path, layer] : targets) {
    const Tensor& weight = layer->weight;
    const TensorOptions beside{weight.dtype() == DType::f64 ? DType::f64 : DType::f32,
                               weight.device() == Device::meta ? Device::cpu : weight.device()};
    const int64_t inputs = layer->in_features();
    matrices.emplace_back(
        LoraMatrix(empty({options.r, inputs}, beside).copy_(default_init({options.r, inputs}, inputs)), options),
        LoraMatrix(zeros({layer->out_features(), options.r}, beside), options));
  }

  model.set_requires_grad(false);
  const DType dtype = computing_dtype(model, *targets[0].second);
  for (const auto& [path, module] : model.named_modules()) {
    if (is_below_any(path, options.modules_to_save)) train_copies(*module, dtype, matrices[0].first.restorers);
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    nn::Module& layer = *targets[i].second;
    const LoraMatrix& down = layer.add("lora_A", std::move(matrices[i].first));
    const LoraMatrix& up = layer.add("lora_B", std::move(matrices[i].second));
    layer.interception(kAddLora).adapter = std::bind_front(adapted, std::cref(down), std::cref(up));
    layer.train(layer.is_training());
  }
}

void ModuleSurgery::train_copies(nn::Module& module, DType dtype, std::vector<std::function<void()>>& restorers) {
  using Entry = nn::Module::Entry;
  const NoGrad no_grad;
  const std::list<Entry> originals = module.entries_;
  for (const Entry& entry : originals) {
    if (entry.quantized_columns > 0) {
      const Tensor rows = nn::dequantize(entry.tensor, entry.quantized_columns, dtype);
      replace_weight(module, entry.name, (entry.is_transposed ? rows.transpose(0, 1) : rows).contiguous(), true);
    } else if (entry.kind == nn::Module::Kind::parameter && entry.tensor.defined()) {
      replace_weight(module, entry.name, entry.tensor.clone(), true);
    }
  }
  restorers.emplace_back([&module, originals] {
    Tensor current;  // the model may have been converted since
    for (Entry original : originals) {
      Entry* place = module.find_entry(original.name);
      const bool is_weight = original.kind == nn::Module::Kind::parameter || original.quantized_columns > 0;
      if (place != nullptr && (!is_weight || !place->tensor.defined())) continue;
      if (place != nullptr) current = place->tensor;
      original.tensor = original.tensor.to(current.device());
      if (is_floating_point(original.tensor.dtype())) original.tensor = original.tensor.to(current.dtype());
      module.give_name(place != nullptr ? * place = original : module.entries_.emplace_back(original));
    }
  });
}

void ModuleSurgery::replace_weight(nn::Module& module, const std::string& name, const Tensor& values, bool trains) {
  nn::Module::Entry& entry = *module.find_entry(name);
  if (entry.quantized_columns > 0) {
    module.entries_.remove_if(
        [&](const auto& other) { return other.name == name + "_format" || other.name == kDtypeSample; });
  }
  entry.tensor = variable(values);
  entry.kind = nn::Module::Kind::parameter;
  entry.quantized_columns = 0;
  set_requires_grad(entry.tensor, trains);
  module.give_name(entry);
}

void ModuleSurgery::end_lora(nn::Module& model, bool merges) {
  const NoGrad no_grad;
  const Autocast off({.enabled = false});
  const std::vector<nn::Linear*> layers = adapted_layers(model);
  check(!layers.empty(), merges ? "merge_lora" : "remove_lora", "the model has no adapters");
  const DType dtype = computing_dtype(model, *layers[0]);
  for (nn::Linear* layer : layers) {
    if (merges) {
      const LoraMatrix& down = layer->get_submodule<LoraMatrix>("lora_A");
      const Tensor& up = layer->get_submodule<LoraMatrix>("lora_B").weight;
      const bool is_quantized = quantized_columns(*layer, layer->weight) > 0;
      const DType own = is_quantized ? dtype : layer->weight.dtype();
      const auto as_stored = [&](const Tensor& rows) { return layer->is_transposed() ? rows.transpose(0, 1) : rows; };
      const Tensor rows = is_quantized ? nn::dequantize(layer->weight, layer->in_features()) : as_stored(layer->weight);
      const auto wide = [&](const Tensor& matrix) { return matrix.to(widened(own)); };
      const Tensor merged = addmm(wide(rows), wide(up), wide(down.weight), {.alpha = down.scale()});
      replace_weight(*layer, "weight", as_stored(merged).to(own).contiguous(), layer->weight.requires_grad());
    } else {
      for (const auto& restore : layer->get_submodule<LoraMatrix>("lora_A").restorers) restore();
    }
    nn::Module& module = *layer;
    module.interception_->adapter = nullptr;
    std::erase_if(module.children_,
                  [](const auto& child) { return child.first == "lora_A" || child.first == "lora_B"; });
  }
}

void nn::add_lora(Module& model, const LoraOptions& options) {
  check(options.r > 0, kAddLora, "r must be positive, got ", options.r);
  check(std::isfinite(options.lora_alpha), kAddLora, "lora_alpha must be finite");
  check_probability(kAddLora, options.lora_dropout);
  ModuleSurgery::add_lora(model, options);
}

void nn::merge_lora(Module& model) { ModuleSurgery::end_lora(model, true); }
void nn::remove_lora(Module& model) { ModuleSurgery::end_lora(model, false); }

std::optional<nn::LoraOptions> nn::lora_options(const Module& model) {
  std::optional<LoraOptions> options;
  for (const auto& [path, module] : model.named_modules()) {
    const auto* matrix = dynamic_cast<const LoraMatrix*>(module);
    if (matrix == nullptr) continue;
    if (!options) options = matrix->options;
    check(matrix->options == options, "lora_options", "parts of the model have adapters with different options");
  }
  return options;
}

StateDict nn::lora_state_dict(const Module& model) {
  std::vector<std::string> names = lora_options(model).value_or(LoraOptions()).modules_to_save;
  names.insert(names.end(), {"lora_A", "lora_B"});
  StateDict state = model.state_dict();
  std::erase_if(state, [&](const auto& entry) { return !is_below_any(entry.first, names); });
  return state;
}

}  // namespace ebb
