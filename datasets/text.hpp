#pragma once

#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>

namespace ebb::datasets {

/// For load_text().
struct LoadTextOptions {
  /// A name that iconv knows, such as "UTF-16" or "WINDOWS-1252".
  std::string encoding = "UTF-8";
  /// A larger text is refused.
  int64_t max_bytes = int64_t{1} << 30;
};

/// A file or a pipe, gzipped or not, as UTF-8 without a byte order mark. Every line end becomes "\n".
std::string load_text(const std::filesystem::path& path, const LoadTextOptions& options = {});

/// The characters of UTF-8 text as an i32 vector, and the way back from a vector of integers.
[[nodiscard]] Tensor to_code_points(std::string_view text);
std::string from_code_points(const Tensor& points);

/// The words and punctuation marks of UTF-8 text, with Unicode's case folding and NFKC. An apostrophe within a word
/// stays in it. Each Chinese character and kana is a token by itself.
std::vector<std::string> tokenize(std::string_view text);

/// For from_texts().
struct VocabularyOptions {
  /// With the two special tokens.
  std::optional<int64_t> max_size{};
  int64_t min_count = 1;
};

/// For encode().
struct EncodeOptions {
  /// Cuts the end off, or pads it.
  std::optional<int64_t> length{};
};

/// Numbers for tokens.
class Vocabulary {
 public:
  /// The numbers of the two special tokens.
  static constexpr int64_t kPadding = 0;
  static constexpr int64_t kUnknown = 1;

  /// The tokens of these texts, the most frequent first.
  static Vocabulary from_texts(const std::vector<std::string>& texts, const VocabularyOptions& options = {});
  /// From what tokens() gave.
  explicit Vocabulary(std::vector<std::string> tokens);

  int64_t size() const { return std::ssize(tokens_); }
  /// "<pad>", "<unk>", then the others.
  const std::vector<std::string>& tokens() const { return tokens_; }
  /// kUnknown for a token that it lacks.
  int64_t index_of(const std::string& token) const;

  /// i64 [tokens].
  [[nodiscard]] Tensor encode(const std::vector<std::string>& tokens, const EncodeOptions& options = {}) const;
  /// Leaves out the padding.
  std::vector<std::string> decode(const Tensor& indices) const;

 private:
  std::vector<std::string> tokens_;
  std::unordered_map<std::string, int64_t> indices_;
};

}  // namespace ebb::datasets
