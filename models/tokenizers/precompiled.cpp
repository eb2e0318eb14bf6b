// SentencePiece's normalization table: the size of a trie, that trie as a Darts double array, and then the
// replacements, each of which ends in a zero.

#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <cstring>
#include <ebb/models/tokenizers/components.hpp>
#include <ebb/models/tokenizers/unicode.hpp>

namespace ebb::detail::models {
namespace {

constexpr std::string_view kDamagedTable = "the normalizer Precompiled has a damaged table";

std::string from_base_64(std::string_view text) try {
  namespace iterators = boost::archive::iterators;
  using Bytes = iterators::transform_width<iterators::binary_from_base64<const char*>, 8, 6>;
  std::string bytes(text.substr(0, text.find('=')).size() * 6 / 8, '\0');
  Bytes next(text.data());
  for (char& byte : bytes) {
    byte = *next;
    ++next;
  }
  return bytes;
} catch (const boost::archive::iterators::dataflow_exception&) {
  refuse(kDamagedTable);
}

class CharacterMap {
 public:
  explicit CharacterMap(std::string_view bytes) {
    uint32_t size = 0;
    expect(bytes.size() >= sizeof size, kDamagedTable);
    std::memcpy(&size, bytes.data(), sizeof size);
    bytes.remove_prefix(sizeof size);
    expect(size > 0 && size % sizeof(uint32_t) == 0 && size <= bytes.size(), kDamagedTable);
    units_.resize(size / sizeof(uint32_t));
    std::memcpy(units_.data(), bytes.data(), size);
    replacements_ = bytes.substr(size);
    expect(valid_size(replacements_) == replacements_.size(), kDamagedTable);
  }

  /// As the package `tokenizers` does it, which differs from SentencePiece: a short cluster is replaced as a whole.
  std::string operator()(std::string_view text) const {
    constexpr size_t kLongestCluster = 5;
    std::string result;
    while (!text.empty()) {
      std::string_view cluster = text.substr(0, grapheme_size(text));
      text.remove_prefix(cluster.size());
      if (const char* replacement = cluster.size() <= kLongestCluster ? find(cluster) : nullptr) {
        result += replacement;
        continue;
      }
      while (!cluster.empty()) {
        const std::string_view character = cluster.substr(0, character_size(cluster));
        cluster.remove_prefix(character.size());
        const char* replacement = find(character);
        result += replacement != nullptr ? replacement : character;
      }
    }
    return result;
  }

 private:
  static constexpr uint32_t kIsValue = 1U << 31U, kHasValue = 1U << 8U, kIsFar = 1U << 9U;

  static uint32_t offset_of(uint32_t unit) { return (unit >> 10U) << ((unit & kIsFar) != 0 ? 8U : 0U); }

  uint32_t unit_at(uint32_t node) const {
    expect(node < units_.size(), kDamagedTable);
    return units_[node];
  }

  /// The replacement for the shortest start of `key` that has one, or null.
  const char* find(std::string_view key) const {
    uint32_t node = offset_of(units_[0]);
    for (const unsigned char byte : key) {
      const uint32_t unit = unit_at(node ^= byte);
      if (byte == 0 || (unit & (kIsValue | 0xffU)) != byte) break;
      node ^= offset_of(unit);
      if ((unit & kHasValue) == 0) continue;
      const uint32_t start = unit_at(node) & ~kIsValue;
      expect(start < replacements_.size() && starts_character(replacements_[start]), kDamagedTable);
      return replacements_.c_str() + start;
    }
    return nullptr;
  }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace

Normalizer precompiled_normalizer(const std::string& encoded) { return CharacterMap(from_base_64(encoded)); }

}  // namespace ebb::detail::models
