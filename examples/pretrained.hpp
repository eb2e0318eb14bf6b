#pragma once

// The options with which the examples choose a pretrained model.

#include <ebb/datasets/download.hpp>
#include <ebb/models/models.hpp>
#include <iostream>

#include "training.hpp"

namespace examples {

struct ModelChoice {
  void add_options(CLI::App& app) {
    app.add_option("model", name, "A folder, or a name on the Hugging Face Hub")->required();
    app.add_option("--dtype", dtype, "What the model computes in (default: that of its file)")
        ->transform(CLI::IsMember({"f32", "bf16", "f16"}, CLI::ignore_case));
    app.add_option("--bits", bits, "Quantize the weights")->check(CLI::IsMember({8, 4}));
    app.add_option("--threads", threads, "Of the CPU. The results do not depend on it");
    add_device_option(app);
  }

  /// After parsing. It fetches the model if that is needed.
  void prepare(const CLI::App& app) {
    set_num_threads(threads);
    options.device = chosen_device(app);
    options.bits = bits;
    const bool is_path = std::filesystem::exists(name) || name.starts_with('.') || name.starts_with('/');
    const auto announce = [last = std::string()](const std::string& file, int64_t /*received*/, int64_t total) mutable {
      if (std::exchange(last, file) != file) std::cerr << "fetching " << file << " (" << total / 1000 << " kB)\n";
    };
    folder = is_path ? std::filesystem::path(name) : datasets::download_model(name, {.progress = announce});
    if (dtype.empty()) dtype = stored_dtype();
    if (dtype != "f32") options.dtype = dtype == "bf16" ? DType::bf16 : DType::f16;
  }

  std::string name, dtype;
  std::optional<int> bits;
  int threads = get_num_threads();
  std::filesystem::path folder;
  models::LoadModelOptions options;

 private:
  std::string stored_dtype() const {
    std::filesystem::path file = folder / "model.safetensors";
    if (!std::filesystem::exists(file)) file += ".index.json";
    if (!std::filesystem::exists(file)) return "f32";  // loading will name the cause
    for (const auto& [weight, info] : list_safetensors(file)) {
      if (info.dtype == DType::bf16 || info.dtype == DType::f16) return info.dtype == DType::bf16 ? "bf16" : "f16";
    }
    return "f32";
  }
};

inline bool is_blank(std::string_view line) { return line.find_first_not_of(" \t") == std::string_view::npos; }

/// Calls `visit(line, its number)` for each line that is not blank.
template <class Visit>
void for_each_line(std::string_view text, const Visit& visit) {
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (!is_blank(line)) visit(line, number);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
}

}  // namespace examples
