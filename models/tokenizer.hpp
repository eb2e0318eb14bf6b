#pragma once

#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <functional>
#include <string>

namespace ebb::detail::models {
class Pipeline;
}

namespace ebb::models {

/// For Tokenizer::encode().
struct EncodeOptions {
  /// Adds what the file puts around a text, such as [CLS] and [SEP].
  bool add_special_tokens = true;
  /// Cuts the end of the text off, so that there are at most so many ids with the special tokens.
  std::optional<int64_t> max_length{};
  /// Reads a special token's name in the text as ordinary letters. Set it for text that you do not trust.
  bool split_special_tokens = false;
};

/// Where the padding of a batch goes.
enum class PaddingSide : uint8_t { right, left };

/// For Tokenizer::encode_batch(). The first three are those of EncodeOptions.
struct EncodeBatchOptions {
  bool add_special_tokens = true;
  /// Of a pair, the longer text is cut first.
  std::optional<int64_t> max_length{};
  bool split_special_tokens = false;
  /// A second text for each, as for a model that judges a question and an answer together.
  std::vector<std::string> text_pairs{};
  PaddingSide padding_side = PaddingSide::right;
  Device device = Device::cpu;
};

/// Each is i64 [texts, the longest length].
struct EncodedBatch {
  Tensor input_ids;
  /// 1 for a token, and 0 for padding.
  Tensor attention_mask;
  /// Which text of a pair a token belongs to, if the model tells them apart.
  Tensor token_type_ids;
};

/// For Tokenizer::decode() and DecodeStream.
struct DecodeOptions {
  bool skip_special_tokens = true;
};

/// Turns UTF-8 text into a model's ids, and back. Copies share one vocabulary, and threads may use it at once.
class Tokenizer {
 public:
  std::vector<int64_t> encode(std::string_view text, const EncodeOptions& options = {}) const;
  [[nodiscard]] EncodedBatch encode_batch(const std::vector<std::string>& texts,
                                          const EncodeBatchOptions& options = {}) const;
  /// The result is always UTF-8, with U+FFFD for a broken character. An id past the vocabulary gives nothing, since
  /// many models have a few more outputs than tokens.
  std::string decode(const std::vector<int64_t>& ids, const DecodeOptions& options = {}) const;

  /// One more than the largest id.
  int64_t vocab_size() const;
  /// A token is spelled as in the file, such as "Ġthe".
  std::optional<int64_t> token_to_id(std::string_view token) const;
  std::optional<std::string> id_to_token(int64_t id) const;
  /// The tokens that begin and end a text.
  std::optional<int64_t> bos_token_id() const;
  std::optional<int64_t> eos_token_id() const;
  /// Without a token for padding, it is the one that ends a text, or else 0.
  int64_t pad_token_id() const;

  /// Writes the files that it was loaded from.
  void save_pretrained(const std::filesystem::path& folder) const;

 private:
  friend class DecodeStream;
  friend Tokenizer load_tokenizer(const std::filesystem::path& path);

  explicit Tokenizer(std::shared_ptr<const detail::models::Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

  std::shared_ptr<const detail::models::Pipeline> pipeline_;
};

/// Reads the tokenizer.json in a model's folder, or that file itself.
[[nodiscard]] Tokenizer load_tokenizer(const std::filesystem::path& path);

/// Decodes ids as they come. Its pieces are whole characters, and together they are what decode() gives.
class DecodeStream {
 public:
  explicit DecodeStream(const Tokenizer& tokenizer, const DecodeOptions& options = {});

  /// The text that these ids complete, which may be none.
  std::string step(int64_t id) { return step(std::vector{id}); }
  std::string step(const std::vector<int64_t>& ids);
  /// What is still held back. The next id then starts a new text.
  std::string finish();

 private:
  std::string run(std::vector<std::string> tokens, bool is_end);

  std::shared_ptr<const detail::models::Pipeline> pipeline_;
  DecodeOptions options_;
  std::vector<std::function<void(std::vector<std::string>&, bool)>> stages_;
};

}  // namespace ebb::models
