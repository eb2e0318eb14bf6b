#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ebb/tensor/device.hpp>
#include <memory>

namespace ebb::detail {

/// The memory behind a tensor and its views.
class Storage {
 public:
  Storage(Device device, int64_t bytes);
  /// Stands for a caller's buffer, which it does not free.
  explicit Storage(Device device) : device_(device), is_exposed_(true) {}
  /// Another name for the memory of `original`, by which a recording tells an argument from its aliases.
  explicit Storage(const std::shared_ptr<Storage>& original)
      : device_(original->device_), original_(original->original_ ? original->original_ : original) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device() const { return device_; }
  /// Null for a caller's buffer.
  std::byte* owned_data() const { return data_; }
  int64_t owned_bytes() const { return bytes_; }

  /// Counts in-place writes, so that backward() can tell when a saved tensor has changed.
  uint64_t version() const { return root().version_.load(std::memory_order_relaxed); }
  void note_write() const { root().version_.fetch_add(1, std::memory_order_relaxed); }

  /// Whether a caller has the address, and may write without counting.
  bool is_exposed() const { return root().is_exposed_.load(std::memory_order_relaxed); }
  void expose() const { root().is_exposed_.store(true, std::memory_order_relaxed); }

 private:
  const Storage& root() const { return original_ ? *original_ : *this; }

  Device device_;
  int64_t bytes_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<Storage> original_;
  mutable std::atomic<uint64_t> version_ = 0;
  mutable std::atomic<bool> is_exposed_ = false;
};

}  // namespace ebb::detail
