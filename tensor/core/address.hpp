#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace ebb::detail {

/// A place in a device's memory: a buffer, which only its backend can look into, and an offset in bytes.
/// A device with pointers has all its memory in one buffer, the null one, so that an offset there is a pointer.
struct Address {
  Address() = default;
  Address(void* pointer) : offset(reinterpret_cast<intptr_t>(pointer)) {}
  Address(void* handle, int64_t bytes) : buffer(handle), offset(bytes) {}

  /// Only for a device with pointers.
  std::byte* pointer() const { return reinterpret_cast<std::byte*>(offset); }

  Address operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
  explicit operator bool() const { return *this != Address(); }
  auto operator<=>(const Address&) const = default;

  void* buffer = nullptr;
  int64_t offset = 0;
};

}  // namespace ebb::detail
