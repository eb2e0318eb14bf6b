#pragma once

// GPT-2. Its linear layers store their weights as [in, out].

#include <cmath>
#include <ebb/models/architectures/decoder.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::detail::models {

struct Gpt2Config {
  explicit Gpt2Config(const Settings& config) : json(config) { json.allow_only("is_causal", true); }

  /// transformers also takes the names that its other models have.
  const char* key(const char* own, const char* usual) const { return json.has(usual) ? usual : own; }

  const Settings& json;
  int64_t vocabulary = json.size("vocab_size", 50'257, kMostRows);
  int64_t context_length = json.size(key("n_positions", "max_position_embeddings"), 1024, kMostRows);
  int64_t layers = json.size(key("n_layer", "num_hidden_layers"), 12, kMostLayers);
  int64_t features = json.size(key("n_embd", "hidden_size"), 768);
  int64_t inner = json.size("n_inner", 4 * features);
  int64_t head_size = features / heads_of(json, key("n_head", "num_attention_heads"), 12, features);
  double scale = json.flag("scale_attn_weights", true) ? 1 / std::sqrt(static_cast<double>(head_size)) : 1;
  bool scales_by_layer = json.flag("scale_attn_by_inverse_layer_idx", false);
  nn::LayerNormOptions norm_options{.eps = json.number("layer_norm_epsilon", 1e-5)};
  double embedding_dropout = json.number("embd_pdrop", 0.1);
  double attention_dropout = json.number("attn_pdrop", 0.1);
  double residual_dropout = json.number("resid_pdrop", 0.1);
  Activation activation = activation_of(json, "activation_function", "gelu_new");
};

class Gpt2Attention : public nn::Module {
 public:
  Gpt2Attention(const Gpt2Config& c, size_t layer)
      : c_attn_(add("c_attn", nn::Linear(c.features, 3 * c.features, {.transposed = true}))),
        c_proj_(add("c_proj", nn::Linear(c.features, c.features, {.transposed = true}))),
        head_size_(c.head_size),
        scale_(c.scales_by_layer ? c.scale / static_cast<double>(layer + 1) : c.scale),
        dropout_(c.attention_dropout) {}

  Tensor operator()(const Tensor& x, DecoderCall& call) const {
    const Tensors parts = chunk(split_heads(c_attn_(x), head_size_), 3, 1);
    return c_proj_(
        call.attend(parts[0], {parts[1], parts[2]}, {.dropout_p = is_training() ? dropout_ : 0, .scale = scale_}));
  }

 private:
  nn::Linear &c_attn_, &c_proj_;
  int64_t head_size_;
  double scale_, dropout_;
};

class Gpt2Mlp : public nn::Module {
 public:
  explicit Gpt2Mlp(const Gpt2Config& c)
      : c_fc_(add("c_fc", nn::Linear(c.features, c.inner, {.transposed = true}))),
        c_proj_(add("c_proj", nn::Linear(c.inner, c.features, {.transposed = true}))),
        activation_(c.activation) {}

  Tensor operator()(const Tensor& x) const { return c_proj_(activation_(c_fc_(x))); }

 private:
  nn::Linear &c_fc_, &c_proj_;
  Activation activation_;
};

class Gpt2Block : public nn::Module {
 public:
  Gpt2Block(const Gpt2Config& c, size_t layer)
      : ln_1_(add("ln_1", nn::LayerNorm(c.features, c.norm_options))),
        attention_(add("attn", Gpt2Attention(c, layer))),
        ln_2_(add("ln_2", nn::LayerNorm(c.features, c.norm_options))),
        mlp_(add("mlp", Gpt2Mlp(c))),
        dropout_(add("dropout", nn::Dropout(c.residual_dropout))) {}

  Tensor operator()(Tensor x, DecoderCall& call) const {
    x = x + dropout_(attention_(ln_1_(x), call));
    return x + dropout_(mlp_(ln_2_(x)));
  }

 private:
  nn::LayerNorm& ln_1_;
  Gpt2Attention& attention_;
  nn::LayerNorm& ln_2_;
  Gpt2Mlp& mlp_;
  nn::Dropout& dropout_;
};

class Gpt2 : public Decoder {
 public:
  static constexpr const char *kName = "transformer", *kEmbeddings = "transformer.wte.weight";

  explicit Gpt2(const Settings& config) : Gpt2(Gpt2Config(config)) {}

  Tensor operator()(const Tensor& ids, DecoderCall& call) const override {
    Tensor x = dropout_(wte_(ids) + wpe_(call.positions));
    for (const Gpt2Block& block : blocks_) x = block(x, call);
    return ln_f_(x);
  }
  const Tensor& embeddings() const override { return wte_.weight; }
  const Tensor& last_norm() const override { return ln_f_.weight; }

  int64_t context_length;

 private:
  explicit Gpt2(const Gpt2Config& c)
      : context_length(c.context_length),
        wte_(add("wte", nn::Embedding(c.vocabulary, c.features))),
        wpe_(add("wpe", nn::Embedding(c.context_length, c.features))),
        dropout_(add("drop", nn::Dropout(c.embedding_dropout))),
        blocks_(add("h", nn::ModuleList<Gpt2Block>())),
        ln_f_(add("ln_f", nn::LayerNorm(c.features, c.norm_options))) {
    while (std::ssize(blocks_) < c.layers) blocks_.append(Gpt2Block(c, blocks_.size()));
  }

  nn::Embedding &wte_, &wpe_;
  nn::Dropout& dropout_;
  nn::ModuleList<Gpt2Block>& blocks_;
  nn::LayerNorm& ln_f_;
};

}  // namespace ebb::detail::models
