#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ebb/tensor/device.hpp>
#include <ebb/tensor/shape.hpp>
#include <functional>
#include <memory>

namespace ebb::detail {

struct Job;
struct Primitive;
class Workspace;

namespace planning {
struct Step;
struct Tape;
}  // namespace planning

class Allocator {
 public:
  virtual ~Allocator() = default;

  /// Never null, even for 0 bytes.
  virtual std::byte* allocate(int64_t bytes) = 0;
  virtual void deallocate(std::byte* data, int64_t bytes) noexcept = 0;
};

/// Work that has been recorded with its addresses and arguments, and is queued by one call.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void launch() const = 0;
};

/// All that Ebb asks of a device.
class Backend : public Allocator {
 public:
  /// If not, allocate() throws with the reason.
  virtual bool is_usable() = 0;
  /// Of what allocate() gives, in bytes.
  virtual int64_t alignment() const = 0;
  /// Whether kernels can use a caller's buffer.
  virtual bool can_address(const void* data) = 0;
  virtual void empty_cache() = 0;
  /// Copies to the host, after the work before it.
  virtual void read(void* destination, const void* source, int64_t bytes) = 0;
  /// Waits for the work so far.
  virtual void synchronize() = 0;

  /// Whether it has a kernel for an Attention. If not, the composed form runs. It must run every other primitive.
  virtual bool supports(const Primitive& primitive) const = 0;
  /// How a Conv's weight [out, in, height, width] must lie in memory, outermost first.
  virtual Dims filter_order() const = 0;
  /// A view never comes here. A Movement does only as the head of a chain.
  virtual void run(const Job& job, Workspace& workspace) = 0;

  /// A number for those of its settings that a recorded step depends on.
  virtual int64_t settings() const = 0;
  /// Runs its own passes over its steps of a recording.
  virtual void optimize(planning::Tape& tape) const = 0;
  /// Whether one of its steps can be part of a Graph, which freezes addresses and leaves the host out.
  virtual bool suits_graph(const planning::Tape& /*tape*/, const planning::Step& /*step*/) const { return false; }
  /// Of such steps. Nothing runs. The jobs must have run before, and may neither allocate nor transfer.
  virtual std::unique_ptr<Graph> record_graph(const std::function<void()>& /*queue_work*/) { return nullptr; }
};

inline constexpr std::array kDevices{Device::cpu, Device::cuda};

/// How a backend's library joins the program, before any static initializer.
void register_backend(Device device, Backend& backend);
/// The CPU's is in every program, and is defined in its folder.
Backend& cpu_backend();

/// Null if the program does not link the device's backend.
Backend* find_backend(Device device);
/// The same, but it throws.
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
