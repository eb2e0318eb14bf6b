#include <bit>
#include <cstring>
#include <ebb/tensor/core/fingerprint.hpp>
#include <ebb/tensor/core/loop.hpp>

namespace ebb::detail {
namespace {

uint64_t mixed(uint64_t hash, uint64_t word) { return std::rotl(hash ^ word, 29) * 0x9e3779b97f4a7c15; }

/// In several lanes, so that it keeps up with the cache.
uint64_t mixed(uint64_t hash, const std::byte* bytes, int64_t count) {
  std::array<uint64_t, 8> lanes{};
  std::array<uint64_t, 8> words{};
  constexpr int64_t kStep = sizeof(words);
  if (count >= kStep) {
    for (; count >= kStep; count -= kStep, bytes += kStep) {
      std::memcpy(words.data(), bytes, sizeof(words));
      for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = mixed(lanes[i], words[i]);
    }
    for (const uint64_t lane : lanes) hash = mixed(hash, lane);
  }
  for (int64_t i = 0; i < count; ++i) hash = mixed(hash, static_cast<uint64_t>(bytes[i]));
  return hash;
}

}  // namespace

uint64_t fingerprint(const Array& array) {
  uint64_t hash = 0;
  if (array.numel() == 0) return hash;
  const Loop loop(array.shape, array.order(), {array.strides});
  const int64_t stride = loop.strides(0)[0];
  const int64_t size = element_size(array.dtype);
  loop.for_each_run({0, loop.count()}, [&](const Offsets& at, int64_t length) {
    const int64_t adjacent = stride == 1 ? length : 1;
    for (int64_t i = 0; i < length; i += adjacent) hash = mixed(hash, array.at(at[0] + i * stride), adjacent * size);
  });
  return hash;
}

}  // namespace ebb::detail
