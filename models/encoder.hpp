#pragma once

// BERT and RoBERTa. Their ids, masks and token types are integers [batch, length], as encode_batch() gives them.

#include <ebb/models/pretrained.hpp>
#include <ebb/models/tokenizer.hpp>
#include <ebb/nn/dropout.hpp>
#include <ebb/nn/linear.hpp>

namespace ebb::detail::models {
class Bert;
struct BertConfig;
}  // namespace ebb::detail::models

namespace ebb::models {

/// How a text's embedding is made of its tokens' states: their mean, the first one, or their maximum.
enum class Pooling : uint8_t { mean, cls, max };

/// For Encoder::embed(). The defaults are those in the folder's files for sentence-transformers.
struct EmbedOptions {
  /// Without such files, the mean.
  std::optional<Pooling> pooling{};
  /// To a length of 1. Without such files, false.
  std::optional<bool> normalize{};
  /// A text with more tokens is cut. Without such files, the limit is the tokenizer's or the model's. Ids are never
  /// cut.
  std::optional<int64_t> max_length{};
};

/// A model that gives a state for each token, and an embedding for each text.
class Encoder : public PretrainedModel {
 public:
  /// The last layer's states [batch, length, features].
  [[nodiscard]] Tensor operator()(const Tensor& input_ids, const Tensor& attention_mask = {},
                                  const Tensor& token_type_ids = {}) const;
  /// Embeddings [batch, features], with gradients.
  [[nodiscard]] Tensor embed(const EncodedBatch& batch, const EmbedOptions& options = {}) const;
  /// Embeddings [texts, features] of any number of texts, in f32 and without gradients. This is the faster way, since
  /// it computes no padding.
  [[nodiscard]] Tensor embed(const Tokenizer& tokenizer, const std::vector<std::string>& texts,
                             const EmbedOptions& options = {}) const;

 private:
  friend Encoder load_encoder(const std::filesystem::path& folder, const LoadModelOptions& options);

  Encoder(const std::map<std::string, std::string>& files, const detail::models::BertConfig& config, bool has_pooler);
  const Tensor& some_parameter() const override;
  [[nodiscard]] Tensor pooled(const Tensor& states, const Tensor& attention_mask, const EmbedOptions& options) const;

  std::shared_ptr<const detail::models::Bert> bert_;
  EmbedOptions defaults_;
};

/// Loads a BERT or a RoBERTa in evaluation mode, without any head that the file has.
[[nodiscard]] Encoder load_encoder(const std::filesystem::path& folder, const LoadModelOptions& options = {});

/// For load_classifier(). The first three are those of LoadModelOptions.
struct LoadClassifierOptions {
  DType dtype = DType::f32;
  Device device = Device::cpu;
  std::optional<int> bits{};
  /// Gives the model a new, random head for these classes. By default the file's head is loaded.
  std::vector<std::string> labels{};
};

/// An encoder with a head that classifies a whole text, or a pair of texts.
class Classifier : public PretrainedModel {
 public:
  /// The logits [batch, labels].
  [[nodiscard]] Tensor operator()(const Tensor& input_ids, const Tensor& attention_mask = {},
                                  const Tensor& token_type_ids = {}) const;
  const std::vector<std::string>& labels() const { return labels_; }
  bool has_new_head() const { return has_new_head_; }

 private:
  friend Classifier load_classifier(const std::filesystem::path& folder, const LoadClassifierOptions& options);

  Classifier(const std::map<std::string, std::string>& files, const detail::models::BertConfig& config,
             std::vector<std::string> labels);
  const Tensor& some_parameter() const override;

  std::shared_ptr<const detail::models::Bert> bert_;
  std::vector<std::string> labels_;
  const nn::Dropout* dropout_;
  const nn::Linear *dense_, *output_;
  bool has_new_head_ = false;
};

/// Loads transformers' BertForSequenceClassification or its RoBERTa twin, in evaluation mode.
[[nodiscard]] Classifier load_classifier(const std::filesystem::path& folder,
                                         const LoadClassifierOptions& options = {});

}  // namespace ebb::models
