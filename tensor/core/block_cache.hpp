#pragma once

#include <ebb/tensor/core/address.hpp>
#include <ebb/tensor/device.hpp>
#include <map>

namespace ebb::detail {

/// The memory of a GPU. It keeps freed blocks for the next request of their size class, because a driver is slow to
/// allocate and to free. All work is on one queue, so a block can go to its next owner while kernels of the last wait.
class BlockCache {
 public:
  virtual ~BlockCache() = default;

  /// It is the block at `wish` if that is free, and of the size.
  Address allocate(int64_t bytes, Address wish = {});
  /// Makes no call to the driver, which may have shut down.
  void deallocate(Address address) noexcept;
  void empty_cache();

  const MemoryStats& stats() const { return stats_; }
  void reset_peaks();

 private:
  struct Block {
    int64_t bytes;
    Address next_free{};
  };

  /// If not, each block is new and has its exact size, so that a checker sees its bounds.
  virtual bool is_caching() const = 0;
  /// No request is rounded up past this.
  virtual int64_t largest_block() const { return INT64_MAX; }
  /// It may throw an OutOfMemoryError.
  virtual Address from_driver(int64_t bytes) = 0;
  /// Comes before to_driver(), for a driver that would free a block under the work that is queued.
  virtual void wait_for_queue() {}
  virtual void to_driver(Address address) = 0;

  Address new_block(int64_t bytes);

  std::map<Address, Block> blocks_;
  std::map<int64_t, Address> free_lists_;  // by size
  MemoryStats stats_;
};

}  // namespace ebb::detail
