// Values become unsigned keys of the same order, which are selected and sorted digit by digit, without comparisons.

#include <bit>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <numeric>

namespace ebb::detail::cpu {
namespace {

/// -0 gets the key of 0, and every NaN the largest one.
template <class T, class Key>
void make_keys(const std::byte* elements, int64_t count, bool descending, Key* keys) {
  using Bits = std::conditional_t<
      sizeof(T) == 8, uint64_t,
      std::conditional_t<sizeof(T) == 4, uint32_t, std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  const auto* values = reinterpret_cast<const Bits*>(elements);
  const Key mirror = descending ? ~Key{0} : 0;
  for (int64_t i = 0; i < count; ++i) {
    Key key = values[i];
    if constexpr (!std::integral<T>) {
      constexpr Key kInfinity = std::bit_cast<Bits>(convert<T>(std::numeric_limits<float>::infinity()));
      const Key size = key & ~kSign;
      const Key is_nan = (kInfinity - size) >> (8 * sizeof(Key) - 1);  // arithmetic, which vectorizes
      const Key flips = 0 - (key >> (8 * sizeof(T) - 1));
      key = (kSign + ((size ^ flips) - flips)) | (0 - is_nan) >> (8 * (sizeof(Key) - sizeof(T)));
    } else if constexpr (std::is_signed_v<T>) {
      key ^= kSign;
    }
    keys[i] = key ^ mirror;
  }
}

/// Key and Position are 32 bits wide where they can be.
template <class Key, class Position>
class RowSorter {
 public:
  struct Entry {
    Key key;
    Position position;
  };

  /// With room for two entries for each element.
  RowSorter(const Sort& sort, const Array& source, Entry* scratch)
      : sort_(sort), source_(source), length_(source.shape[1]), entries_(scratch), spare_(scratch + length_) {
    visit_dtype(source.dtype, [&]<class T>(T) {
      if constexpr ((sizeof(T) == 8) == (sizeof(Key) == 8)) make_keys_ = make_keys<T, Key>;
    });
  }

  void run(int64_t row, int64_t* positions, int64_t kept) {
    constexpr int64_t kWorthSelecting = 256;
    constexpr int64_t kFewOfMany = 32;
    row_ = row;
    Entry* next = entries_;
    if (sort_.first == 0 && kept <= length_ / kFewOfMany) {
      for_each_key({0, length_}, [&next, limit = limit_for(kept)](Key key, int64_t position) {
        if (key <= limit) [[unlikely]]
          *next++ = {key, static_cast<Position>(position)};
      });
      return take(sorted(next - entries_), positions, kept);
    }
    const Band band = length_ >= kWorthSelecting && kept <= length_ / 2 ? band_around(kept) : Band{};
    for_each_key({0, length_}, [&next, band](Key key, int64_t position) {
      *next = {key, static_cast<Position>(position)};
      next += static_cast<Key>(key - band.low) <= band.width ? 1 : 0;
    });
    take(sorted(next - entries_) + sort_.first - band.below, positions, kept);
  }

 private:
  /// The keys from `low` to `low + width`, and how many are smaller.
  struct Band {
    Key low = 0;
    Key width = ~Key{0};
    int64_t below = 0;
  };

  static void take(const Entry* entries, int64_t* positions, int64_t count) {
    for (int64_t i = 0; i < count; ++i) positions[i] = static_cast<int64_t>(entries[i].position);
  }

  template <class Visit>
  void for_each_key(Range range, Visit visit) const {
    std::array<Key, 1024> keys;
    for (int64_t first = range.begin; first < range.end; first += std::ssize(keys)) {
      const int64_t count = std::min(std::ssize(keys), range.end - first);
      make_keys_(source_.at(row_ * length_ + first), count, sort_.descending, keys.data());
      for (int64_t i = 0; i < count; ++i) visit(keys[i], first + i);
    }
  }

  /// A key that at least `count` keys do not exceed, and few more: each of that many parts of the row has one.
  Key limit_for(int64_t count) const {
    Key limit = 0;
    for (int64_t part = 0; part < count; ++part) {
      Key least = ~Key{0};
      for_each_key(share_of(length_, count, part), [&least](Key key, int64_t) { least = std::min(least, key); });
      limit = std::max(limit, least);
    }
    return limit;
  }

  /// A band that holds the wanted ranks and few others, as a histogram of the keys' leading bits shows.
  Band band_around(int64_t kept) const {
    constexpr int kMostBits = 12;
    Key low = ~Key{0};
    Key high = 0;
    for_each_key({0, length_}, [&](Key key, int64_t) {
      low = std::min(low, key);
      high = std::max(high, key);
    });
    const int bits = std::min<int>(kMostBits, std::bit_width(static_cast<uint64_t>(length_)));
    const int shift = std::max<int>(static_cast<int>(std::bit_width<Key>(high - low)) - bits, 0);
    std::array<Position, size_t{1} << kMostBits> counts;
    std::fill_n(counts.begin(), 1 << bits, 0);
    for_each_key({0, length_}, [&counts, low, shift](Key key, int64_t) { ++counts[(key - low) >> shift]; });
    int64_t below = 0;
    Key first = 0;
    while (below + static_cast<int64_t>(counts[first]) <= sort_.first) below += counts[first++];
    Key last = first;
    for (int64_t through = below + counts[first]; through < sort_.first + kept;) through += counts[++last];
    const Key start = low + (first << shift);
    return {start, std::min<Key>(((last - first + 1) << shift) - 1, high - start), below};
  }

  /// The first `count` entries in stable order.
  const Entry* sorted(int64_t count) {
    constexpr int64_t kFew = 48;
    Entry* from = entries_;
    if (count <= kFew) {
      // Counting what comes before each entry takes no branch.
      for (int64_t i = 0; i < count; ++i) {
        int rank = 0;
        for (int64_t j = 0; j < i; ++j) rank += from[j].key <= from[i].key ? 1 : 0;
        for (int64_t j = i + 1; j < count; ++j) rank += from[j].key < from[i].key ? 1 : 0;
        spare_[rank] = from[i];
      }
      return spare_;
    }
    Key low = from[0].key;
    Key high = low;
    for (int64_t i = 1; i < count; ++i) {
      low = std::min(low, Key{from[i].key});
      high = std::max(high, Key{from[i].key});
    }
    Entry* to = spare_;
    for (int shift = 0; shift < static_cast<int>(std::bit_width<Key>(high - low)); shift += 8) {
      const auto digit = [low, shift](const Entry& entry) { return static_cast<uint8_t>((entry.key - low) >> shift); };
      std::array<Position, 256> places{};
      for (int64_t i = 0; i < count; ++i) ++places[digit(from[i])];
      if (static_cast<int64_t>(places[0]) == count) continue;
      std::exclusive_scan(places.begin(), places.end(), places.begin(), Position{0});
      for (int64_t i = 0; i < count; ++i) to[places[digit(from[i])]++] = from[i];
      std::swap(from, to);
    }
    return from;
  }

  const Sort& sort_;
  const Array& source_;
  void (*make_keys_)(const std::byte*, int64_t, bool, Key*) = nullptr;
  int64_t length_;
  int64_t row_ = 0;
  Entry *entries_, *spare_;
};

template <class Key, class Position>
void sort_rows(const Sort& sort, const Array& source, const Array& result, Workspace& workspace) {
  using Sorter = RowSorter<Key, Position>;
  const int64_t rows = source.shape[0];
  const int64_t kept = result.shape[1];
  const int threads = threads_for(10 * source.numel(), rows);
  auto* scratch = workspace.reserve<typename Sorter::Entry>(2 * source.shape[1] * threads);
  parallel_for(rows, threads, [&](Range range, int thread) {
    Sorter sorter(sort, source, scratch + 2 * source.shape[1] * thread);
    for (int64_t row = range.begin; row < range.end; ++row) sorter.run(row, result.as<int64_t>() + row * kept, kept);
  });
}

}  // namespace

void run(const Sort& sort, const Operands& operands, Workspace& workspace) {
  const Array& source = operands[Sort::source];
  const Array& result = operands[Sort::positions];
  if (result.numel() == 0) return;
  if (element_size(source.dtype) == 8) return sort_rows<uint64_t, int64_t>(sort, source, result, workspace);
  if (source.shape[1] > INT32_MAX) return sort_rows<uint32_t, int64_t>(sort, source, result, workspace);
  sort_rows<uint32_t, int32_t>(sort, source, result, workspace);
}

}  // namespace ebb::detail::cpu
