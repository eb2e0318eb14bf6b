#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

namespace ebb {

/// The most dimensions that a tensor can have.
inline constexpr int64_t kMaxRank = 8;

/// One integer for each dimension of a tensor, held inline.
class IntList {
 public:
  IntList() = default;
  IntList(std::initializer_list<int64_t> values) : IntList(std::span(values.begin(), values.size())) {}
  IntList(const std::vector<int64_t>& values) : IntList(std::span(values)) {}
  explicit IntList(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  /// A negative index counts from the end. One out of range throws.
  int64_t operator[](int64_t index) const { return values_[position(index)]; }
  int64_t& operator[](int64_t index) { return values_[position(index)]; }

  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return values_.data() + size_; }

  void push_back(int64_t value) {
    if (size_ == kMaxRank) fail_full();
    values_[static_cast<size_t>(size_++)] = value;
  }
  /// Puts `value` before position `index`, which is in [0, size()].
  void insert(int64_t index, int64_t value);
  void erase(int64_t index);

  bool operator==(const IntList&) const = default;

 private:
  size_t position(int64_t index) const {
    if (index < -size_ || index >= size_) fail_index(index);
    return static_cast<size_t>(index < 0 ? index + size_ : index);
  }
  [[noreturn]] static void fail_full();
  [[noreturn]] void fail_index(int64_t index) const;

  std::array<int64_t, kMaxRank> values_{};  // zero past size_, so that == can compare them all
  int64_t size_ = 0;
};

/// The size of each dimension.
using Shape = IntList;
/// The distance, in elements, between neighbours along each dimension.
using Strides = IntList;

/// The dimensions that an operation works on: `1`, or `{0, -1}`.
struct Dims : IntList {
  using IntList::IntList;
  Dims() = default;
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Dims(T dim) : IntList{static_cast<int64_t>(dim)} {}
  /// Makes an error of `var(x, {.correction = 0})`, which GCC would otherwise read as dimension 0.
  explicit Dims(int dim) : IntList{dim} {}
};

/// A size or step over an image: one number for both axes, or `{height, width}`.
struct Size2d {
  Size2d(int64_t both) : height(both), width(both) {}
  Size2d(int64_t along_height, int64_t along_width) : height(along_height), width(along_width) {}

  int64_t height;
  int64_t width;
};

/// The same over a volume: one number, or `{depth, height, width}`.
struct Size3d {
  Size3d(int64_t all) : depth(all), height(all), width(all) {}
  Size3d(int64_t along_depth, int64_t along_height, int64_t along_width)
      : depth(along_depth), height(along_height), width(along_width) {}

  int64_t depth;
  int64_t height;
  int64_t width;
};

/// "[2, 3]".
std::string to_string(const IntList& list);

}  // namespace ebb
