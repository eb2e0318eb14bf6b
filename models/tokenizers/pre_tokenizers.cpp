#include <ebb/models/tokenizers/byte_level.hpp>
#include <ebb/models/tokenizers/components.hpp>
#include <ebb/models/tokenizers/pattern.hpp>

namespace ebb::detail::models {
namespace {

/// What becomes of a delimiter.
enum class Behavior : uint8_t { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior behavior_of(const Settings& settings) {
  constexpr std::array kNames{"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"};
  const auto* found = std::ranges::find(kNames, settings.text("behavior", "Isolated"));
  if (found == kNames.end()) settings.refuse_value("behavior");
  return static_cast<Behavior>(found - kNames.begin());
}

/// Whether two neighbours, each a delimiter or not, go into one word.
bool are_joined(Behavior behavior, bool first, bool second) {
  if (behavior == Behavior::contiguous) return first == second;
  return behavior == Behavior::merged_with_previous ? !first && second
                                                    : behavior == Behavior::merged_with_next && first && !second;
}

/// With `inverts`, the delimiters are what lies between the matches.
PreTokenizer splitter(Pattern pattern, Behavior behavior, bool inverts = false) {
  return [=, pattern = std::move(pattern)](Piece piece, const TakePiece& take) {
    Span word{0, 0};
    bool was_delimiter = false;
    const auto flush = [&] {
      if (word.end > word.begin && (!was_delimiter || behavior != Behavior::removed))
        take({piece.text.substr(word.begin, word.end - word.begin), piece.starts_text && word.begin == 0});
      word.begin = word.end;
    };
    const auto extend = [&](size_t end, bool is_delimiter) {
      if (!are_joined(behavior, was_delimiter, is_delimiter)) flush();
      word.end = end;
      was_delimiter = is_delimiter;
    };
    for (const Span& match : pattern(piece.text)) {
      if (match.begin > word.end) extend(match.begin, inverts);
      extend(match.end, !inverts);
    }
    if (word.end < piece.text.size()) extend(piece.text.size(), inverts);
    flush();
  };
}

PreTokenizer chained(PreTokenizer first, PreTokenizer second) {
  return [first = std::move(first), second = std::move(second)](Piece piece, const TakePiece& take) {
    first(piece, [&](Piece word) { second(word, take); });
  };
}

void keep_whole(Piece piece, const TakePiece& take) { take(piece); }

PreTokenizer white_space_splitter() { return splitter(character_pattern(is_white_space), Behavior::removed); }

PreTokenizer byte_level_pre_tokenizer(const Settings& settings) {
  const auto gpt2_words = [] {
    return read_pattern({{"Regex", R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"}});
  };
  const PreTokenizer split = settings.flag("use_regex", true) ? splitter(gpt2_words(), Behavior::isolated) : keep_whole;
  return [split, adds_space = settings.flag("add_prefix_space", true)](Piece piece, const TakePiece& take) {
    const std::string spaced = adds_space && !piece.text.starts_with(' ') ? " " + std::string(piece.text) : "";
    split({spaced.empty() ? piece.text : spaced, piece.starts_text},
          [&](Piece word) { take({bytes_as_characters(word.text), word.starts_text}); });
  };
}

PreTokenizer metaspace_pre_tokenizer(const Settings& settings) {
  const std::string sign = settings.text("replacement");
  const PreTokenizer split =
      settings.flag("split", true) ? splitter(literal_pattern(sign), Behavior::merged_with_next) : keep_whole;
  return [sign, split, space = literal_pattern(" "), scheme = prepend_scheme(settings)](Piece piece,
                                                                                        const TakePiece& take) {
    std::string text = replaced(piece.text, space, sign);
    if ((scheme == "always" || (scheme == "first" && piece.starts_text)) && !text.starts_with(sign))
      text.insert(0, sign);
    if (!text.empty()) split({text, piece.starts_text}, take);
  };
}

}  // namespace

std::string prepend_scheme(const Settings& metaspace) {
  std::string scheme = metaspace.text("prepend_scheme", metaspace.flag("add_prefix_space", true) ? "always" : "never");
  if (scheme != "always" && scheme != "first" && scheme != "never") metaspace.refuse_value("prepend_scheme");
  return scheme;
}

PreTokenizer read_pre_tokenizer(const Json& json) {
  const Settings settings(json);
  const std::string type = settings.text("type");
  if (type == "ByteLevel") return byte_level_pre_tokenizer(settings);
  if (type == "Metaspace") return metaspace_pre_tokenizer(settings);
  if (type == "WhitespaceSplit") return white_space_splitter();
  if (type == "Whitespace")
    return splitter(regex_pattern(text_of("[", kWordCharacters, "]+|[^", kWordCharacters, "\\p{White_Space}]+")),
                    Behavior::removed, true);
  if (type == "BertPreTokenizer")
    return chained(white_space_splitter(), splitter(character_pattern(is_punctuation), Behavior::isolated));
  if (type == "Punctuation") return splitter(character_pattern(is_punctuation), behavior_of(settings));
  if (type == "CharDelimiterSplit") return splitter(literal_pattern(settings.text("delimiter")), Behavior::removed);
  if (type == "Split")
    return splitter(read_pattern(settings.at("pattern")), behavior_of(settings), settings.flag("invert", false));
  if (type == "Digits") {
    return splitter(character_pattern(is_numeric),
                    settings.flag("individual_digits", false) ? Behavior::isolated : Behavior::contiguous);
  }
  if (type != "Sequence") refuse_component("pre-tokenizer", type);
  constexpr size_t kMostSteps = 32;  // each is a level of recursion
  const Json::array_t& steps = settings.list("pretokenizers");
  expect(steps.size() <= kMostSteps, "a sequence may have ", kMostSteps, " pre-tokenizers, got ", steps.size());
  PreTokenizer all = keep_whole;
  for (const Json& step : steps) all = chained(std::move(all), read_pre_tokenizer(step));
  return all;
}

}  // namespace ebb::detail::models
