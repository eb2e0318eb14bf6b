#include <atomic>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/core/observer.hpp>

namespace ebb::cuda {
namespace {

static_assert(kFastPathNames.size() == static_cast<size_t>(FastPath::graphs) + 1);

constinit std::atomic<int64_t> disabled_paths = 0;
constinit std::array<std::atomic<int64_t>, kFastPathNames.size()> times_taken{};
constinit std::array<std::atomic<int64_t>, kFastPathNames.size()> times_declined{};

size_t place_of(FastPath path) {
  const auto place = static_cast<size_t>(path);
  detail::check(place < kFastPathNames.size(), "FastPath", "there is no path ", place);
  return place;
}

int64_t bit_of(FastPath path) { return int64_t{1} << place_of(path); }

}  // namespace

void set_fast_path(FastPath path, bool enabled) {
  detail::release_held_kernels();
  enabled ? disabled_paths &= ~bit_of(path) : disabled_paths |= bit_of(path);
}

bool is_fast_path_enabled(FastPath path) { return (disabled_paths & bit_of(path)) == 0; }

FastPathStats fast_path_stats(FastPath path) { return {times_taken[place_of(path)], times_declined[place_of(path)]}; }

}  // namespace ebb::cuda

namespace ebb::detail::cuda {

bool count(FastPath path, bool is_taken) {
  ++(is_taken ? ebb::cuda::times_taken : ebb::cuda::times_declined)[ebb::cuda::place_of(path)];
  return is_taken;
}

int64_t disabled_fast_paths() { return ebb::cuda::disabled_paths; }

}  // namespace ebb::detail::cuda
