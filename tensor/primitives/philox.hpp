#pragma once

// Counter-based random numbers: element i of a draw depends on the seed, the draw's first counter and i alone.

#include <array>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/primitives/primitives.hpp>
#include <numbers>

namespace ebb::detail {

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), as two 64-bit words.
constexpr std::array<uint64_t, 2> philox(uint64_t key, uint64_t counter) {
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32U);
  std::array<uint32_t, 4> x{static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32U), 0, 0};
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
    x = {static_cast<uint32_t>(second >> 32U) ^ x[1] ^ key0, static_cast<uint32_t>(second),
         static_cast<uint32_t>(first >> 32U) ^ x[3] ^ key1, static_cast<uint32_t>(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return {x[0] | uint64_t{x[1]} << 32U, x[2] | uint64_t{x[3]} << 32U};
}

template <class T>
inline constexpr unsigned kDigits = info(dtype_of<T>()).digits;

/// Uniform in [0, 1), from only as many bits as T holds, so that it never rounds up to 1.
template <class T>
constexpr T uniform_from(uint64_t word) {
  return convert<T>(static_cast<double>(word >> (64 - kDigits<T>)) / static_cast<double>(uint64_t{1} << kDigits<T>));
}

/// Two independent normal numbers, by the Box-Muller transform.
template <class T>
constexpr std::array<T, 2> normals_from(std::array<uint64_t, 2> words) {
  using Real = std::conditional_t<std::same_as<T, double>, double, float>;
  const Real radius = std::sqrt(-2 * std::log(static_cast<Real>(1 - uniform_from<double>(words[0]))));
  const Real angle = 2 * std::numbers::pi_v<Real> * uniform_from<Real>(words[1]);
  return {convert<T>(radius * std::cos(angle)), convert<T>(radius * std::sin(angle))};
}

constexpr int64_t integer_from(uint64_t word, int64_t low, int64_t high) {
  const auto first = static_cast<uint64_t>(low);
  return static_cast<int64_t>(first + word % (static_cast<uint64_t>(high) - first));
}

/// The two elements that one counter gives.
template <class T>
constexpr std::array<T, 2> sample(const Random& random, uint64_t seed, int64_t counter) {
  const std::array<uint64_t, 2> words = philox(seed, static_cast<uint64_t>(counter));
  if constexpr (std::same_as<T, int64_t>) {
    return {integer_from(words[0], random.low, random.high), integer_from(words[1], random.low, random.high)};
  } else {
    if (random.distribution == Distribution::normal) return normals_from<T>(words);
    return {uniform_from<T>(words[0]), uniform_from<T>(words[1])};
  }
}

/// The counters of one draw, two elements to each.
struct Draw {
  uint64_t seed;
  int64_t first_counter;
  int64_t pairs;
};

/// Takes the counters for `count` elements from a generator, which replays on several threads may share.
inline Draw begin_draw(int64_t* generator, int64_t count) {
  const int64_t pairs = ceil_div(count, 2);
  return {static_cast<uint64_t>(generator[0]), std::atomic_ref(generator[1]).fetch_add(pairs), pairs};
}

}  // namespace ebb::detail
