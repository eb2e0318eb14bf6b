// Each stage streams, so a text that is decoded token by token is the same as one that is decoded whole.

#include <charconv>
#include <ebb/models/tokenizers/byte_level.hpp>
#include <ebb/models/tokenizers/components.hpp>
#include <ebb/models/tokenizers/pattern.hpp>

namespace ebb::detail::models {
namespace {

using Tokens = std::vector<std::string>;

/// From `change(token, is_first)`.
template <class Change>
DecoderStage for_each_token(const Change& change) {
  return [change, is_first = true](Tokens& tokens, bool /*is_end*/) mutable {
    for (std::string& token : tokens) change(token, std::exchange(is_first, false));
  };
}

DecoderStage byte_level_decoder() {
  return [bytes = std::string()](Tokens& tokens, bool is_end) mutable {
    for (const std::string& token : tokens) bytes += characters_as_bytes(token);
    tokens = {take_text(bytes, is_end)};
  };
}

/// Of a token such as "<0x0A>".
std::optional<char> byte_of(std::string_view token) {
  uint8_t byte = 0;
  const bool is_byte = token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
                       std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
  return is_byte ? std::optional(static_cast<char>(byte)) : std::nullopt;
}

/// One bad byte spoils its whole run, so a run is held until it ends.
DecoderStage byte_fallback_decoder() {
  return [run = std::string()](Tokens& tokens, bool is_end) mutable {
    Tokens result;
    const auto end_run = [&] {
      if (valid_size(run) < run.size()) {
        result.insert(result.end(), run.size(), std::string(kReplacementCharacter));
      } else if (!run.empty()) {
        result.push_back(run);
      }
      run.clear();
    };
    for (std::string& token : tokens) {
      if (const std::optional<char> byte = byte_of(token)) {
        run += *byte;
        continue;
      }
      end_run();
      result.push_back(std::move(token));
    }
    if (is_end) end_run();
    tokens = std::move(result);
  };
}

DecoderStage word_piece_decoder(const Settings& settings) {
  std::vector<std::pair<Pattern, std::string>> cleanups;
  if (settings.flag("cleanup", true)) {
    for (const std::string dirty : {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " do not", " 's", " 've", " 're"}) {
      const std::string clean = dirty == " do not" ? " don't" : std::string(strip_end(strip_start(dirty)));
      cleanups.emplace_back(literal_pattern(dirty), clean);
    }
  }
  return for_each_token([cleanups, prefix = settings.text("prefix", "##")](std::string& token, bool is_first) {
    if (!is_first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
    for (const auto& [dirty, clean] : cleanups) token = replaced(token, dirty, clean);
  });
}

DecoderStage metaspace_decoder(const Settings& settings) {
  return for_each_token(
      [sign = literal_pattern(settings.text("replacement")), was_prepended = prepend_scheme(settings) != "never"](
          std::string& token, bool is_first) { token = replaced(token, sign, is_first && was_prepended ? "" : " "); });
}

/// After a stage that fuses them, the tokens are parts of one.
DecoderStage strip_decoder(const Settings& settings, bool is_fused) {
  const std::string content = settings.text("content");
  const int64_t start = settings.integer("start");
  const int64_t stop = settings.integer("stop");
  expect(!content.empty(), "the decoder Strip has no content");
  if (is_fused) settings.allow_only("stop", 0);
  return [=, left = start](Tokens& tokens, bool /*is_end*/) mutable {
    for (std::string& token : tokens) {
      std::string_view kept = token;
      if (!is_fused) left = start;
      for (; left > 0 && kept.starts_with(content); --left) kept.remove_prefix(content.size());
      if (!kept.empty()) left = 0;
      for (int64_t i = 0; i < stop && kept.ends_with(content); ++i) kept.remove_suffix(content.size());
      token = std::string(kept);
    }
  };
}

DecoderStage token_stage(const std::string& type, const Settings& settings) {
  if (type == "ByteLevel") return byte_level_decoder();
  if (type == "ByteFallback") return byte_fallback_decoder();
  if (type == "WordPiece") return word_piece_decoder(settings);
  if (type == "Metaspace") return metaspace_decoder(settings);
  if (type != "Replace") refuse_component("decoder", type);
  return for_each_token([pattern = read_pattern(settings.at("pattern")), content = settings.text("content")](
                            std::string& token, bool /*is_first*/) { token = replaced(token, pattern, content); });
}

void add_stages(const Json& json, std::vector<DecoderStage>& stages, bool& is_fused) {
  const Settings settings(json);
  const std::string type = settings.text("type");
  if (type == "Sequence") {
    for (const Json& step : settings.list("decoders")) add_stages(step, stages, is_fused);
  } else if (type == "Strip") {
    stages.push_back(strip_decoder(settings, is_fused));
  } else if (type != "Fuse") {
    if (is_fused) refuse_component("decoder", type + " after one that fuses the tokens");
    stages.push_back(token_stage(type, settings));
  }
  is_fused |= type == "Fuse" || type == "ByteLevel";
}

}  // namespace

std::vector<DecoderStage> read_decoder(const Json* json) {
  if (json == nullptr)
    return {for_each_token([](std::string& token, bool is_first) { token.insert(0, is_first ? "" : " "); })};
  std::vector<DecoderStage> stages;
  bool is_fused = false;
  add_stages(*json, stages, is_fused);
  return stages;
}

}  // namespace ebb::detail::models
