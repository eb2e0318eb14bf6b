#pragma once

#include <ebb/tensor/core/block_cache.hpp>
#include <functional>

namespace ebb::detail::cuda {

/// Its blocks are aligned to 256 bytes.
class DeviceAllocator final : public BlockCache {
 public:
  /// `wait_for_queue` returns once no queued work can touch a freed block.
  explicit DeviceAllocator(std::function<void()> wait_for_queue) : wait_for_queue_(std::move(wait_for_queue)) {}

  /// For all GPUs.
  static void set_caching(bool enabled);

 private:
  bool is_caching() const override;
  Address from_driver(int64_t bytes) override;
  void wait_for_queue() override { wait_for_queue_(); }
  void to_driver(Address address) override;

  std::function<void()> wait_for_queue_;
};

}  // namespace ebb::detail::cuda
