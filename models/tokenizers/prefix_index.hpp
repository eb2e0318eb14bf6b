#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace ebb::detail::models {

/// Finds all keys with which a text starts. It is a trie in the form of a sorted list.
class PrefixIndex {
 public:
  struct Entry {
    std::string key;
    int64_t value;
  };

  /// Of equal keys, the last one counts. Empty ones are never found.
  explicit PrefixIndex(std::vector<Entry> entries = {}) : entries_(std::move(entries)) {
    std::erase_if(entries_, [](const Entry& entry) { return entry.key.empty(); });
    std::ranges::stable_sort(entries_, {}, &Entry::key);
    for (const Entry& entry : entries_) ++starts_[byte_at(entry.key, 0) + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }

  /// Calls `visit(size, value)` for each, from the shortest on. The text is not empty.
  template <class Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    const int first = byte_at(text, 0);
    std::span<const Entry> alike(entries_.data() + starts_[first], entries_.data() + starts_[first + 1]);
    for (size_t size = 1; !alike.empty(); ++size) {
      const auto next_byte = [size](const Entry& entry) { return byte_at(entry.key, size); };
      if (alike[0].key.size() == size) visit(size, (std::ranges::upper_bound(alike, kEnd, {}, next_byte) - 1)->value);
      if (size == text.size()) return;
      alike = std::ranges::equal_range(alike, byte_at(text, size), {}, next_byte);
    }
  }

 private:
  static constexpr int kEnd = -1;

  static int byte_at(std::string_view text, size_t at) {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : kEnd;
  }

  std::vector<Entry> entries_;
  std::array<size_t, 257> starts_{};  // of the entries with each first byte
};

}  // namespace ebb::detail::models
