#pragma once

#include <ebb/tensor/tensor.hpp>
#include <string>

namespace examples {

/// The characters of a UTF-8 file, without a byte order mark, and with every line end as \n.
std::u32string read_text(const std::string& path);
std::u32string from_utf8(const std::string& bytes, const std::string& source);
std::string to_utf8(char32_t character);

/// The characters that a model knows, in ascending order. A token is a position among them.
class Alphabet {
 public:
  explicit Alphabet(std::u32string text);
  /// From to_tensor().
  explicit Alphabet(const ebb::Tensor& code_points);

  int64_t size() const { return static_cast<int64_t>(characters_.size()); }
  ebb::Tensor to_tensor() const;
  /// i32 tokens. `source` names the text in an error.
  ebb::Tensor encode(const std::u32string& text, const std::string& source) const;
  std::string decode(int64_t token) const { return to_utf8(characters_.at(static_cast<size_t>(token))); }

 private:
  std::u32string characters_;
};

}  // namespace examples
