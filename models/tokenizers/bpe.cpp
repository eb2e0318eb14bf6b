// Byte-pair encoding: a word starts as its characters, and the pair with the lowest rank is merged until none is left.

#include <ebb/models/tokenizers/unicode.hpp>
#include <ebb/models/tokenizers/vocabulary.hpp>
#include <queue>

namespace ebb::detail::models {
namespace {

class Bpe {
 public:
  Bpe(const Settings& model, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        prefix_(model.text("continuing_subword_prefix", "")),
        suffix_(model.text("end_of_word_suffix", "")),
        unknown_(model.text("unk_token", "")),
        fuses_unknown_(model.flag("fuse_unk", false)),
        falls_back_to_bytes_(model.flag("byte_fallback", false)),
        prefers_whole_words_(model.flag("ignore_merges", false)) {
    model.allow_only("dropout", 0);
    merges_.reserve(model.list("merges").size());
    for (int32_t rank = 0; const Json& merge : model.list("merges")) add_merge(merge, rank++);
  }

  void operator()(std::string_view word, Ids& ids) const {
    if (const std::optional<int64_t> whole = prefers_whole_words_ ? vocabulary_.find(word) : std::nullopt)
      return ids.push_back(*whole);
    const size_t start = ids.size();
    append_characters(word, ids);
    ids.resize(start + merge_all(std::span(ids).subspan(start)));
  }

 private:
  struct Merge {
    int32_t rank, result;
  };
  /// Of the symbol at `position` with the next one.
  struct Candidate {
    int32_t rank, position, result;
    auto operator<=>(const Candidate&) const = default;
  };
  static constexpr int64_t kGone = -1;

  static int64_t key_of(int64_t left, int64_t right) { return left * Vocabulary::kMostTokens + right; }

  /// A pair, or in older files one string with a space.
  void add_merge(const Json& merge, int32_t rank) {
    std::string_view left = (merge.is_string() ? merge : merge.at(0)).get_ref<const std::string&>();
    const size_t space = merge.is_string() ? left.find(' ') : left.size();
    expect(space != std::string_view::npos, "the merge \"", left, "\" is not a pair");
    const std::string_view right =
        merge.is_string() ? left.substr(space + 1) : merge.at(1).get_ref<const std::string&>();
    left = left.substr(0, space);
    const auto id_of = [&](std::string_view token) { return vocabulary_.id_of(token, "in a merge"); };
    const int64_t result = id_of(std::string(left).append(right.substr(std::min(prefix_.size(), right.size()))));
    merges_[key_of(id_of(left), id_of(right))] = {rank, static_cast<int32_t>(result)};
  }

  void append_characters(std::string_view word, Ids& ids) const {
    bool owes_unknown = false;
    const auto pay = [&] {
      if (std::exchange(owes_unknown, false)) ids.push_back(vocabulary_.id_of(unknown_, "the unknown token"));
    };
    std::string symbol;
    for (size_t at = 0, size = 0; at < word.size(); at += size) {
      size = character_size(word.substr(at));
      symbol.assign(at > 0 ? prefix_ : std::string_view()).append(word.substr(at, size));
      if (at + size == word.size()) symbol += suffix_;
      if (const std::optional<int64_t> id = vocabulary_.find(symbol)) {
        pay();
        ids.push_back(*id);
      } else if (!(falls_back_to_bytes_ && vocabulary_.append_bytes(symbol, ids)) && !unknown_.empty()) {
        if (!fuses_unknown_) pay();
        owes_unknown = true;
      }
    }
    pay();
  }

  /// Returns how many symbols are left at the start. A heap of the pairs keeps a long word to n log n.
  size_t merge_all(std::span<int64_t> symbols) const {
    expect(symbols.size() < INT32_MAX, "a word may have 2 GB");
    const auto count = static_cast<int32_t>(symbols.size());
    if (count < 2) return symbols.size();
    struct Links {
      int32_t previous, next;
    };
    std::vector<Links> links(count);
    for (int32_t i = 0; i < count; ++i) links[i] = {i - 1, i + 1};
    const auto merge_at = [&](int32_t position) -> const Merge* {
      if (position < 0 || symbols[position] == kGone || links[position].next == count) return nullptr;
      const auto found = merges_.find(key_of(symbols[position], symbols[links[position].next]));
      return found != merges_.end() ? &found->second : nullptr;
    };
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    const auto consider = [&](int32_t position) {
      if (const Merge* merge = merge_at(position)) queue.push({merge->rank, position, merge->result});
    };
    for (int32_t i = 0; i < count; ++i) consider(i);

    while (!queue.empty()) {
      const auto [rank, position, result] = queue.top();
      queue.pop();
      if (const Merge* merge = merge_at(position); merge == nullptr || merge->result != result) continue;  // outdated
      Links& own = links[position];
      symbols[position] = result;
      symbols[own.next] = kGone;
      own.next = links[own.next].next;
      if (own.next < count) links[own.next].previous = position;
      consider(own.previous);
      consider(position);
    }
    return symbols.size() - std::ranges::remove(symbols, kGone).size();
  }

  const Vocabulary& vocabulary_;
  std::string prefix_, suffix_, unknown_;
  bool fuses_unknown_, falls_back_to_bytes_, prefers_whole_words_;
  std::unordered_map<int64_t, Merge> merges_;
};

}  // namespace

WordEncoder read_bpe(const Settings& model, Vocabulary& vocabulary) {
  vocabulary.add_all(model.at("vocab"));
  return Bpe(model, vocabulary);
}

}  // namespace ebb::detail::models
