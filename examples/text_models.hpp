#pragma once

// Models that give, for tokens [batch, length], the logits [batch, length, vocabulary] of each next token.
// Their weights have the names of the PyTorch models in benchmarks/peers/workloads.py.

#include <ebb/ebb.hpp>

namespace examples {

using namespace ebb;

struct CharGru : nn::Module {
  CharGru(int64_t vocabulary, int64_t embedding, int64_t hidden)
      : embed(add("embed", nn::Embedding(vocabulary, embedding))),
        gru(add("gru", nn::GRU(embedding, hidden, {.num_layers = 2, .batch_first = true}))),
        head(add("head", nn::Linear(hidden, vocabulary))) {}

  Tensor operator()(const Tensor& tokens) const { return head(gru(embed(tokens)).output); }

  nn::Embedding& embed;
  nn::GRU& gru;
  nn::Linear& head;
};

struct Gpt : nn::Module {
  static constexpr int64_t kWidth = 128;
  static constexpr int64_t kHeads = 4;
  static constexpr int64_t kContext = 128;

  struct Block : nn::Module {
    explicit Block(int64_t width = kWidth, int64_t head_count = kHeads)
        : ln1(add("ln1", nn::LayerNorm(width))),
          qkv(add("qkv", nn::Linear(width, 3 * width))),
          proj(add("proj", nn::Linear(width, width))),
          ln2(add("ln2", nn::LayerNorm(width))),
          up(add("up", nn::Linear(width, 4 * width))),
          down(add("down", nn::Linear(4 * width, width))),
          num_heads(head_count) {}

    Tensor operator()(Tensor x) const {
      const Tensors heads = chunk(qkv(ln1(x)).unflatten(2, {3 * num_heads, -1}).transpose(1, 2), 3, 1);
      const Tensor attended = nn::scaled_dot_product_attention(heads[0], heads[1], heads[2], {.is_causal = true});
      x = x + proj(attended.transpose(1, 2).flatten(2));
      return x + down(nn::gelu(up(ln2(x)), {nn::GELUOptions::Approximate::tanh}));
    }

    nn::LayerNorm& ln1;
    nn::Linear& qkv;
    nn::Linear& proj;
    nn::LayerNorm& ln2;
    nn::Linear& up;
    nn::Linear& down;
    int64_t num_heads;
  };

  explicit Gpt(int64_t vocabulary)
      : embed(add("embed", nn::Embedding(vocabulary, kWidth))),
        position(add("position", nn::Embedding(kContext, kWidth))),
        blocks(add("blocks", nn::Sequential(Block(), Block(), Block(), Block()))),
        ln(add("ln", nn::LayerNorm(kWidth))),
        head(add("head", nn::Linear(kWidth, vocabulary))) {}

  Tensor operator()(const Tensor& tokens) const {
    return head(ln(blocks(embed(tokens) + position.weight.slice(0, 0, tokens.size(1)))));
  }

  nn::Embedding& embed;
  nn::Embedding& position;
  nn::Sequential& blocks;
  nn::LayerNorm& ln;
  nn::Linear& head;
};

/// The mean loss of logits [..., classes].
inline Tensor classify(const Tensor& logits, const Tensor& labels) {
  return nn::cross_entropy(logits.flatten(0, -2), labels.flatten());
}

}  // namespace examples
