// Unigram: of all ways to cut a word, Viterbi's algorithm finds the one whose tokens have the largest sum of scores.

#include <charconv>
#include <cmath>
#include <ebb/models/tokenizers/prefix_index.hpp>
#include <ebb/models/tokenizers/unicode.hpp>
#include <ebb/models/tokenizers/vocabulary.hpp>

namespace ebb::detail::models {
namespace {

/// The package `tokenizers` reads a number as its digits over a power of ten, which may be off in the last bit. That
/// bit decides between cuts such as "a aa" and "aa a".
double as_tokenizers_reads(double score) {
  constexpr size_t kMostDigits = 19;
  std::array<char, 32> buffer{};
  const auto [end, error] = std::to_chars(buffer.begin(), buffer.end(), std::abs(score), std::chars_format::fixed);
  const std::string_view text(buffer.begin(), end);
  if (error != std::errc() || text.size() > kMostDigits + 1) return score;
  uint64_t digits = 0;
  for (const char digit : text) digits = digit == '.' ? digits : 10 * digits + (digit - '0');
  double power = 1;
  for (size_t i = std::min(text.find('.'), text.size()) + 1; i < text.size(); ++i) power *= 10;
  return std::copysign(static_cast<double>(digits) / power, score);
}

class Unigram {
 public:
  Unigram(const Settings& model, Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        unknown_(model.integer("unk_id", kNone)),
        falls_back_to_bytes_(model.flag("byte_fallback", false)) {
    std::vector<PrefixIndex::Entry> entries;
    for (const Json& entry : model.list("vocab")) {
      entries.push_back({entry.at(0).get<std::string>(), std::ssize(scores_)});
      vocabulary.add(entries.back().key, entries.back().value);
      scores_.push_back(as_tokenizers_reads(entry.at(1).get<double>()));
    }
    expect(!scores_.empty() && unknown_ >= kNone && unknown_ < std::ssize(scores_), "unk_id is not in the vocabulary");
    constexpr double kPenalty = 10;
    unknown_score_ = std::ranges::min(scores_) - kPenalty;
    index_ = PrefixIndex(std::move(entries));
  }

  void operator()(std::string_view word, Ids& ids) const {
    const std::vector<Step> steps = best_steps(word);
    std::vector<size_t> ends;  // backwards. Unknown neighbours are one token
    for (size_t end = word.size(), later = 0; end > 0; later = end, end = steps[end].start) {
      if (later == 0 || steps[end].id != unknown_ || steps[later].id != unknown_) ends.push_back(end);
    }
    size_t start = 0;
    for (auto end = ends.rbegin(); end != ends.rend(); start = *end++) {
      const std::string_view token = word.substr(start, *end - start);
      const std::optional<int64_t> id = steps[*end].id != unknown_ ? steps[*end].id : vocabulary_.find(token);
      if (!id && falls_back_to_bytes_ && vocabulary_.append_bytes(token, ids)) continue;
      if (!id && unknown_ == kNone) refuse("the vocabulary lacks \"", token, "\", and has no unknown token");
      ids.push_back(id.value_or(unknown_));
    }
  }

 private:
  static constexpr int64_t kNone = -1;

  /// The last token of the best cut up to some byte.
  struct Step {
    double score = -HUGE_VAL;
    size_t start = 0;
    int64_t id = kNone;
  };

  std::vector<Step> best_steps(std::string_view word) const {
    std::vector<Step> steps(word.size() + 1);
    steps[0].score = 0;
    for (size_t start = 0, character = 0; start < word.size(); start += character) {
      character = character_size(word.substr(start));
      const auto offer = [&](size_t size, int64_t id, double score) {
        if (Step& step = steps[start + size]; steps[start].score + score > step.score)
          step = {steps[start].score + score, start, id};
      };
      bool is_known = false;
      index_.for_each_prefix(word.substr(start), [&](size_t size, int64_t id) {
        offer(size, id, scores_[id]);
        is_known |= size == character;
      });
      if (!is_known) offer(character, unknown_, unknown_score_);
    }
    return steps;
  }

  const Vocabulary& vocabulary_;
  int64_t unknown_;
  bool falls_back_to_bytes_;
  std::vector<double> scores_;
  double unknown_score_;
  PrefixIndex index_;
};

}  // namespace

WordEncoder read_unigram(const Settings& model, Vocabulary& vocabulary) { return Unigram(model, vocabulary); }

}  // namespace ebb::detail::models
