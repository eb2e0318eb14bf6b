#pragma once

#include <ebb/tensor/cpu/gemm/panels.hpp>
#include <ebb/tensor/cpu/gemm/product.hpp>

namespace ebb::detail::cpu {

/// TileMultiplier for operands that are narrower than the sums. It converts the factors block by block as it packs
/// them, and keeps the sums in scratch memory until they are whole, so that each is rounded once.
template <class T>
class NarrowMultiplier {
 public:
  /// Keeps a reference to `product`.
  explicit NarrowMultiplier(const Product<T>& product);

  int64_t panels() const { return panels_.count(); }
  int64_t cycles() const;
  int64_t scratch_size() const;
  void run(const Piece& piece, std::byte* scratch) const;

 private:
  /// Where the tiles read A.
  enum class Left : uint8_t { in_place, by_rows, by_columns };
  struct Band;

  Left choose_left() const;
  int64_t packed_a_size() const;
  int64_t packed_b_size() const;
  int64_t sums_size() const;
  void run_block(const Piece& piece, T* scratch) const;
  void arrange_left(Band& band, T* packed) const;
  void pack_by_columns(const Band& band, T* packed) const;
  void multiply_panel(Band& band, Range columns, T* sums) const;

  const Product<T>& product_;
  Packer<T> packer_;
  Panels<T> panels_;
  int64_t lanes_, panel_width_;  // of the widest
  int64_t block_depth_, block_words_, block_panels_, block_rows_;
  Left left_;
  bool stores_directly_;
};

}  // namespace ebb::detail::cpu
