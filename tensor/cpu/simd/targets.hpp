#pragma once

// Which instruction sets the SIMD sources are compiled for, and the choice among them at run time.
// Include this before any of Highway.

#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_IS_DEBUG_BUILD 0  // its assertions would need Highway's library, of which Ebb uses the headers alone

#include <array>
#include <cstddef>

namespace ebb::detail::cpu {

/// The chosen one of AVX-512, AVX2, NEON and the baseline, as an index.
size_t current_target();

template <class T>
const T& for_current_target(const std::array<const T*, 3>& specific, const T* baseline) {
  const size_t target = current_target();
  return target < specific.size() ? *specific[target] : *baseline;
}

}  // namespace ebb::detail::cpu

/// The constant `name` as compiled for the chosen instruction set.
#define EBB_FOR_CURRENT_TARGET(name) \
  for_current_target({HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_NEON(name)}, HWY_CHOOSE_FALLBACK(name))
