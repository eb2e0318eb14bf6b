#pragma once

#include <ebb/tensor/cpu/product.hpp>
#include <ebb/tensor/cpu/simd/blocks.hpp>

namespace ebb::detail::cpu {

/// Computes pieces of any product with register tiles: a block of B stays in the level-2 cache, packed into panels
/// as wide as a tile, while bands of A's rows stream past it.
template <class T>
class TileMultiplier {
 public:
  /// Keeps a reference to `product`.
  explicit TileMultiplier(const Product<T>& product);

  int64_t panels() const { return panels_; }
  /// Roughly, for one batch item.
  int64_t cycles() const;
  /// The bytes that run() needs: a whole number of cache lines.
  int64_t scratch_size() const;
  void run(const Piece& piece, std::byte* scratch) const;

 private:
  struct Block;

  int64_t first_vector(int64_t panel) const { return panel * panel_vectors_ + std::max<int64_t>(panel - narrow_panels_, 0); }
  Range columns_of(int64_t panel) const;
  int64_t packed_a_size() const;
  int64_t packed_b_size() const;
  void pack_b(const Block& block) const;
  void multiply_band(const Block& block, Range rows, const int64_t* a_rows, const int64_t* c_rows) const;
  void multiply_block(const Block& block) const;

  const Product<T>& product_;
  const TileKernels<T>& kernels_;
  CopyBlock copy_block_;
  int64_t panels_;
  int64_t panel_vectors_;
  int64_t narrow_panels_;  // the later ones are a vector wider
  int64_t block_depth_;
  int64_t block_panels_;
  bool packs_a_;
  bool packs_b_;
  bool stores_directly_;
};

}  // namespace ebb::detail::cpu
