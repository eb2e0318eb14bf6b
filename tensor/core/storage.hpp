#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ebb/tensor/core/address.hpp>
#include <ebb/tensor/device.hpp>
#include <memory>
#include <string_view>

namespace ebb::detail {

class Backend;

/// The memory behind a tensor and its views.
class Storage {
 public:
  /// How the memory came to be. Only its maker changes this, before anyone else has it.
  struct History {
    uint64_t born_in_log = 0;     // see WriteLog
    bool is_reordered = false;    // by Ebb's choice, so that the tensor is not row-major
    bool is_failed_view = false;  // see lost_writes.hpp for this and the next two
    std::string_view copied_by{};
    std::weak_ptr<Storage> original{};
  };

  Storage(Device device, int64_t bytes);
  /// Stands for a caller's buffer, which it does not free.
  explicit Storage(Device device) : device_(device, device.index()), is_exposed_(true) {}
  /// Another name for the memory of `original`, by which a recording tells an argument from its aliases.
  explicit Storage(const std::shared_ptr<Storage>& original)
      : device_(original->device_), original_(original->original_ ? original->original_ : original) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device() const { return device_; }
  /// Null for a caller's buffer.
  Address owned_memory() const { return address_; }
  int64_t owned_bytes() const { return bytes_; }
  History& history() { return history_; }

  /// Counts in-place writes, so that backward() can tell when a saved tensor has changed.
  uint64_t version() const { return root().version_.load(std::memory_order_relaxed); }
  void note_write() const { root().version_.fetch_add(1, std::memory_order_relaxed); }

  /// Whether a caller has the address, and may write without counting.
  bool is_exposed() const { return root().is_exposed_.load(std::memory_order_relaxed); }
  void expose() const;
  /// A graph has kept the elements, so it will want to know whether such a caller has changed them.
  void note_saved() const { root().was_saved_.store(true, std::memory_order_relaxed); }
  /// For memory on the CPU that was saved first, and exposed later.
  bool has_changed_since_exposure() const { return root().fingerprint_at_exposure_ != root().whole_fingerprint(); }

 private:
  const Storage& root() const { return original_ ? *original_ : *this; }
  uint64_t whole_fingerprint() const;

  Device device_;
  int64_t bytes_ = 0;
  Backend* allocator_ = nullptr;
  Address address_;
  std::shared_ptr<Storage> original_;
  mutable std::atomic<uint64_t> version_ = 0;
  mutable std::atomic<uint64_t> fingerprint_at_exposure_ = 0;
  mutable std::atomic<bool> is_exposed_ = false;
  mutable std::atomic<bool> was_saved_ = false;
  History history_;
};

}  // namespace ebb::detail
