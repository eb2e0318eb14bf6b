#pragma once

#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <map>

namespace ebb::detail::planning {

/// Uninitialized memory that only grows.
class Block {
 public:
  explicit Block(Device device) : device_(device) {}

  /// May move the block.
  void reserve(int64_t bytes);
  Address address() const { return storage_ ? storage_->address() : Address(); }
  int64_t bytes() const { return storage_ ? storage_->owned_bytes() : 0; }
  Device device() const { return device_; }

 private:
  Device device_;
  std::unique_ptr<Storage> storage_;
};

/// The workspaces of a replay, as a stack. What does not fit comes from the backend, until grow() makes room for it.
class Scratch final : public Allocator {
 public:
  explicit Scratch(Device device) : block_(device) {}

  Address allocate(int64_t bytes) override;
  void deallocate(Address address, int64_t bytes) noexcept override;

  void grow() { block_.reserve(needed_); }
  /// While sealed, what does not fit counts as out of memory: a graph cannot allocate.
  void seal(bool is_sealed) { is_sealed_ = is_sealed; }
  const Block& block() const { return block_; }

 private:
  Block block_;
  int64_t used_ = 0;
  int64_t needed_ = 0;
  bool is_sealed_ = false;
};

/// What the plans of one captured step share on one device, since only one runs at a time.
struct Arena {
  explicit Arena(Device device) : temporaries(device), scratch(device) {}

  Block temporaries;
  Scratch scratch;
};

class Arenas {
 public:
  Arena& operator[](Device device) { return arenas_.try_emplace(device, device).first->second; }

 private:
  std::map<Device, Arena> arenas_;
};

/// Less than this is not worth giving back to the system.
inline constexpr int64_t kBytesWorthFreeing = int64_t{1} << 20;

}  // namespace ebb::detail::planning
