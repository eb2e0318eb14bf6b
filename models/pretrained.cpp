#include <ebb/models/detail/weights.hpp>
#include <ebb/nn/lora.hpp>
#include <ebb/tensor/safetensors.hpp>

namespace ebb::models {

using namespace detail;
using namespace detail::models;

namespace {

std::string torch_name_of(DType dtype) {
  if (dtype == DType::bf16) return "bfloat16";
  if (dtype == DType::f16) return "float16";
  return dtype == DType::f32 ? "float32" : "float64";
}

}  // namespace

void PretrainedModel::save_pretrained(const std::filesystem::path& folder) const {
  with_path("save_pretrained", folder, [&] {
    expect(!nn::lora_options(*this), "the model has adapters; call nn::merge_lora() first, or models::save_adapter()");
    std::error_code ignored;
    expect(!std::filesystem::exists(folder / "adapter_config.json", ignored),
           "the folder holds an adapter, which transformers would add to this model");
    const FileWeights weights = weights_to_save(*this);
    Json config = parse(files_, "config.json");
    config["torch_dtype"] = config["dtype"] = torch_name_of(dtype());
    if (weights.tensors.contains("lm_head.weight") || weights.has_ties)
      config["tie_word_embeddings"] = weights.has_ties;
    Files files = files_;
    files["config.json"] = config.dump(2) + '\n';
    make_folder(folder);
    save_safetensors(folder / "model.safetensors", weights.tensors, {.metadata = {{"format", "pt"}}});
    write_files(folder, files, kOptionalConfigs);
  });
}

void PretrainedModel::check_length(int64_t length) const {
  if (length > context_length_)
    refuse("a sequence of ", length, " tokens is past the model's context, which is ", context_length_);
}

}  // namespace ebb::models
