#include <ebb/nn/deep_copy.hpp>
#include <ebb/nn/dropout.hpp>
#include <ebb/nn/init.hpp>
#include <ebb/nn/transformer.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

using LayerOptions = TransformerEncoderLayerOptions;

MultiheadAttention make_attention(int64_t d_model, int64_t nhead, const LayerOptions& options) {
  check(static_cast<bool>(options.activation), "Transformer", "the activation is empty");
  return {d_model, nhead, {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

LayerNorm make_norm(int64_t d_model, const auto& options) {
  return LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias});
}

/// One call's way through the blocks of a layer.
struct ResidualStream {
  void add(const LayerNorm& norm, const std::function<Tensor(const Tensor&)>& block) {
    x = options.norm_first ? x + dropped(block(norm(x))) : norm(x + dropped(block(x)));
  }
  void add_feed_forward(const LayerNorm& norm, const Linear& up, const Linear& down) {
    add(norm, [&](const Tensor& h) { return down(dropped(options.activation(up(h)))); });
  }
  Tensor dropped(const Tensor& h) const { return dropout(h, {options.dropout, is_training}); }

  Tensor x;
  const LayerOptions& options;
  bool is_training;
};

template <class Layer>
ModuleList<Layer> copies_of(const Layer& layer, int64_t count, int64_t heads, const LayerOptions& options) {
  check(count >= 0, "Transformer", "the number of layers must not be negative, got ", count);
  check(layer.self_attn.in_proj_weight.dim() == 2, "Transformer",
        "the layer is quantized; quantize the whole stack instead");
  const auto make = [&] { return Layer(layer.self_attn.in_proj_weight.size(1), heads, options); };
  return {static_cast<size_t>(count), [&] { return deep_copy(layer, make); }};
}

LayerOptions layer_options(const TransformerOptions& all) {
  return {all.dim_feedforward, all.dropout,    all.activation, all.layer_norm_eps,
          all.batch_first,     all.norm_first, all.bias};
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerEncoderLayerOptions& options)
    : HookedModule(Arguments::several),
      self_attn(add("self_attn", make_attention(d_model, nhead, options))),
      linear1(add("linear1", Linear(d_model, options.dim_feedforward, {options.bias}))),
      linear2(add("linear2", Linear(options.dim_feedforward, d_model, {options.bias}))),
      norm1(add("norm1", make_norm(d_model, options))),
      norm2(add("norm2", make_norm(d_model, options))),
      heads_(nhead),
      options_(options) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& src, const TransformerEncoderLayerCall& masks) const {
  const MultiheadAttentionCall call{masks.src_key_padding_mask, false, masks.src_mask, true, masks.is_causal};
  const auto run = [&](const Tensor& x) {
    ResidualStream stream{x, options_, is_training()};
    stream.add(norm1, [&](const Tensor& h) { return self_attn(h, h, h, call).output; });
    stream.add_feed_forward(norm2, linear1, linear2);
    return stream.x;
  };
  return hooked(run, src);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerDecoderLayerOptions& options)
    : HookedModule(Arguments::several),
      self_attn(add("self_attn", make_attention(d_model, nhead, options))),
      multihead_attn(add("multihead_attn", make_attention(d_model, nhead, options))),
      linear1(add("linear1", Linear(d_model, options.dim_feedforward, {options.bias}))),
      linear2(add("linear2", Linear(options.dim_feedforward, d_model, {options.bias}))),
      norm1(add("norm1", make_norm(d_model, options))),
      norm2(add("norm2", make_norm(d_model, options))),
      norm3(add("norm3", make_norm(d_model, options))),
      heads_(nhead),
      options_(options) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& tgt, const Tensor& memory,
                                           const TransformerDecoderLayerCall& masks) const {
  const MultiheadAttentionCall own{masks.tgt_key_padding_mask, false, masks.tgt_mask, true, masks.tgt_is_causal};
  const MultiheadAttentionCall across{masks.memory_key_padding_mask, false, masks.memory_mask, true,
                                      masks.memory_is_causal};
  const auto run = [&](const Tensor& x) {
    ResidualStream stream{x, options_, is_training()};
    stream.add(norm1, [&](const Tensor& h) { return self_attn(h, h, h, own).output; });
    stream.add(norm2, [&](const Tensor& h) { return multihead_attn(h, memory, memory, across).output; });
    stream.add_feed_forward(norm3, linear1, linear2);
    return stream.x;
  };
  return hooked(run, tgt);
}

TransformerEncoder::TransformerEncoder(const TransformerEncoderLayer& layer, int64_t num_layers,
                                       std::optional<LayerNorm> last_norm)
    : HookedModule(Arguments::several),
      layers(add("layers", copies_of(layer, num_layers, layer.heads_, layer.options_))),
      norm(last_norm ? &add("norm", std::move(*last_norm)) : nullptr) {}

Tensor TransformerEncoder::operator()(const Tensor& src, const TransformerEncoderLayerCall& masks) const {
  const auto run = [&](Tensor x) {
    for (const TransformerEncoderLayer& layer : layers) x = layer(x, masks);
    return norm != nullptr ? (*norm)(x) : x;
  };
  return hooked(run, src);
}

TransformerDecoder::TransformerDecoder(const TransformerDecoderLayer& layer, int64_t num_layers,
                                       std::optional<LayerNorm> last_norm)
    : HookedModule(Arguments::several),
      layers(add("layers", copies_of(layer, num_layers, layer.heads_, layer.options_))),
      norm(last_norm ? &add("norm", std::move(*last_norm)) : nullptr) {}

Tensor TransformerDecoder::operator()(const Tensor& tgt, const Tensor& memory,
                                      const TransformerDecoderLayerCall& masks) const {
  const auto run = [&](Tensor x) {
    for (const TransformerDecoderLayer& layer : layers) x = layer(x, memory, masks);
    return norm != nullptr ? (*norm)(x) : x;
  };
  return hooked(run, tgt);
}

Transformer::Transformer(int64_t d_model, int64_t nhead, const TransformerOptions& options)
    : HookedModule(Arguments::several),
      encoder(add("encoder", TransformerEncoder({d_model, nhead, layer_options(options)}, options.num_encoder_layers,
                                                make_norm(d_model, options)))),
      decoder(add("decoder", TransformerDecoder({d_model, nhead, layer_options(options)}, options.num_decoder_layers,
                                                make_norm(d_model, options)))) {
  for (const Module* half : std::array<const Module*, 2>{&encoder, &decoder}) {
    for (const Tensor& parameter : half->parameters()) {
      if (parameter.dim() > 1) init::xavier_uniform_(parameter);
    }
  }
}

Tensor Transformer::operator()(const Tensor& src, const Tensor& tgt, const TransformerCall& masks) const {
  const auto run = [&](const Tensor& x) {
    return decoder(tgt, encoder(x, {masks.src_mask, masks.src_key_padding_mask, masks.src_is_causal}),
                   {masks.tgt_mask, masks.memory_mask, masks.tgt_key_padding_mask, masks.memory_key_padding_mask,
                    masks.tgt_is_causal, masks.memory_is_causal});
  };
  return hooked(run, src);
}

}  // namespace ebb::nn
