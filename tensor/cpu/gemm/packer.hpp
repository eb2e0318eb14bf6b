#pragma once

#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/cpu/simd/tiles.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {

/// Brings factors of any dtype and strides into the form that a tile multiplies, which is words as large as T. A word
/// is one value, or a pair of bf16 that are neighbours in depth. Zeros fill the last words.
template <class T>
class Packer {
 public:
  Packer() = default;
  /// It makes pairs where the processor multiplies them, and otherwise rounds f32 to bf16 as it packs.
  explicit Packer(bool in_bf16) : in_bf16_(in_bf16), pairs_(in_bf16 ? pair_kernels() : nullptr) {}

  /// One that rounds nothing unless that lets it multiply pairs.
  static Packer if_faster(bool in_bf16) { return Packer(in_bf16 && pair_kernels() != nullptr); }

  bool in_pairs() const { return std::same_as<T, float> && pairs_ != nullptr; }
  /// Whether the left factor must be one that pack_left() has written, with room for whole bands of rows.
  bool needs_packed_left() const { return in_pairs() && pairs_->tile_side > 1; }
  bool stores_bf16() const { return in_pairs() && pairs_->stores_bf16; }
  /// Of the values in the words.
  DType dtype() const { return in_pairs() ? DType::bf16 : dtype_of<T>(); }
  /// Whether such elements are words as they are, given even offsets for pairs.
  bool takes(Elements elements) const { return elements.dtype == dtype() && (in_pairs() || !in_bf16_); }
  int64_t words_for(int64_t depth) const {
    return in_pairs() ? round_up(ceil_div(depth, 2), pairs_->tile_side) : depth;
  }

  /// Copies values to rows of dtype(), whose `stride` counts those.
  void read(const Block& block, Elements rows, int64_t stride) const;
  /// Fills rows that hold `depth` values up to words_for() that.
  void finish_left(int64_t rows, int64_t depth, T* words, int64_t stride) const;
  /// From [rows, depth] to [rows, words].
  void pack_left(const Block& a, T* words, int64_t stride) const;
  /// From [depth, columns] to [words, columns].
  void pack_right(const Block& b, T* words, int64_t stride) const;

  struct Left {
    const T* data;
    int64_t row_stride, depth_stride;
  };
  /// A small left factor as it lies, or else packed into `room`, which has room_for_left() words.
  Left left(const Block& a, T* room) const;
  int64_t room_for_left(int64_t rows, int64_t depth) const {
    return round_up(rows, 16) * round_up(words_for(depth), 16);
  }

  using RunStrip = void (*)(const Strip<T>&);
  RunStrip strip_kernel() const {
    if constexpr (std::same_as<T, float>) {
      if (in_pairs()) return pairs_->strip;
    }
    return tile_kernels<T>().strip;
  }

 private:
  bool in_bf16_ = false;
  const PairKernels* pairs_ = nullptr;
};

}  // namespace ebb::detail::cpu
