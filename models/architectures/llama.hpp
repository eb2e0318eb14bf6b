#pragma once

// Llama, which SmolLM2 is too. Qwen2 adds biases to the queries, keys and values, and Qwen3 normalizes each head.

#include <ebb/models/architectures/decoder.hpp>
#include <ebb/models/architectures/rotary.hpp>

namespace ebb::detail::models {

struct LlamaConfig {
  explicit LlamaConfig(const Settings& config) : json(config) {
    json.allow_only("is_causal", true);
    if (is_qwen) json.allow_only("use_sliding_window", false);
    if (json.has("layer_types")) json.allow_only("layer_types", std::vector<std::string>(layers, "full_attention"));
  }

  const Settings& json;
  std::string type = json.text("model_type");
  bool is_qwen = type != "llama";
  int64_t vocabulary = json.size("vocab_size", is_qwen ? 151'936 : 32'000, kMostRows);
  std::optional<int64_t> padding =
      json.has("pad_token_id") ? std::optional(json.integer("pad_token_id")) : std::nullopt;
  int64_t context_length = json.size("max_position_embeddings", is_qwen ? 32'768 : 2048, kMostRows);
  int64_t layers = json.size("num_hidden_layers", 32, kMostLayers);
  int64_t features = json.size("hidden_size", 4096);
  int64_t inner = json.size("intermediate_size", is_qwen ? 22'016 : 11'008);
  int64_t heads = json.size("num_attention_heads", 32);
  int64_t key_heads = heads_of(json, "num_key_value_heads", heads, heads);
  int64_t head_size = json.size("head_dim", type == "qwen3" ? 128 : features / heads, 4096);
  nn::LinearOptions output_options{.bias = type != "qwen2" && json.flag("attention_bias", false)};
  nn::LinearOptions head_options{.bias = type == "qwen2" || output_options.bias};
  nn::LinearOptions mlp_options{.bias = !is_qwen && json.flag("mlp_bias", false)};
  nn::RMSNormOptions norm_options{.eps = json.number("rms_norm_eps", 1e-6)};
  double dropout = json.number("attention_dropout", 0);
  Activation activation = activation_of(json, "hidden_act", "silu");
};

class LlamaAttention : public nn::Module {
 public:
  explicit LlamaAttention(const LlamaConfig& c)
      : q_proj_(add("q_proj", nn::Linear(c.features, c.heads * c.head_size, c.head_options))),
        k_proj_(add("k_proj", nn::Linear(c.features, c.key_heads * c.head_size, c.head_options))),
        v_proj_(add("v_proj", nn::Linear(c.features, c.key_heads * c.head_size, c.head_options))),
        o_proj_(add("o_proj", nn::Linear(c.heads * c.head_size, c.features, c.output_options))),
        q_norm_(c.type == "qwen3" ? &add("q_norm", nn::RMSNorm(c.head_size, c.norm_options)) : nullptr),
        k_norm_(c.type == "qwen3" ? &add("k_norm", nn::RMSNorm(c.head_size, c.norm_options)) : nullptr),
        head_size_(c.head_size),
        dropout_(c.dropout) {}

  Tensor operator()(const Tensor& x, const Rotation& rotate, DecoderCall& call) const {
    const auto heads_by = [&](const nn::Linear& projection, const nn::RMSNorm* norm) {
      const Tensor heads = projection(x).unflatten(2, {-1, head_size_});
      return (norm != nullptr ? (*norm)(heads).to(heads.dtype()) : heads).transpose(1, 2);
    };
    const Tensor queries = rotate(heads_by(q_proj_, q_norm_));
    const KeysAndValues own{rotate(heads_by(k_proj_, k_norm_)), heads_by(v_proj_, nullptr)};
    return o_proj_(call.attend(queries, own, {.dropout_p = is_training() ? dropout_ : 0}));
  }

 private:
  nn::Linear &q_proj_, &k_proj_, &v_proj_, &o_proj_;
  const nn::RMSNorm *q_norm_, *k_norm_;
  int64_t head_size_;
  double dropout_;
};

class LlamaMlp : public nn::Module {
 public:
  explicit LlamaMlp(const LlamaConfig& c)
      : gate_proj_(add("gate_proj", nn::Linear(c.features, c.inner, c.mlp_options))),
        up_proj_(add("up_proj", nn::Linear(c.features, c.inner, c.mlp_options))),
        down_proj_(add("down_proj", nn::Linear(c.inner, c.features, c.mlp_options))),
        activation_(c.activation) {}

  Tensor operator()(const Tensor& x) const {
    const Tensor gate = activation_(gate_proj_(x));
    return down_proj_(gate * up_proj_(x));
  }

 private:
  nn::Linear &gate_proj_, &up_proj_, &down_proj_;
  Activation activation_;
};

class LlamaLayer : public nn::Module {
 public:
  explicit LlamaLayer(const LlamaConfig& c)
      : attention_(add("self_attn", LlamaAttention(c))),
        mlp_(add("mlp", LlamaMlp(c))),
        attention_norm_(add("input_layernorm", nn::RMSNorm(c.features, c.norm_options))),
        mlp_norm_(add("post_attention_layernorm", nn::RMSNorm(c.features, c.norm_options))) {}

  Tensor operator()(Tensor x, const Rotation& rotate, DecoderCall& call) const {
    x = x + attention_(attention_norm_(x), rotate, call);
    return x + mlp_(mlp_norm_(x));
  }

 private:
  LlamaAttention& attention_;
  LlamaMlp& mlp_;
  nn::RMSNorm &attention_norm_, &mlp_norm_;
};

class Llama : public Decoder {
 public:
  static constexpr const char *kName = "model", *kEmbeddings = "model.embed_tokens.weight";

  explicit Llama(const Settings& config) : Llama(LlamaConfig(config)) {}

  Tensor operator()(const Tensor& ids, DecoderCall& call) const override {
    Tensor x = embed_tokens_(ids);
    const Rotation rotate = rotary_.at(call.positions, x.dtype());
    for (const LlamaLayer& layer : layers_) x = layer(x, rotate, call);
    return norm_(x);
  }
  const Tensor& embeddings() const override { return embed_tokens_.weight; }
  const Tensor& last_norm() const override { return norm_.weight; }

  int64_t context_length;

 private:
  explicit Llama(const LlamaConfig& c)
      : context_length(c.context_length),
        rotary_(c.json, c.head_size, c.context_length),
        embed_tokens_(add("embed_tokens", nn::Embedding(c.vocabulary, c.features, {c.padding}))),
        layers_(add("layers", nn::ModuleList<LlamaLayer>(c.layers, [&] { return LlamaLayer(c); }))),
        norm_(add("norm", nn::RMSNorm(c.features, c.norm_options))) {}

  RotaryEmbedding rotary_;
  nn::Embedding& embed_tokens_;
  nn::ModuleList<LlamaLayer>& layers_;
  nn::RMSNorm& norm_;
};

}  // namespace ebb::detail::models
