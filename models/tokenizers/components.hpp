#pragma once

// The stages of a tokenizer, each read from its part of tokenizer.json. Text goes through them in this order.

#include <ebb/models/detail/json.hpp>
#include <functional>

namespace ebb::detail::models {

using Ids = std::vector<int64_t>;

using Normalizer = std::function<std::string(std::string_view)>;
Normalizer read_normalizer(const Json& json);
/// SentencePiece's table of replacements, in base 64.
Normalizer precompiled_normalizer(const std::string& encoded);

/// A part of a text, which is never empty.
struct Piece {
  std::string_view text;
  bool starts_text;
};
using TakePiece = std::function<void(Piece)>;
/// Cuts a piece into words, which no token spans.
using PreTokenizer = std::function<void(Piece, const TakePiece&)>;
PreTokenizer read_pre_tokenizer(const Json& json);
/// When Metaspace puts its sign before a word: "always", "first" or "never".
std::string prepend_scheme(const Settings& metaspace);

/// Where the special tokens go around one text, or around a pair.
struct Template {
  struct Slot {
    /// 0 or 1 for a text. Otherwise the slot has its own ids.
    std::optional<size_t> text;
    int64_t type_id;
    Ids ids{};
  };
  std::vector<Slot> single{{0, 0}}, pair{{0, 0}, {1, 1}};
};
void read_post_processor(const Json& json, Template& result);

/// Changes the next few tokens in place. It may hold some back, until it is told of the end. Each text needs a copy.
using DecoderStage = std::function<void(std::vector<std::string>& tokens, bool is_end)>;
/// For a null, the tokens get spaces between them.
std::vector<DecoderStage> read_decoder(const Json* json);

[[noreturn]] inline void refuse_component(std::string_view kind, std::string_view type) {
  refuse("Ebb does not implement the ", kind, " ", type);
}

}  // namespace ebb::detail::models
