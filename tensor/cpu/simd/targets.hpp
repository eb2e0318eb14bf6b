#pragma once

// Which instruction sets the SIMD sources are compiled for, and the choice among them at run time.
// Include this before any of Highway.

#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_IS_DEBUG_BUILD 0  // its assertions would need Highway's library, of which Ebb uses the headers alone

#include <array>
#include <cstddef>
#include <optional>

namespace ebb::detail::cpu {

/// The chosen one of AVX-512, AVX2, NEON and the baseline, as an index.
size_t current_target();

/// What a processor may have on top of AVX-512 or NEON.
struct Extensions {
  bool bf16_dots = false;  // AVX512-BF16, or Arm's BFDOT
  bool int8_dots = false;  // AVX512-VNNI, or Arm's SDOT
  bool amx = false;
};

/// Those that go with the chosen instruction set.
Extensions current_extensions();
/// Whether the processor has AMX, and Linux lets this process use it. The first call asks for that.
bool may_use_amx();
/// For tests, which turn extensions off or emulate them. None restores the processor's own.
void pretend_extensions(std::optional<Extensions> extensions);

template <class T>
const T& for_current_target(const std::array<const T*, 3>& specific, const T* baseline) {
  const size_t target = current_target();
  return target < specific.size() ? *specific[target] : *baseline;
}

}  // namespace ebb::detail::cpu

/// The constant `name` as compiled for the chosen instruction set.
#define EBB_FOR_CURRENT_TARGET(name) \
  for_current_target({HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_NEON(name)}, HWY_CHOOSE_FALLBACK(name))
