#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/device.hpp>
#include <functional>
#include <memory>
#include <optional>

namespace ebb::detail {

struct Job;
struct Packing;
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
  virtual Address allocate(int64_t bytes) = 0;
  virtual void deallocate(Address address, int64_t bytes) noexcept = 0;
};

/// Work that has been recorded with its addresses and arguments, and is queued by one call.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void launch() const = 0;
};

/// One job, of which all that follows from its shapes has been worked out. Its arrays' addresses may still change.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run(Workspace& workspace) const = 0;
};

/// All that Ebb asks of one device.
class Backend : public Allocator {
 public:
  /// Of what allocate() gives, in bytes.
  virtual int64_t alignment() const { return 256; }
  /// allocate(), but it may give the block at `wish` if that is free. A Graph holds only while its blocks stay put.
  virtual Address allocate_again(int64_t bytes, Address /*wish*/) { return allocate(bytes); }
  /// Whether kernels can use a caller's memory.
  virtual bool can_address(const void* /*pointer*/) { return false; }
  /// Copies to the host, after the work before it.
  virtual void read(void* destination, Address source, int64_t bytes) = 0;
  /// Waits for the work so far.
  virtual void synchronize() = 0;
  /// The same, but it leaves the errors of that work to the next read.
  virtual void wait_for_queue() noexcept {}

  /// f64, or f32 if the device has no f64. Operations keep their sums and statistics in it.
  virtual DType widest_float() const { return DType::f64; }
  /// Whether it has a kernel for a fused primitive, a Conv or a MaxPool, and for its gradients. If not, the composed
  /// form runs. The inputs have the caller's dtypes and shapes. It must run every other primitive, and a Window of two
  /// dimensions, of which the other windows are composed. docs/architecture.md lists those that it may decline.
  virtual bool supports(const Primitive& primitive, ArrayList inputs) const = 0;
  /// Whether its kernel for a Norm, a Recurrent or an Attention reads and writes halves as they are, and whether that
  /// for a Gemm takes f32 and bf16 together. If not, it gets copies.
  virtual bool takes_halves(const Primitive& /*primitive*/) const { return false; }
  /// How a Conv's weight [out, in, spatial dimensions...] must lie in memory, outermost first.
  virtual Dims filter_order(int64_t rank) const = 0;
  /// A Movement never comes here, and a Chain or a Fusion only if optimize() has made it.
  virtual void run(const Job& job, Workspace& workspace) = 0;
  /// How to prepare an input of the job that stays the same for many runs, if that would save the kernel work.
  virtual std::optional<Packing> packing_for(const Job& job) const;

  /// Runs its own passes over its steps of a recording.
  virtual void optimize(planning::Tape& /*tape*/) const {}
  /// A quicker way to run the job again and again, or null. What the job refers to outlives it.
  virtual std::unique_ptr<Kernel> specialize(const Job& /*job*/) const { return nullptr; }
  /// Whether it replays steps as Graphs, which freeze addresses and leave the host out.
  virtual bool has_graphs() const { return false; }
  /// Whether one of its steps can be part of one.
  virtual bool suits_graph(const planning::Tape& /*tape*/, const planning::Step& /*step*/) const { return false; }
  /// Of such steps. Nothing runs. The jobs must have run before, and may neither allocate nor transfer.
  /// If it throws an Error, the steps run one by one from then on.
  virtual std::unique_ptr<Graph> record_graph(const std::function<void()>& /*queue_work*/) { return nullptr; }
};

/// The devices of one kind.
class Platform {
 public:
  virtual ~Platform() = default;

  /// Whether default_device() may choose it.
  virtual bool is_usable() = 0;
  /// Of the device that the kind's constant, such as Device::cuda, stands for.
  virtual int current_index() { return 0; }
  /// Throws, with the reason, if that device cannot be used.
  virtual Backend& backend(int index) = 0;
  virtual void empty_cache() {}
  /// A number below a million for those of its settings that its kernels read, and that a plan therefore depends on.
  virtual int64_t settings() const { return 0; }
};

/// How a backend's library joins the program, before any static initializer.
void register_platform(Device::Kind kind, Platform& platform);
/// These two are in every program, and are defined in their folders.
Platform& cpu_platform();
Platform& meta_platform();

/// Null if the program does not link the kind's backend.
Platform* find_platform(Device::Kind kind);
/// The same, but it throws.
Platform& platform(Device::Kind kind);

/// One number for the settings() of all platforms.
int64_t kernel_settings();

inline Backend& backend(Device device) { return platform(device.kind()).backend(device.index()); }

inline DType widest_float(Device device) { return backend(device).widest_float(); }

/// Scratch memory for one call. Kernels never allocate: they declare their needs here, outside any parallel loop.
class Workspace {
 public:
  explicit Workspace(Allocator& owner) : owner_(owner) {}
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  /// Uninitialized, and aligned to a cache line.
  Address reserve_bytes(int64_t bytes);
  /// Room for `count` values, on a device with pointers.
  template <class T>
  T* reserve(int64_t count) {
    return reinterpret_cast<T*>(reserve_bytes(count * int64_t{sizeof(T)}).pointer());
  }

  Allocator& owner() const { return owner_; }

  /// Gives back all that has been reserved.
  void clear() noexcept;

 private:
  struct Block {
    Address address;
    int64_t bytes;
  };

  Allocator& owner_;
  union {
    std::array<Block, 16> blocks_;  // in a union, so that each call need not clear them
  };
  size_t used_ = 0;
};

}  // namespace ebb::detail
