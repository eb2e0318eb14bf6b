#pragma once

#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <string>

namespace ebb::datasets {

/// Texts with a class for each.
struct LabelledTexts {
  /// UTF-8.
  std::vector<std::string> texts;
  /// i64 [texts].
  Tensor labels;
};

/// What imdb() gives.
struct Reviews {
  LabelledTexts train;
  LabelledTexts test;
  std::vector<std::string> classes{"neg", "pos"};
};

/// For imdb().
struct ImdbOptions {
  /// A name that iconv knows.
  std::string encoding = "UTF-8";
  /// Of all the texts.
  int64_t max_bytes = int64_t{1} << 32;
};

/// Reads the .txt files of train/neg, train/pos, test/neg and test/pos, from `folder` or up to two levels below it.
/// Each "<br />" becomes a line break.
Reviews imdb(const std::filesystem::path& folder, const ImdbOptions& options = {});

}  // namespace ebb::datasets
