#include <ebb/tensor/cpu/simd/targets.hpp>

#include <hwy/targets.h>

#if HWY_ARCH_X86
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#include <atomic>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/cpu_settings.hpp>

namespace ebb {
namespace {

constexpr std::array kNames{"avx512", "avx2", "neon", "baseline"};
constexpr size_t kAvx512 = 0;
constexpr size_t kNeon = 2;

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

using detail::cpu::Extensions;

Extensions own_extensions() {
#if HWY_ARCH_X86
  constexpr unsigned kAmxBf16 = 1U << 22U;  // of CPUID's leaf 7
  std::array<unsigned, 4> leaf{};
  __get_cpuid_count(7, 0, leaf.data(), &leaf[1], &leaf[2], &leaf[3]);
  __builtin_cpu_init();
  const auto has_bf16 = static_cast<bool>(__builtin_cpu_supports("avx512bf16"));
  return {has_bf16, static_cast<bool>(__builtin_cpu_supports("avx512vnni")), has_bf16 && (leaf[3] & kAmxBf16) != 0};
#elif HWY_ARCH_ARM_A64 && defined(__linux__)
  return {(getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0, (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
#else
  return {};
#endif
}

bool ask_for_amx() {
#if HWY_ARCH_X86_64 && defined(__linux__)
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

constinit std::optional<Extensions> pretended;

}  // namespace

size_t detail::cpu::current_target() { return chosen_target().load(std::memory_order_relaxed); }

Extensions detail::cpu::current_extensions() {
  static const Extensions own = own_extensions();
  return current_target() == (HWY_ARCH_X86 ? kAvx512 : kNeon) ? pretended.value_or(own) : Extensions();
}

bool detail::cpu::may_use_amx() {
  if (const bool has_it = current_extensions().amx; !has_it || pretended) return has_it;
  static const bool is_granted = ask_for_amx();
  return is_granted;
}

void detail::cpu::pretend_extensions(std::optional<Extensions> extensions) { pretended = extensions; }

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
