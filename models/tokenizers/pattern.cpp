#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <ebb/models/tokenizers/pattern.hpp>
#include <ebb/models/tokenizers/unicode.hpp>
#include <locale>

namespace ebb::detail::models {
namespace {

PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string message_of(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  return {message.begin(),
          message.begin() + std::max(pcre2_get_error_message(status, message.data(), message.size()), 0)};
}

class Regex {
 public:
  explicit Regex(std::string source) : source_(std::move(source)) {
    int status = 0;
    size_t place = 0;
    compiled_.reset(pcre2_compile(bytes_of(source_), source_.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &status,
                                  &place, nullptr),
                    pcre2_code_free);
    if (!compiled_) refuse("the regular expression ", source_, " is not valid: ", message_of(status));
    pcre2_jit_compile(compiled_.get(), PCRE2_JIT_COMPLETE);  // where that is not allowed, PCRE2 interprets
  }

  std::vector<Span> operator()(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> result(pcre2_match_data_create(1, nullptr),
                                                                                pcre2_match_data_free);
    const std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits(
        pcre2_match_context_create(nullptr), pcre2_match_context_free);
    if (!result || !limits) throw std::bad_alloc();
    // An expression that backtracks without end fails, and one that goes back over a long word a few times does not.
    pcre2_set_match_limit(limits.get(),
                          static_cast<uint32_t>(std::min<size_t>(1'000'000 + 100 * text.size(), UINT32_MAX)));

    std::vector<Span> matches;
    for (size_t at = 0; at <= text.size();) {
      const int status =
          pcre2_match(compiled_.get(), bytes_of(text), text.size(), at, PCRE2_NO_UTF_CHECK, result.get(), limits.get());
      if (status == PCRE2_ERROR_NOMATCH) break;
      if (status < 0) refuse("the regular expression ", source_, " has failed: ", message_of(status));
      const size_t* ends = pcre2_get_ovector_pointer(result.get());
      if (!matches.empty() && matches.back().end == ends[1]) {  // an empty match right after another
        at += at < text.size() ? character_size(text.substr(at)) : 1;
        continue;
      }
      matches.push_back({ends[0], ends[1]});
      at = ends[1];
    }
    return matches;
  }

 private:
  std::string source_;
  std::shared_ptr<pcre2_code> compiled_;
};

[[noreturn]] void refuse_syntax(std::string_view part) {
  refuse("Ebb does not implement ", part, " in a regular expression");
}

/// Takes what follows a backslash off.
std::string take_escape(std::string_view& rest) {
  const bool has_braces = rest.starts_with("p{") || rest.starts_with("P{") || rest.starts_with("x{");
  const std::string escape(rest.substr(0, has_braces ? rest.find('}') + 1 : 1));
  rest.remove_prefix(escape.size());
  if (escape == "s" || escape == "S") return escape == "s" ? R"(\p{White_Space})" : R"(\P{White_Space})";
  constexpr size_t kLongestCategory = 5;  // as in p{Lu}. Any longer name is a script's
  if (has_braces && escape[0] != 'x' && escape.size() > kLongestCategory)
    return "\\" + escape.substr(0, 2) + "sc:" + escape.substr(2);
  const bool is_same = has_braces || std::string_view("dDrntfAz").find(escape) != std::string_view::npos ||
                       !std::isalnum(escape[0], std::locale::classic());
  if (!is_same) refuse_syntax("\\" + escape);
  return "\\" + escape;
}

/// The files are written for Oniguruma. This takes the part of its syntax that tokenizers use, and refuses what PCRE2
/// would read in another way.
std::string from_oniguruma(std::string_view rest) {
  static const Regex flags(R"(\A\((?!\?(?:[:=!>]|<[=!]|i:))[?*])");
  std::string result;
  for (int depth = 0; !rest.empty();) {  // of brackets. Those within others only group
    for (const std::string_view part : depth > 0 ? std::array{"&&", "[^", "[:"} : std::array{"{,", "[]", "[^]"}) {
      if (rest.starts_with(part)) refuse_syntax(part);
    }
    if (depth == 0 && rest[0] == '(' && !flags(rest).empty()) refuse_syntax(rest.substr(0, 3));
    if (depth == 0 && rest.starts_with("}+")) refuse_syntax("a + after a count");
    const char letter = rest[0];
    rest.remove_prefix(1);
    const bool is_inner = (letter == '[' && depth++ > 0) || (letter == ']' && depth > 0 && --depth > 0);
    if (!is_inner) result += letter == '\\' ? take_escape(rest) : std::string(1, letter);
  }
  return result;
}

}  // namespace

Pattern literal_pattern(std::string literal) {
  expect(!literal.empty(), "a pattern cannot be empty");
  return [literal = std::move(literal)](std::string_view text) {
    std::vector<Span> matches;
    for (size_t at = 0; (at = text.find(literal, at)) != std::string_view::npos; at += literal.size())
      matches.push_back({at, at + literal.size()});
    return matches;
  };
}

Pattern regex_pattern(const std::string& regex) { return Regex(regex); }

Pattern character_pattern(bool (*matches)(char32_t)) {
  return [matches](std::string_view text) {
    std::vector<Span> found;
    for (std::string_view rest = text; !rest.empty();) {
      const size_t begin = text.size() - rest.size();
      if (matches(pop_character(rest))) found.push_back({begin, text.size() - rest.size()});
    }
    return found;
  };
}

Pattern read_pattern(const Json& json) {
  const Settings pattern(json);
  return pattern.has("Regex") ? regex_pattern(from_oniguruma(pattern.text("Regex")))
                              : literal_pattern(pattern.text("String"));
}

std::string replaced(std::string_view text, const Pattern& pattern, std::string_view replacement) {
  std::string result;
  if (text.empty()) return result;
  size_t done = 0;
  for (const Span& match : pattern(text)) {
    result.append(text.substr(done, match.begin - done)).append(replacement);
    done = match.end;
  }
  return result.append(text.substr(done));
}

}  // namespace ebb::detail::models
