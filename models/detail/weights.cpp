#include <ebb/models/detail/weights.hpp>
#include <ebb/nn/linear.hpp>
#include <ebb/nn/quantize.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <numeric>

namespace ebb::detail::models {

namespace fs = std::filesystem;

namespace {

/// In the order of transformers.
fs::path weights_in(const fs::path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::error_code ignored; fs::exists(folder / name, ignored)) return folder / name;
  }
  refuse("the folder has no model.safetensors. Ebb does not read pickled weights, such as pytorch_model.bin");
}

/// Between a layer's own layout and that of its quantized form, which has a row for each output.
Tensor with_rows_of_outputs(const nn::Module& model, const std::string& name, const Tensor& weight) {
  const auto* layer = dynamic_cast<const nn::Linear*>(&model.get_submodule(name.substr(0, name.rfind('.'))));
  return layer != nullptr && layer->is_transposed() ? weight.transpose(0, 1) : weight;
}

}  // namespace

WeightFile::WeightFile(const fs::path& folder, const std::function<std::string(std::string)>& rename)
    : path_(weights_in(folder)) {
  for (const auto& [name, info] : list_safetensors(path_)) {
    const std::string own = rename(name);
    expect(own.empty() || stored_.emplace(own, Stored{name, info}).second, "two weights stand for ", own);
  }
}

void WeightFile::leave_out(std::string_view prefix) {
  std::erase_if(stored_, [&](const auto& named) { return named.first.starts_with(prefix); });
}

Tensor WeightFile::read(const std::string& name) const {
  expect(has(name), "the weight ", name, " is missing");
  return load_safetensors(path_, {.names = {stored_.at(name).name}}).begin()->second;
}

void WeightFile::check_fit(const nn::Module& model) const {
  std::vector<std::string> problems;
  std::map<std::string, Stored> left = stored_;
  for (const auto& [name, parameter] : model.named_parameters()) {
    const auto found = left.extract(name);
    if (!found) {
      if (!supplied_.contains(name)) problems.push_back(name + " is missing");
    } else if (const TensorInfo& info = found.mapped().info; info.shape != parameter.shape()) {
      problems.push_back(text_of(name, " has the shape ", info.shape, " in place of ", parameter.shape()));
    } else if (!info.dtype || !is_floating_point(*info.dtype)) {
      problems.push_back(name + " is not floating-point");
    }
  }
  for (const auto& [name, stored] : left) problems.push_back(stored.name + " is not a weight of this model");
  if (problems.empty()) return;
  refuse("the weights do not fit config.json: ", problems[0],
         problems.size() > 1 ? text_of(", and ", problems.size() - 1, " more do not fit") : "");
}

/// A few at a time and the largest first, so that converting them adds little to the peak of memory.
void WeightFile::read_all(const std::function<void(const std::string&, const Tensor&)>& take) const {
  constexpr int64_t kGroupElements = int64_t{4} << 20;
  std::multimap<int64_t, std::string, std::greater<>> by_size;
  for (const auto& [name, stored] : stored_) {
    const Shape& shape = stored.info.shape;
    by_size.emplace(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()), name);
  }
  for (auto next = by_size.begin(); next != by_size.end();) {
    const auto first = next;
    LoadOptions group;
    for (int64_t elements = 0; next != by_size.end() && elements < kGroupElements; elements += next++->first)
      group.names.push_back(stored_.at(next->second).name);
    const StateDict tensors = load_safetensors(path_, group);
    for (auto own = first; own != next; ++own) take(own->second, tensors.at(stored_.at(own->second).name));
  }
}

void WeightFile::load_into(nn::Module& model, const ebb::models::LoadModelOptions& options) const {
  check_fit(model);
  model.to(options.dtype);
  nn::QuantizeOptions quantizing{.bits = options.bits.value_or(0)};
  for (const auto& [name, values] : supplied_) quantizing.exclude.push_back(name.substr(0, name.rfind('.')));
  if (options.bits) nn::quantize(model, quantizing);
  StateDict state = model.state_dict();
  const auto take = [&](const std::string& name, const Tensor& values) {
    Tensor& own = state.at(name);
    own = own.dtype() == DType::i8
              ? nn::quantize(with_rows_of_outputs(model, name, values), {.bits = quantizing.bits}).to(options.device)
              : values.to(options.dtype).to(options.device);
  };
  read_all(take);
  for (const auto& [name, values] : supplied_) take(name, values);
  std::erase_if(state, [](const auto& named) { return named.second.device() == Device::meta; });  // which are tied
  model.load_state_dict(state, {.assign = true});
  model.to(options.device);
  model.eval();
}

FileWeights weights_to_save(const ebb::models::PretrainedModel& model) {
  FileWeights result;
  for (const auto& [name, parameter] : model.named_parameters()) result.tensors[name] = parameter.detach();
  const StateDict state = model.state_dict();
  for (const auto& [name, buffer] : model.named_buffers()) {
    if (!state.contains(name + "_format")) continue;
    const auto columns = state.at(name + "_format")[2].item<int64_t>();
    result.tensors[name] = with_rows_of_outputs(model, name, nn::dequantize(buffer, columns, model.dtype()));
  }
  result.has_ties = state.contains("lm_head.weight") && !result.tensors.contains("lm_head.weight");
  return result;
}

}  // namespace ebb::detail::models
