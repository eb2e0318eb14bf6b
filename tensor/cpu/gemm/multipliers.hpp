#pragma once

// For kernels that share products out among threads themselves.

#include <ebb/tensor/cpu/gemm/narrow_multiplier.hpp>
#include <ebb/tensor/cpu/gemm/tile_multiplier.hpp>

namespace ebb::detail::cpu {

/// Calls `use` with the one of the two multipliers of tiles that takes the product's dtypes.
template <class T, class Use>
auto with_multiplier(const Product<T>& product, const Use& use) {
  if constexpr (sizeof(T) == 4) {
    if (product.is_narrow()) return use(NarrowMultiplier<T>(product));
  }
  return use(TileMultiplier<T>(product));
}

/// Of one batch item, roughly.
template <class T>
int64_t cycles_for(const Product<T>& product) {
  return with_multiplier(product, [](const auto& multiplier) { return multiplier.cycles(); });
}

/// In bytes. It is also enough for the product with fewer rows.
template <class T>
int64_t scratch_size_for(const Product<T>& product) {
  return with_multiplier(product, [](const auto& multiplier) { return multiplier.scratch_size(); });
}

/// On the calling thread. If there is a packed_b, that of each further batch item follows it.
template <class T>
void multiply_here(Product<T> product, std::byte* scratch) {
  with_multiplier(product, [&](const auto& multiplier) {
    for (int64_t item = 0; item < product.batch.count(); ++item) {
      multiplier.run({product.batch.at(item), {0, product.rows()}, {0, multiplier.panels()}, {0, product.depth()}},
                     scratch);
      if (product.packed_b != nullptr) product.packed_b += packed_size(product);
    }
  });
}

}  // namespace ebb::detail::cpu
