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
  enum class Kind : uint8_t { cpu, meta, cuda };

  static const Device cpu;
  /// Its tensors have a shape and a dtype, but no values and no memory. See nn::skip_init().
  static const Device meta;
  /// The current GPU, which cuda::set_device() chooses. A tensor's own device() always names one GPU for good.
  static const Device cuda;

  /// The CPU.
  constexpr Device() = default;
  /// `Device(Device::cuda, 1)` is the second GPU.
  Device(Device kind, int index) : kind_(kind.kind_), index_(static_cast<int16_t>(index)) {
    if (index != 0) check_index(index);
  }
  /// From a name such as to_string() gives: "cpu", "cuda" or "cuda:1".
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

  /// "cpu", "cuda" or "cuda:1".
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
    DeviceKindInfo{Device::cuda, "cuda", true, {2, 13}},
};

constexpr const DeviceKindInfo& info(Device::Kind kind) { return kDeviceKinds[static_cast<size_t>(kind)]; }

}  // namespace detail

std::string to_string(Device device);

/// CUDA where its backend is linked and usable, else the CPU.
Device default_device();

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
