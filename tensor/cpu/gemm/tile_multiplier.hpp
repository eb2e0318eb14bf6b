#pragma once

#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/cpu/gemm/panels.hpp>
#include <ebb/tensor/cpu/gemm/product.hpp>
#include <ebb/tensor/cpu/simd/blocks.hpp>

namespace ebb::detail::cpu {

/// Computes pieces of a product of T with register tiles: a block of B is packed into panels as wide as a tile. A band
/// of A's rows then stays in the level-2 cache while each panel in turn stays in the level-1 cache.
template <class T>
class TileMultiplier {
 public:
  /// Keeps a reference to `product`.
  explicit TileMultiplier(const Product<T>& product);

  int64_t panels() const { return panels_.count(); }
  bool packs_b() const { return packs_b_; }
  /// Whether B is large and has few rows to serve, so that waiting for it would take much of the time.
  bool streams_b() const { return streams_b_; }
  /// Roughly, for one batch item.
  int64_t cycles() const;
  /// The bytes that run() needs: a whole number of cache lines.
  int64_t scratch_size() const;
  void run(const Piece& piece, std::byte* scratch) const;

  /// Calls `visit(panels, depth)` for each block of B that is packed at a time, in the order of summing.
  template <class Visit>
  void for_each_block(Range panels, Range depth, const Visit& visit) const {
    const int64_t blocks = ceil_div(panels.size(), block_panels_);
    for (int64_t index = 0; index < blocks; ++index) {
      const Range share = share_of(panels.size(), blocks, index);
      for (int64_t k = depth.begin; k < depth.end; k += block_depth_) {
        visit(Range{panels.begin + share.begin, panels.begin + share.end},
              Range{k, std::min(k + block_depth_, depth.end)});
      }
    }
  }
  /// One step of run(), for a piece with the panels of one block. The scratch memory may hold the block already.
  void run_block(const Piece& piece, Range depth, std::byte* scratch, bool is_packed, Lookahead* ahead = nullptr) const;

 private:
  struct Stretch;

  int64_t packed_a_size() const;
  int64_t packed_b_size() const;
  void pack_band(const Strip<T>& band, const Stretch& block) const;
  Lookahead lookahead_for(const Offsets& item, Range panels, Range depth) const;
  void run_streaming(const Piece& piece, std::byte* scratch) const;
  void multiply_band(const Stretch& block, Range rows) const;
  void multiply_and_scatter(Strip<T> strip, int64_t columns, Finish<T> finish, T* c, const int64_t* c_rows,
                            T* sums) const;

  const Product<T>& product_;
  const TileKernels<T>& kernels_;
  CopyBlock copy_block_;
  Panels<T> panels_;
  int64_t block_depth_;
  int64_t block_panels_;
  bool streams_b_;
  bool packs_a_;
  bool packs_b_;
  bool stores_directly_;
};

}  // namespace ebb::detail::cpu
