#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ebb/tensor/device.hpp>

namespace ebb::detail {

struct Job;
class Workspace;

class Allocator {
 public:
  virtual ~Allocator() = default;

  /// Never null, even for 0 bytes.
  virtual std::byte* allocate(int64_t bytes) = 0;
  virtual void deallocate(std::byte* data, int64_t bytes) noexcept = 0;
};

/// All that Ebb asks of a device.
class Backend : public Allocator {
 public:
  /// Whether kernels can use a caller's buffer.
  virtual bool can_address(const void* data) = 0;

  virtual void empty_cache() = 0;
  /// Copies to the host, after the work before it.
  virtual void read(void* destination, const void* source, int64_t bytes) = 0;
  /// A view never comes here. A Movement does only as the head of a chain.
  virtual void run(const Job& job, Workspace& workspace) = 0;
};

inline constexpr std::array kDevices{Device::cpu, Device::cuda};

/// Throws if the device has no backend in this program.
Backend& backend(Device device);

/// Scratch memory for one call. Kernels never allocate: they declare their needs here, outside any parallel loop.
class Workspace {
 public:
  explicit Workspace(Allocator& owner) : owner_(owner) {}
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  /// Room for `count` uninitialized values, aligned to a cache line.
  template <class T>
  T* reserve(int64_t count) {
    return reinterpret_cast<T*>(reserve_bytes(count * int64_t{sizeof(T)}));
  }

  Allocator& owner() const { return owner_; }

  /// Gives back all that has been reserved.
  void clear() noexcept;

 private:
  struct Block {
    std::byte* data;
    int64_t bytes;
  };

  std::byte* reserve_bytes(int64_t bytes);

  Allocator& owner_;
  std::array<Block, 16> blocks_;
  size_t used_ = 0;
};

}  // namespace ebb::detail
