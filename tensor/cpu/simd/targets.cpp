#include <ebb/tensor/cpu/simd/targets.hpp>

#include <hwy/targets.h>

#include <atomic>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/cpu_settings.hpp>

namespace ebb {
namespace {

constexpr std::array kNames{"avx512", "avx2", "neon", "baseline"};

/// Asks the compiler's run time and not Highway's, whose library can take 6 ms to load.
bool runs_here(size_t target) {
#if HWY_ARCH_X86
  __builtin_cpu_init();  // for callers among the static initializers
  const std::array has{static_cast<bool>(__builtin_cpu_supports("x86-64-v4")),
                       static_cast<bool>(__builtin_cpu_supports("x86-64-v3")), false};
#else
  const std::array has{false, false, HWY_ARCH_ARM_A64 != 0};
#endif
  constexpr std::array<int64_t, 3> kCompiled{HWY_TARGETS & HWY_AVX3, HWY_TARGETS & HWY_AVX2, HWY_TARGETS & HWY_NEON};
  return target == has.size() || (has[target] && kCompiled[target] != 0);
}

std::atomic<size_t>& chosen_target() {
  static std::atomic<size_t> target = [] {
    size_t fastest = 0;
    while (!runs_here(fastest)) ++fastest;
    return fastest;
  }();
  return target;
}

}  // namespace

size_t detail::cpu::current_target() { return chosen_target().load(std::memory_order_relaxed); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (size_t target = 0; target < kNames.size(); ++target) {
    if (runs_here(target)) names.emplace_back(kNames[target]);
  }
  return names;
}

void set_instruction_set(const std::string& name) {
  for (size_t target = 0; target < kNames.size(); ++target) {
    if (name == kNames[target] && runs_here(target)) {
      detail::release_held_kernels();
      chosen_target() = target;
      return;
    }
  }
  std::string choices;
  for (const std::string& choice : instruction_sets()) detail::append_item(choices, {choice});
  detail::fail("set_instruction_set", "this machine does not run \"", name, "\"; it has ", choices);
}

std::string get_instruction_set() { return kNames[detail::cpu::current_target()]; }

}  // namespace ebb
