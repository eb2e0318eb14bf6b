#pragma once

#include <ebb/models/tokenizers/components.hpp>
#include <ebb/models/tokenizers/prefix_index.hpp>

namespace ebb::detail::models {

struct AddedToken {
  static AddedToken read(const Json& json);

  std::string content;
  int64_t id;
  bool is_special;
  /// Whether it is looked for after the normalizer, and not before.
  bool is_normalized;
  /// It does not match within a word.
  bool is_single_word;
  /// It takes in the white space on that side.
  bool strips_left, strips_right;
};

/// Finds tokens that stay whole, before the rest of a text is cut into words.
class AddedTokens {
 public:
  explicit AddedTokens(std::vector<AddedToken> tokens = {});

  /// Appends the tokens' ids, and calls `take` in turn for the text between them.
  void split(Piece piece, bool finds_special, Ids& ids, const TakePiece& take) const;

 private:
  std::vector<AddedToken> tokens_;
  PrefixIndex index_;
};

}  // namespace ebb::detail::models
