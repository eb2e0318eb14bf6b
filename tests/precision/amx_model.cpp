// The encodings and the operations are those of Intel's Software Developer's Manual, volume 2.

#include "amx_model.hpp"

#ifdef __x86_64__
#include <ucontext.h>

#include <array>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace ebb::test {
namespace {

constexpr int kSide = 16;
using Tile = std::array<std::array<uint32_t, kSide>, kSide>;

struct {
  bool is_configured = false;
  int products = 0;
  std::array<Tile, 8> tiles{};
} unit;

void require(bool holds) {
  if (!holds) std::abort();
}

/// The model has only whole tiles.
void configure(const uint8_t* bytes) {
  std::array<uint8_t, 64> expected{1};
  for (size_t tile = 0; tile < 8; ++tile) {
    expected.at(16 + 2 * tile) = 4 * kSide;
    expected.at(48 + tile) = kSide;
  }
  require(std::memcmp(bytes, expected.data(), expected.size()) == 0);
  unit.tiles = {};
  unit.is_configured = true;
}

float flushed(float value) { return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.F, value) : value; }

void add_product(Tile& sums, const Tile& a, const Tile& b) {
  const auto half = [](uint32_t pair, int i) {
    return flushed(std::bit_cast<float>(i == 0 ? pair << 16U : pair & 0xffff0000U));
  };
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column) {
      std::array<float, 2> parts{};
      for (int k = 0; k < 2 * kSide; ++k)
        parts[k % 2] = flushed(std::fma(half(a[row][k / 2], k % 2), half(b[k / 2][column], k % 2), parts[k % 2]));
      sums[row][column] =
          std::bit_cast<uint32_t>(flushed(flushed(std::bit_cast<float>(sums[row][column])) + (parts[0] + parts[1])));
    }
  }
  ++unit.products;
}

/// An instruction with a VEX prefix of three bytes.
struct Instruction {
  explicit Instruction(const greg_t* registers) : bytes(reinterpret_cast<const uint8_t*>(registers[REG_RIP])) {
    require(bytes[0] == 0xc4 && (bytes[1] & 0x1f) == 2 && (bytes[2] & 0x84) == 0);
    const int mode = bytes[4] >> 6;
    if (mode == 3) return;
    constexpr std::array kPlaces{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                 REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    const auto extended = [&](int low, int inverted_bit) {
      return (low & 7) + ((bytes[1] & inverted_bit) == 0 ? 8 : 0);
    };
    int base = bytes[4];
    if ((base & 7) == 4) {
      base = bytes[length++];
      const int index = extended(base >> 3, 0x40);
      stride = index == 4 ? 0 : registers[kPlaces.at(index)] * (1 << (base >> 6));
    }
    require(mode == 1 || (mode == 0 && (base & 7) != 5));
    const int displacement = mode == 1 ? static_cast<int8_t>(bytes[length++]) : 0;
    memory = reinterpret_cast<uint8_t*>(registers[kPlaces.at(extended(base, 0x20))] + displacement);
  }

  const uint8_t* bytes;
  int length = 5;
  uint8_t* memory = nullptr;
  int64_t stride = 0;
};

void run_instruction(int /*signal*/, siginfo_t* /*info*/, void* context) {
  enum Prefix : uint8_t { none = 0, f3 = 2, f2 = 3 };
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Instruction own(registers);
  registers[REG_RIP] += own.length;
  const auto is = [&](int opcode, Prefix prefix) { return own.bytes[3] == opcode && (own.bytes[2] & 3) == prefix; };
  if (is(0x49, none)) return own.memory != nullptr ? configure(own.memory) : void(unit.is_configured = false);
  require(unit.is_configured);
  Tile& tile = unit.tiles.at(own.bytes[4] >> 3 & 7);
  if (is(0x49, f2)) {
    tile = {};
  } else if (is(0x5c, f3)) {
    const Tile& a = unit.tiles.at(own.bytes[4] & 7);
    const Tile& b = unit.tiles.at(~own.bytes[2] >> 3 & 15);
    require(&a != &b && &a != &tile && &b != &tile);
    add_product(tile, a, b);
  } else {
    require((is(0x4b, f2) || is(0x4b, f3)) && own.memory != nullptr);
    for (int row = 0; row < kSide; ++row) {
      uint8_t* line = own.memory + row * own.stride;
      is(0x4b, f2) ? std::memcpy(&tile[row], line, sizeof tile[row]) : std::memcpy(line, &tile[row], sizeof tile[row]);
    }
  }
}

}  // namespace

AmxModel::AmxModel() {
  unit.products = 0;
  struct sigaction action{};
  action.sa_sigaction = run_instruction;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, nullptr);
}

AmxModel::~AmxModel() { static_cast<void>(std::signal(SIGILL, SIG_DFL)); }

int AmxModel::products() { return unit.products; }
bool AmxModel::is_released() { return !unit.is_configured; }

}  // namespace ebb::test
#endif
