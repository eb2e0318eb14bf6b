#include <ebb/autograd/variable.hpp>
#include <ebb/nn/detail/interception.hpp>
#include <ebb/nn/detail/quantized_weight.hpp>
#include <ebb/nn/embedding.hpp>
#include <ebb/nn/quantize.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb {

using namespace detail;

namespace {

constexpr std::string_view kQuantize = "quantize";
constexpr int64_t kQuantizedVersion = 1;

void check_bits(int bits) { check(bits == 8 || bits == 4, kQuantize, "bits must be 8 or 4, got ", bits); }

/// A few rows at a time, so that halves are never widened as a whole.
Tensor blocks_of(const Tensor& weight, int bits, std::string_view name) {
  constexpr int64_t kPartSize = int64_t{1} << 18;
  const NoGrad no_grad;
  const Shape shape{weight.size(0), ceil_div(weight.size(1), kBlockValues), block_bytes(bits)};
  if (weight.device() == Device::meta) return empty(shape, {DType::i8, Device::meta});
  refuse_while_frozen(kQuantize);
  const Tensor blocks = empty(shape, {DType::i8});
  const int64_t rows = ceil_div(kPartSize, weight.size(1));
  for (int64_t row = 0; row < weight.size(0); row += rows) {
    const Tensor values = weight.slice(0, row, row + rows).to(Device::cpu).to(DType::f32).contiguous();
    check(round_to_blocks(values, blocks.slice(0, row, row + rows)), kQuantize, name,
          " has a value that is not finite, or is too large for a scale in f16");
  }
  return blocks.to(weight.device());
}

bool is_within(const std::string& name, const std::string& outer) {
  return name == outer || name.starts_with(outer + ".");
}

bool is_embedding(const nn::Module& module) { return dynamic_cast<const nn::Embedding*>(&module) != nullptr; }

}  // namespace

void ModuleSurgery::quantize(nn::Module& model, const nn::QuantizeOptions& options) {
  using Module = nn::Module;
  struct Use {
    Module* module;
    Module::Entry* entry;
    std::string name;
  };
  struct Weight {
    std::vector<Use> uses{};  // more than one if it is tied
    bool is_wanted = true;
    int64_t columns = 0;
    Tensor blocks{}, format{}, sample{};
  };
  for (const std::string& name : options.exclude) model.submodule(kQuantize, name);
  model.all_entries();  // which refuses a layer that was never added
  std::map<const TensorImpl*, Weight> weights;
  for (const auto& [path, module] : model.named_modules()) {
    const bool is_excluded = std::ranges::any_of(options.exclude, std::bind_front(is_within, path));
    for (Module::Entry& entry : module->entries_) {
      if (entry.kind == Module::Kind::derived || !entry.tensor.defined()) continue;
      const std::string name = path.empty() ? entry.name : path + "." + entry.name;
      check(entry.quantized_columns == 0 || is_excluded || entry.tensor.size(2) == block_bytes(options.bits), kQuantize,
            name, " is already quantized, to another number of bits");
      Weight& weight = weights[&impl(entry.tensor)];
      weight.uses.push_back({module, &entry, name});
      weight.is_wanted &= !is_excluded && entry.is_quantizable && entry.kind == Module::Kind::parameter &&
                          entry.is_transposed == weight.uses[0].entry->is_transposed && entry.tensor.dim() == 2 &&
                          entry.tensor.numel() > 0 && is_floating_point(entry.tensor.dtype());
    }
  }
  std::erase_if(weights, [](const auto& weight) { return !weight.second.is_wanted; });

  // All that can fail comes before any change.
  for (auto& [identity, weight] : weights) {
    const auto& [module, entry, name] = weight.uses[0];
    check(identity->optimizer.expired(), kQuantize, "an optimizer has already taken ", name,
          ", which would no longer train; make the optimizer afterwards");
    for (const Use& use : weight.uses) {
      use.module->check_name(use.entry->name + "_format");
      use.module->check_name(std::string(kDtypeSample));
    }
    const Tensor rows = entry->tensor.detach().transpose(0, static_cast<int>(entry->is_transposed));
    weight.blocks = blocks_of(rows, options.bits, name);
    weight.columns = rows.size(1);
    weight.format = tensor<int64_t>({kQuantizedVersion, options.bits, weight.columns});
    const Device device = entry->tensor.device();
    weight.sample = zeros({}, {entry->tensor.dtype(), device == Device::meta ? Device::cpu : device});
  }
  // A layer outside the model that is tied to a weight keeps the old tensor.
  for (const auto& [identity, weight] : weights) {
    for (const auto& [module, entry, name] : weight.uses) {
      *entry = {entry->name, weight.blocks, Module::Kind::constant, false, weight.columns, true, entry->is_transposed};
      module->give_name(*entry);
      module->entries_.push_back({entry->name + "_format", weight.format, Module::Kind::format});
      if (is_embedding(*module))
        module->entries_.push_back({std::string(kDtypeSample), weight.sample, Module::Kind::constant});
    }
  }
}

void nn::quantize(Module& model, const QuantizeOptions& options) {
  check_bits(options.bits);
  ModuleSurgery::quantize(model, options);
}

Tensor nn::quantize(const Tensor& weight, const QuantizeOptions& options) {
  check_bits(options.bits);
  check(options.exclude.empty(), kQuantize, "a single matrix has no submodules to exclude");
  check_floating_point(kQuantize, weight.dtype());
  check(weight.dim() == 2 && weight.numel() > 0, kQuantize, "expected a matrix with elements, got shape ",
        weight.shape());
  return blocks_of(weight, options.bits, "the weight");
}

Tensor nn::dequantize(const Tensor& weight, int64_t columns, DType dtype) {
  check(is_quantized(weight), Dequantize::name, "expected i8 [rows, blocks, 34 or 18], got ", weight.dtype(),
        weight.shape());
  check(has_columns(weight, columns), Dequantize::name, "rows of ", weight.size(1), " blocks of 32 cannot have ",
        columns, " columns");
  check_floating_point(Dequantize::name, dtype);
  Tensor values = allocate({weight.size(0), columns}, dtype, weight.device());
  dispatch(Dequantize{}, {weight.contiguous()}, {values});
  return values;
}

}  // namespace ebb
