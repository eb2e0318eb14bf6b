#include "alphabet.hpp"

#include <utf8.h>

#include <algorithm>
#include <ebb/tensor/creation.hpp>
#include <filesystem>
#include <fstream>

namespace examples {

using namespace ebb;

std::u32string from_utf8(const std::string& bytes, const std::string& source) {
  const size_t bad = std::min(utf8::find_invalid(bytes), bytes.find('\0'));
  if (bad != std::string::npos)
    throw Error(source + " is not UTF-8 text, at byte " + std::to_string(bad) + "; save it as UTF-8");
  return utf8::utf8to32(bytes);
}

std::string to_utf8(char32_t character) { return utf8::utf32to8(std::u32string(1, character)); }

std::u32string read_text(const std::string& path) {
  constexpr uintmax_t kMaxBytes = uintmax_t{1} << 30U;
  const uintmax_t size = std::filesystem::file_size(path);
  if (size > kMaxBytes) throw Error(path + " is larger than 1 GiB");
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) throw Error("cannot read " + path);

  std::u32string text = from_utf8(bytes, path);
  size_t kept = 0;
  for (size_t i = text.starts_with(U'\uFEFF') ? 1 : 0; i < text.size(); ++i) {
    if (text[i] != U'\r' || text[i + 1] != U'\n') text[kept++] = text[i] == U'\r' ? U'\n' : text[i];
  }
  text.resize(kept);
  return text;
}

Alphabet::Alphabet(std::u32string text) {
  std::ranges::sort(text);
  characters_.assign(text.begin(), std::unique(text.begin(), text.end()));
}

Alphabet::Alphabet(const Tensor& code_points) {
  for (const int32_t value : code_points.to_vector<int32_t>()) characters_.push_back(static_cast<char32_t>(value));
}

Tensor Alphabet::to_tensor() const { return tensor(std::vector<int32_t>(characters_.begin(), characters_.end())); }

Tensor Alphabet::encode(const std::u32string& text, const std::string& source) const {
  Tensor tokens = empty({std::ssize(text)}, {DType::i32});
  std::ranges::transform(text, tokens.data<int32_t>().begin(), [&](char32_t character) {
    const auto found = std::ranges::lower_bound(characters_, character);
    if (found == characters_.end() || *found != character)
      throw Error(source + " has \"" + to_utf8(character) + "\", which the model has never seen");
    return static_cast<int32_t>(found - characters_.begin());
  });
  return tokens;
}

}  // namespace examples
