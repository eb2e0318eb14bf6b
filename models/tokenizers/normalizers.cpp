#include <ebb/models/tokenizers/components.hpp>
#include <ebb/models/tokenizers/pattern.hpp>
#include <ebb/models/tokenizers/unicode.hpp>

namespace ebb::detail::models {
namespace {

using CharacterRange = std::pair<char32_t, char32_t>;

bool is_among(char32_t character, std::initializer_list<CharacterRange> ranges) {
  return std::ranges::any_of(
      ranges, [&](CharacterRange range) { return character >= range.first && character <= range.second; });
}

std::string without(std::string_view text, bool (*is_dropped)(char32_t)) {
  return converted(text, [&](char32_t character, std::string& result) {
    if (!is_dropped(character)) append_character(result, character);
  });
}

void clean_for_bert(char32_t character, std::string& result) {
  const bool is_usual_space = character == '\t' || character == '\n' || character == '\r';
  if (character == U'\uFFFD' || (is_control(character) && !is_usual_space)) return;
  append_character(result, is_white_space(character) ? ' ' : character);
}

void set_ideograph_apart(char32_t character, std::string& result) {
  const bool is_ideograph = character >= 0x3400 && is_among(character, {{0x3400, 0x4dbf},
                                                                        {0x4e00, 0x9fff},
                                                                        {0xf900, 0xfaff},
                                                                        {0x20000, 0x2a6df},
                                                                        {0x2a700, 0x2b81f},
                                                                        {0x2b920, 0x2ceaf},
                                                                        {0x2f800, 0x2fa1f}});
  if (is_ideograph) result += ' ';
  append_character(result, character);
  if (is_ideograph) result += ' ';
}

void clean_for_nmt(char32_t character, std::string& result) {
  if (is_among(character, {{1, 8}, {0xb, 0xb}, {0xe, 0x1f}, {0x7f, 0x7f}, {0x8f, 0x8f}, {0x9f, 0x9f}})) return;
  const bool is_space = is_among(character, {{9, 0xd},
                                             {0x1680, 0x1680},
                                             {0x200b, 0x200f},
                                             {0x2028, 0x2029},
                                             {0x2581, 0x2581},
                                             {0xfeff, 0xfeff},
                                             {0xfffd, 0xfffd}});
  append_character(result, is_space ? ' ' : character);
}

Normalizer bert_normalizer(const Settings& settings) {
  const bool lowers = settings.flag("lowercase", true);
  return [lowers, cleans = settings.flag("clean_text", true), parts = settings.flag("handle_chinese_chars", true),
          strips = settings.flag("strip_accents", lowers)](std::string_view given) {
    std::string text = cleans ? converted(given, clean_for_bert) : std::string(given);
    if (parts) text = converted(text, set_ideograph_apart);
    if (strips) text = without(normalized(text, NormalForm::nfd), is_nonspacing_mark);
    return lowers ? lower_case(text) : text;
  };
}

Normalizer strip_normalizer(const Settings& settings) {
  return [left = settings.flag("strip_left", true), right = settings.flag("strip_right", true)](std::string_view text) {
    if (left) text = strip_start(text);
    return std::string(right ? strip_end(text) : text);
  };
}

Normalizer normalizer_sequence(const Settings& settings) {
  std::vector<Normalizer> steps;
  for (const Json& step : settings.list("normalizers")) steps.push_back(read_normalizer(step));
  return [steps](std::string_view given) {
    std::string text(given);
    for (const Normalizer& step : steps) text = step(text);
    return text;
  };
}

}  // namespace

Normalizer read_normalizer(const Json& json) {
  static const std::map<std::string, NormalForm> forms{
      {"NFC", NormalForm::nfc}, {"NFD", NormalForm::nfd}, {"NFKC", NormalForm::nfkc}, {"NFKD", NormalForm::nfkd}};
  const Settings settings(json);
  const std::string type = settings.text("type");
  if (forms.contains(type)) return [form = forms.at(type)](std::string_view text) { return normalized(text, form); };
  if (type == "Sequence") return normalizer_sequence(settings);
  if (type == "BertNormalizer") return bert_normalizer(settings);
  if (type == "Precompiled") return precompiled_normalizer(settings.text("precompiled_charsmap"));
  if (type == "Lowercase") return lower_case;
  if (type == "Strip") return strip_normalizer(settings);
  if (type == "StripAccents") return [](std::string_view text) { return without(text, is_mark); };
  if (type == "Nmt") return [](std::string_view text) { return converted(text, clean_for_nmt); };
  if (type == "Prepend") {
    return [start = settings.text("prepend")](std::string_view text) {
      return text.empty() ? std::string() : start + std::string(text);
    };
  }
  if (type == "Replace") {
    return [pattern = read_pattern(settings.at("pattern")), content = settings.text("content")](std::string_view text) {
      return replaced(text, pattern, content);
    };
  }
  refuse_component("normalizer", type);
}

}  // namespace ebb::detail::models
