#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ebb/tensor/device.hpp>

namespace ebb::detail {

/// The memory behind a tensor and its views.
class Storage {
 public:
  Storage(Device device, int64_t bytes);
  /// Stands for a caller's buffer, which it does not free.
  explicit Storage(Device device) : device_(device) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device() const { return device_; }
  /// Null for a caller's buffer.
  std::byte* owned_data() const { return data_; }

  /// Counts in-place writes, so that backward() can tell when a saved tensor has changed.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void note_write() { version_.fetch_add(1, std::memory_order_relaxed); }

 private:
  Device device_;
  int64_t bytes_ = 0;
  std::byte* data_ = nullptr;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace ebb::detail
