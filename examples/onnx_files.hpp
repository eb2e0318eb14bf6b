#pragma once

#include <algorithm>
#include <cctype>
#include <ebb/onnx/onnx.hpp>

namespace examples {

/// In any letter case.
inline bool is_onnx(const std::filesystem::path& path) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(path.extension().string(), std::string_view(".onnx"), {}, lower);
}

/// For a classifier of batches of any size.
inline ebb::SaveOnnxOptions classifier_options() {
  return {.dynamic_axes = {{.input = 0, .axis = 0, .name = "batch"}},
          .input_names = {"images"},
          .output_names = {"logits"}};
}

}  // namespace examples
