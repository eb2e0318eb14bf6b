#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace ebb {

/// Where a tensor lives and its operations run: a kind of device, and which one of that kind.
class Device {
 public:
  enum class Kind : uint8_t { cpu, meta, opencl, cuda };

  static const Device cpu;
  /// Its tensors have a shape and a dtype, but no values and no memory. See nn::skip_init().
  static const Device meta;
  /// The current GPU, which cuda::set_device() chooses. A tensor's own device() always names one GPU for good.
  static const Device cuda;
  /// The current OpenCL device, which opencl::set_device() chooses.
  static const Device opencl;

  /// The CPU.
  constexpr Device() = default;
  /// `Device(Device::cuda, 1)` is the second GPU.
  Device(Device kind, int index) : kind_(kind.kind_), index_(static_cast<int16_t>(index)) {
    if (index != 0) check_index(index);
  }
  /// From a name such as to_string() gives: "cpu", "cuda", "cuda:1" or "opencl".
  explicit Device(std::string_view name);

  constexpr Kind kind() const { return kind_; }
  int index() const { return index_ != kCurrent ? index_ : current_index(); }

  /// Device::cuda equals the current GPU, and no other.
  friend bool operator==(Device a, Device b) {
    return a.kind_ == b.kind_ && (a.index_ == b.index_ || a.index() == b.index());
  }
  friend std::strong_ordering operator<=>(Device a, Device b) {
    return a.kind_ != b.kind_ || a.index_ == b.index_ ? a.kind_ <=> b.kind_ : a.index() <=> b.index();
  }

  /// "cpu", "cuda", "cuda:1" or "opencl".
  friend std::string to_string(Device device);

 private:
  static constexpr int16_t kCurrent = -1;

  constexpr Device(Kind kind, int16_t index) : kind_(kind), index_(index) {}
  void check_index(int index) const;
  int current_index() const;

  Kind kind_ = Kind::cpu;
  int16_t index_ = 0;
};

inline constexpr Device Device::cpu{Kind::cpu, 0};
inline constexpr Device Device::meta{Kind::meta, 0};
inline constexpr Device Device::opencl{Kind::opencl, kCurrent};
inline constexpr Device Device::cuda{Kind::cuda, kCurrent};

namespace detail {

struct DeviceKindInfo {
  Device current;
  std::string_view name;
  bool has_several;
  std::array<int, 2> dlpack_types;  // the DLDeviceType of its tensors, and another that it can use; 0 is none
};

/// In the order of Device::Kind. default_device() prefers the later ones.
inline constexpr std::array kDeviceKinds{
    DeviceKindInfo{Device::cpu, "cpu", false, {1, 3}},
    DeviceKindInfo{Device::meta, "meta", false, {}},
    DeviceKindInfo{Device::opencl, "opencl", true, {}},
    DeviceKindInfo{Device::cuda, "cuda", true, {2, 13}},
};

constexpr const DeviceKindInfo& info(Device::Kind kind) { return kDeviceKinds[static_cast<size_t>(kind)]; }

}  // namespace detail

std::string to_string(Device device);

/// A CUDA GPU, or else an OpenCL GPU, or else the CPU. Only the backends that the program links count.
Device default_device();

/// Waits for the work that is queued on a device, and throws if that met a bad index or label.
void synchronize(Device device);

/// What Ebb holds on one GPU.
struct MemoryStats {
  /// In tensors and workspaces, with each block's rounding.
  int64_t allocated_bytes = 0;
  /// Taken from the driver: the allocated bytes and the cache, which empty_cache() gives back.
  int64_t reserved_bytes = 0;
  int64_t peak_allocated_bytes = 0;
  int64_t peak_reserved_bytes = 0;
  /// How many blocks the driver has given.
  int64_t device_allocations = 0;
  /// How often memory ran out, so that the cache was released for a second try.
  int64_t retries = 0;
};

/// Frees the memory that the devices keep for reuse: the CPU's to malloc, and each GPU's to its driver.
/// It also drops the prepared weights, but for those of frozen steps.
void empty_cache();

/// The memory of the prepared weights on all devices. Those are the packed or converted copies that inference keeps of
/// weights which do not change.
int64_t prepared_weights_bytes();
/// Past this many bytes, a further weight is prepared anew on each use. Frozen steps ignore it. The default is 1 GiB.
void set_prepared_weights_limit(int64_t bytes);
int64_t get_prepared_weights_limit();

/// Makes a run give the same bits every time, at some cost in speed on a GPU. The CPU always does.
void use_deterministic_algorithms(bool mode);
bool are_deterministic_algorithms_enabled();

}  // namespace ebb

template <>
struct std::hash<ebb::Device> {
  /// Of the kind alone, since the index of Device::cuda can change.
  size_t operator()(ebb::Device device) const noexcept { return static_cast<size_t>(device.kind()); }
};
