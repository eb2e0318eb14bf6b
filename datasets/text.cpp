#include <utf8proc.h>

#include <algorithm>
#include <ebb/datasets/detail/text_file.hpp>
#include <ebb/datasets/text.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/io/files.hpp>
#include <utility>

namespace ebb::datasets {

using namespace detail;

namespace {

enum class Role : uint8_t { gap, letter, apostrophe, alone };

Role role_of(utf8proc_int32_t point) {
  const auto within = [point](int32_t first, int32_t last) { return point >= first && point <= last; };
  if (point == '\'' || point == U'’') return Role::apostrophe;
  const char kind = utf8proc_category_string(point)[0];
  if (kind == 'Z' || kind == 'C') return Role::gap;
  const bool is_written_without_spaces = within(0x3040, 0x30ff) || within(0x3400, 0x9fff) || within(0x20000, 0x3ffff);
  return kind == 'P' || kind == 'S' || is_written_without_spaces ? Role::alone : Role::letter;
}

std::vector<utf8proc_int32_t> folded(std::string_view text) {
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT |
                                                           UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  const auto decompose = [&](std::vector<utf8proc_int32_t>& points) {
    const auto count = utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                                          points.data(), std::ssize(points), kOptions);
    check(count >= 0, "tokenize", "the text is not UTF-8");
    const bool had_room = count <= std::ssize(points);
    points.resize(static_cast<size_t>(count));
    return had_room;
  };
  std::vector<utf8proc_int32_t> points(text.size());
  if (!decompose(points)) decompose(points);
  points.resize(static_cast<size_t>(utf8proc_normalize_utf32(points.data(), std::ssize(points), kOptions)));
  return points;
}

void append_character(std::string& text, utf8proc_int32_t point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(point, bytes.data()));
}

}  // namespace

std::string load_text(const std::filesystem::path& path, const LoadTextOptions& options) {
  refuse_while_frozen("load_text");
  std::string text = read_text(file_context("load_text", path), path, options.encoding, options.max_bytes);
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
  return text;
}

Tensor to_code_points(std::string_view text) {
  const auto decode = [&](std::span<int32_t> points) {
    return utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), points.data(),
                              std::ssize(points), utf8proc_option_t{});
  };
  const int64_t count = decode({});
  check(count >= 0, "to_code_points", "the text is not UTF-8");
  Tensor points = empty({count}, {DType::i32});
  decode(points.data<int32_t>());
  return points;
}

std::string from_code_points(const Tensor& points) {
  check(!is_floating_point(points.dtype()), "from_code_points", "expected integers, got ", points.dtype());
  std::string text;
  for (const int64_t point : points.to_vector<int64_t>()) {
    check(std::in_range<int32_t>(point) && utf8proc_codepoint_valid(static_cast<int32_t>(point)), "from_code_points",
          point, " is no character");
    append_character(text, static_cast<int32_t>(point));
  }
  return text;
}

std::vector<std::string> tokenize(std::string_view text) {
  const std::vector<utf8proc_int32_t> points = folded(text);
  std::vector<std::string> tokens;
  bool is_in_word = false;
  for (size_t i = 0; i < points.size(); ++i) {
    const Role role = role_of(points[i]);
    const bool joins =
        role == Role::apostrophe && is_in_word && i + 1 < points.size() && role_of(points[i + 1]) == Role::letter;
    const bool was_in_word = std::exchange(is_in_word, role == Role::letter || joins);
    if (role == Role::gap) continue;
    if (!was_in_word || !is_in_word) tokens.emplace_back();
    append_character(tokens.back(), role == Role::apostrophe ? '\'' : points[i]);
  }
  return tokens;
}

Vocabulary Vocabulary::from_texts(const std::vector<std::string>& texts, const VocabularyOptions& options) {
  const int64_t max_size = options.max_size.value_or(INT64_MAX);
  check(max_size >= 2, "Vocabulary", "max_size must be 2 or more, got ", max_size);
  std::unordered_map<std::string, int64_t> counts;
  for (const std::string& text : texts) {
    for (const std::string& token : tokenize(text)) ++counts[token];
  }
  std::vector<std::pair<int64_t, std::string_view>> ranked;
  for (const auto& [token, count] : counts) {
    if (count >= options.min_count) ranked.emplace_back(-count, token);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> tokens{"<pad>", "<unk>"};
  for (size_t i = 0; i < ranked.size() && std::ssize(tokens) < max_size; ++i) tokens.emplace_back(ranked[i].second);
  return Vocabulary(std::move(tokens));
}

Vocabulary::Vocabulary(std::vector<std::string> tokens) : tokens_(std::move(tokens)) {
  check(size() >= 2 && tokens_[kPadding] == "<pad>" && tokens_[kUnknown] == "<unk>", "Vocabulary",
        "the tokens must start with <pad> and <unk>; to count those of texts, use from_texts()");
  for (const std::string& token : tokens_)
    check(indices_.emplace(token, indices_.size()).second, "Vocabulary", "\"", token, "\" is listed twice");
}

int64_t Vocabulary::index_of(const std::string& token) const {
  const auto found = indices_.find(token);
  return found != indices_.end() ? found->second : kUnknown;
}

Tensor Vocabulary::encode(const std::vector<std::string>& tokens, const EncodeOptions& options) const {
  const int64_t length = options.length.value_or(std::ssize(tokens));
  check(length >= 0, "encode", "the length cannot be negative, got ", length);
  Tensor result = full({length}, kPadding);
  const std::span<int64_t> indices = result.data<int64_t>();
  for (size_t i = 0; i < std::min(tokens.size(), indices.size()); ++i) indices[i] = index_of(tokens[i]);
  return result;
}

std::vector<std::string> Vocabulary::decode(const Tensor& indices) const {
  check(!is_floating_point(indices.dtype()), "decode", "expected integers, got ", indices.dtype());
  std::vector<std::string> tokens;
  for (const int64_t index : indices.to_vector<int64_t>()) {
    check(index >= 0 && index < size(), "decode", "there is no token ", index, " among ", size());
    if (index != kPadding) tokens.push_back(tokens_[static_cast<size_t>(index)]);
  }
  return tokens;
}

}  // namespace ebb::datasets
