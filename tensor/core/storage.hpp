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
class Observer;

enum class Access : uint8_t { read, write };

/// The memory behind a tensor and its views.
class Storage {
 public:
  /// How the memory came to be. Only its maker changes this, before anyone else has it.
  struct History {
    uint64_t born_in_log = 0;     // see WriteLog
    bool is_reordered = false;    // by Ebb's choice, so that the tensor is not row-major
    bool is_literal = false;      // made of C++ values within a captured call, so likely the same in the next
    bool is_failed_view = false;  // see lost_writes.hpp for this and the next two
    std::string_view copied_by{};
    std::weak_ptr<Storage> original{};
  };

  /// The captured calls that hold back kernels on this memory. Each has one shared_ptr to the storage.
  struct Holds {
    int count() const { return readers + (writer != nullptr ? 1 : 0); }
    /// Whether their kernels must run before such an access.
    bool delay(Access access) const { return writer != nullptr || (access == Access::write && readers > 0); }

    std::atomic<const Observer*> writer = nullptr;
    std::atomic<int> readers = 0;
    uint32_t writers_slot = 0;  // the writer's own number for the storage
  };

  enum class Allocation : uint8_t { now, deferred };

  Storage(Device device, int64_t bytes, Allocation allocation = Allocation::now);
  /// Stands for a caller's buffer, which it does not free.
  Storage(Device device, Address buffer, Access access = Access::write)
      : device_(device, device.index()), address_(buffer), is_exposed_(true), is_read_only_(access == Access::read) {}
  /// Another name for the memory of `original`, by which a recording tells an argument from its aliases.
  explicit Storage(const std::shared_ptr<Storage>& original)
      : device_(original->device_),
        address_(original->address_),
        original_(original->original_ ? original->original_ : original) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device() const { return device_; }
  /// Until there is memory, an address that nothing else has, and that cannot be used.
  Address address() const { return has_memory() ? address_ : Address(const_cast<Storage*>(this), 0); }
  bool owns_memory() const { return allocator_ != nullptr; }
  int64_t owned_bytes() const { return bytes_; }
  History& history() { return history_; }
  Holds& holds() { return holds_; }

  bool has_memory() const { return state_.load(std::memory_order_acquire) == State::ready; }
  /// Allocates what was deferred, at `wish` if the backend can. Any thread may call it, also more than once.
  void take_memory(Address wish = {});
  /// An error has kept the kernel that was to write this from running.
  void mark_lost() { state_ = State::lost; }
  bool is_lost() const { return state_ == State::lost; }

  /// Counts in-place writes, so that backward() can tell when a saved tensor has changed.
  uint64_t version() const { return root().version_.load(std::memory_order_relaxed); }
  void note_write() const;

  /// Whether a caller has the address, and may write without counting.
  bool is_exposed() const { return root().is_exposed_.load(std::memory_order_relaxed); }
  void expose() const;
  bool is_read_only() const { return root().is_read_only_; }
  /// A graph has kept the elements, so it will want to know whether such a caller has changed them.
  void note_saved() const;
  /// For memory on the CPU that was saved first, and exposed later.
  bool has_changed_since_exposure() const { return root().fingerprint_at_exposure_ != root().whole_fingerprint(); }

  /// Changes when it is exposed, or when a tensor gives it up for another. A frozen plan then no longer holds.
  uint32_t generation() const { return root().generation_.load(std::memory_order_relaxed); }
  void begin_generation() const { ++root().generation_; }

  /// Whether it is or was a variable's, or has been prepared from one. See prepared_weights.hpp.
  bool is_weight() const { return is_weight_.load(std::memory_order_relaxed); }
  void mark_as_weight() { is_weight_.store(true, std::memory_order_relaxed); }
  /// Counts a use, and tells whether the elements have served before, unchanged and outside training.
  bool note_reuse();
  void note_prepared() { has_prepared_ = true; }

 private:
  enum class State : uint8_t { deferred, arriving, ready, lost };

  const Storage& root() const { return original_ ? *original_ : *this; }
  uint64_t whole_fingerprint() const;

  Device device_;
  int64_t bytes_ = 0;
  Backend* allocator_ = nullptr;
  Address address_;
  std::shared_ptr<Storage> original_;
  Holds holds_;
  mutable std::atomic<uint64_t> version_ = 0;
  mutable std::atomic<uint64_t> fingerprint_at_exposure_ = 0;
  mutable std::atomic<uint32_t> generation_ = 0;
  std::atomic<State> state_ = State::ready;
  mutable std::atomic<bool> is_exposed_ = false;
  bool is_read_only_ = false;
  mutable std::atomic<bool> was_saved_ = false;
  std::atomic<bool> is_weight_ = false;
  mutable std::atomic<bool> has_prepared_ = false;
  mutable std::atomic<int8_t> uses_until_reuse_ = 1;
  History history_;
};

/// How many tensors and graphs share the storage. Held kernels do not count, since an eager call would have run them.
inline int64_t owners_of(const std::shared_ptr<Storage>& storage) {
  return storage ? storage.use_count() - storage->holds().count() : 0;
}

/// Null if no tensor or graph has the storage any more.
inline std::shared_ptr<Storage> if_owned(const std::weak_ptr<Storage>& watched) {
  std::shared_ptr<Storage> storage = watched.lock();
  if (owners_of(storage) <= 1) storage.reset();
  return storage;
}

}  // namespace ebb::detail
