#pragma once

// BERT and RoBERTa. They differ in how they count positions, and in where their classifiers' first layer is.

#include <ebb/models/architectures/common.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::detail::models {

struct BertConfig {
  explicit BertConfig(const Settings& config) : json(config) {
    json.allow_only("position_embedding_type", "absolute");
    json.allow_only("is_decoder", false);
    json.allow_only("is_causal", false);
    expect(padding >= 0 && padding < vocabulary && context_length > 0, "the setting pad_token_id cannot be ", padding);
  }

  const Settings& json;
  bool is_roberta = architecture_of(json, {"bert", "roberta", "xlm-roberta"}) != "bert";
  int64_t vocabulary = json.size("vocab_size", is_roberta ? 50'265 : 30'522, kMostRows);
  int64_t padding = json.integer("pad_token_id", is_roberta ? 1 : 0);
  int64_t positions = json.size("max_position_embeddings", 512, kMostRows);
  int64_t context_length = is_roberta ? positions - padding - 1 : positions;
  int64_t token_types = json.size("type_vocab_size", 2);
  int64_t layers = json.size("num_hidden_layers", 12, kMostLayers);
  int64_t features = json.size("hidden_size", 768);
  int64_t inner = json.size("intermediate_size", 3072);
  int64_t head_size = features / heads_of(json, "num_attention_heads", 12, features);
  nn::LayerNormOptions norm_options{.eps = json.number("layer_norm_eps", 1e-12)};
  double dropout = json.number("hidden_dropout_prob", 0.1);
  double attention_dropout = json.number("attention_probs_dropout_prob", 0.1);
  Activation activation = activation_of(json, "hidden_act", "gelu");
};

/// Sequences of one length. The layers take the tokens of several such batches as the rows of one matrix, so texts of
/// mixed lengths need no padding.
struct BertBatch {
  /// [sequences, length]. The types may be undefined.
  Tensor ids, types{};
  /// bool [sequences, 1, 1, length], if there is padding.
  Tensor mask{};
};
using BertBatches = std::vector<BertBatch>;

/// Joins what `rows_of(batch, own)` gives for each batch. `own(rows)` is its part of a matrix, as [sequences, length,
/// ...].
template <class RowsOf>
Tensor join_batches(const BertBatches& batches, const RowsOf& rows_of) {
  Tensors parts;
  int64_t first = 0;
  for (const BertBatch& batch : batches) {
    const auto own = [&](const Tensor& rows) {
      return rows.slice(0, first, first + batch.ids.numel()).unflatten(0, batch.ids.shape());
    };
    parts.push_back(rows_of(batch, own));
    first += batch.ids.numel();
  }
  return parts.size() == 1 ? parts[0] : cat(parts);
}

/// Holds layers under a name, as transformers does.
struct Group : nn::Module {
  using Module::add;
};

class BertEmbeddings : public nn::Module {
 public:
  explicit BertEmbeddings(const BertConfig& c)
      : words_(add("word_embeddings", nn::Embedding(c.vocabulary, c.features, {c.padding}))),
        padding_position_(c.is_roberta ? std::optional(c.padding) : std::nullopt),
        positions_(add("position_embeddings", nn::Embedding(c.positions, c.features, {padding_position_}))),
        types_(add("token_type_embeddings", nn::Embedding(c.token_types, c.features))),
        norm_(add("LayerNorm", nn::LayerNorm(c.features, c.norm_options))),
        dropout_(add("dropout", nn::Dropout(c.dropout))) {}

  Tensor operator()(const BertBatch& batch) const {
    const Tensor types = batch.types.defined() ? batch.types : zeros({1}, {DType::i64, batch.ids.device()});
    return dropout_(norm_(words_(batch.ids) + types_(types) + positions_(positions_of(batch.ids, batch.mask))));
  }
  const Tensor& norm_weight() const { return norm_.weight; }

 private:
  /// Neither counts padding on the left. RoBERTa knows that by its id, and counts on from there.
  Tensor positions_of(const Tensor& ids, const Tensor& mask) const {
    if (!padding_position_) {
      const Tensor columns = arange(ids.size(1), {.device = ids.device()});
      return mask.defined() ? maximum(columns - argmax(mask.flatten(1).to(DType::i32), 1, {.keepdim = true}), 0)
                            : columns;
    }
    const Tensor is_token = ids != *padding_position_;
    return cumsum(is_token, 1) * is_token + *padding_position_;
  }

  nn::Embedding& words_;
  std::optional<int64_t> padding_position_;
  nn::Embedding &positions_, &types_;
  nn::LayerNorm& norm_;
  nn::Dropout& dropout_;
};

class BertSelfAttention : public nn::Module {
 public:
  explicit BertSelfAttention(const BertConfig& c)
      : query_(add("query", nn::Linear(c.features, c.features))),
        key_(add("key", nn::Linear(c.features, c.features))),
        value_(add("value", nn::Linear(c.features, c.features))),
        head_size_(c.head_size),
        dropout_(c.attention_dropout) {}

  Tensor operator()(const Tensor& x, const BertBatches& batches) const {
    const std::array rows{query_(x), key_(x), value_(x)};
    return join_batches(batches, [&](const BertBatch& batch, const auto& own) {
      const auto heads = [&](size_t i) { return split_heads(own(rows[i]), head_size_); };
      const nn::AttentionOptions options{.attn_mask = batch.mask, .dropout_p = is_training() ? dropout_ : 0};
      return merge_heads(nn::scaled_dot_product_attention(heads(0), heads(1), heads(2), options)).flatten(0, 1);
    });
  }

 private:
  nn::Linear &query_, &key_, &value_;
  int64_t head_size_;
  double dropout_;
};

/// Ends both halves of a layer.
class BertOutput : public nn::Module {
 public:
  BertOutput(const BertConfig& c, int64_t inputs)
      : dense_(add("dense", nn::Linear(inputs, c.features))),
        norm_(add("LayerNorm", nn::LayerNorm(c.features, c.norm_options))),
        dropout_(add("dropout", nn::Dropout(c.dropout))) {}

  Tensor operator()(const Tensor& x, const Tensor& residual) const { return norm_(dropout_(dense_(x)) + residual); }

 private:
  nn::Linear& dense_;
  nn::LayerNorm& norm_;
  nn::Dropout& dropout_;
};

class BertLayer : public nn::Module {
 public:
  explicit BertLayer(const BertConfig& c)
      : attention_(add("attention", Group()).add("self", BertSelfAttention(c))),
        attention_output_(get_submodule<Group>("attention").add("output", BertOutput(c, c.features))),
        intermediate_(add("intermediate", Group()).add("dense", nn::Linear(c.features, c.inner))),
        output_(add("output", BertOutput(c, c.inner))),
        activation_(c.activation) {}

  Tensor operator()(Tensor x, const BertBatches& batches) const {
    x = attention_output_(attention_(x, batches), x);
    return output_(activation_(intermediate_(x)), x);
  }

 private:
  BertSelfAttention& attention_;
  BertOutput& attention_output_;
  nn::Linear& intermediate_;
  BertOutput& output_;
  Activation activation_;
};

/// The layers of transformers' BertModel. They belong to a module, which may be the model itself.
class Bert {
 public:
  /// `add(name, layer)` gives a layer to its owner.
  template <class Add>
  Bert(const BertConfig& c, bool has_pooler, const Add& add)
      : embeddings_(add("embeddings", BertEmbeddings(c))),
        layers_(
            add("encoder", Group()).add("layer", nn::ModuleList<BertLayer>(c.layers, [&] { return BertLayer(c); }))),
        pooler_(has_pooler ? &add("pooler", Group()).add("dense", nn::Linear(c.features, c.features)) : nullptr),
        features_(c.features) {}

  /// [tokens, features].
  Tensor operator()(const BertBatches& batches) const {
    Tensor x = join_batches(
        batches, [&](const BertBatch& batch, const auto& /*own*/) { return embeddings_(batch).flatten(0, 1); });
    for (const BertLayer& layer : layers_) x = layer(x, batches);
    return x;
  }
  const nn::Linear* pooler() const { return pooler_; }
  int64_t features() const { return features_; }
  const Tensor& norm_weight() const { return embeddings_.norm_weight(); }

 private:
  BertEmbeddings& embeddings_;
  nn::ModuleList<BertLayer>& layers_;
  const nn::Linear* pooler_;
  int64_t features_;
};

}  // namespace ebb::detail::models
