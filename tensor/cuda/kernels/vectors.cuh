#pragma once

// Floating-point elements in vectors of eight, which is 16 bytes of halves. The dtype is looked at as the kernel runs,
// so one kernel serves any mix of f32 and halves.

#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/pack.cuh>

namespace ebb::detail::cuda {

inline constexpr int kVector = 8;

template <class V>
using Vector = std::array<V, kVector>;

/// Up to kVector neighbours.
struct Stretch {
  /// The `index`th vector of a run of `length` elements.
  static __device__ Stretch of(int64_t index, int64_t length) {
    return {index * kVector, static_cast<int>(std::min<int64_t>(length - index * kVector, kVector))};
  }
  __device__ Stretch after(int64_t offset) const { return {first + offset, count}; }

  int64_t first;
  int count;
};

/// An array, which may be absent. V is double for f64, and float for f32 and the halves.
template <class V>
class Vectors {
 public:
  /// Elements as they lie in memory. Halves fill the first four words.
  using Fetched = std::array<std::conditional_t<std::same_as<V, float>, uint32_t, V>, kVector>;

  Vectors() = default;
  explicit Vectors(const Array* array)
      : data_(array != nullptr ? array->data() : nullptr),
        dtype_(array != nullptr ? array->dtype : DType::f32),
        is_wide_(is_fast_path_enabled(FastPath::wide_loads)) {}
  explicit Vectors(const Array& array) : Vectors(&array) {}
  constexpr Vectors(std::byte* data, DType dtype) : data_(data), dtype_(dtype), is_wide_(true) {}

  constexpr bool exists() const { return data_ != nullptr; }
  constexpr DType dtype() const { return dtype_; }

  /// How many elements `offset` is past an address from which a whole vector can move at once.
  __device__ int misalignment(int64_t offset) const {
    return static_cast<int>(reinterpret_cast<uintptr_t>(at(offset)) % 16 / element_bytes());
  }

  /// The lanes past the stretch, and all those of an absent array, are 0.
  __device__ Fetched fetch(Stretch stretch) const {
    Fetched fetched{};
    if (!exists()) return fetched;
    const std::byte* first = at(stretch.first);
    if constexpr (std::same_as<V, float>) {
      if (moves_at_once(first, stretch)) {
        const auto* words = reinterpret_cast<const Words*>(first);
        const Words low = words[0];
        const Words high = is_half(dtype_) ? Words{} : words[1];
        return {low.lanes[0],  low.lanes[1],  low.lanes[2],  low.lanes[3],
                high.lanes[0], high.lanes[1], high.lanes[2], high.lanes[3]};
      }
      if (is_half(dtype_)) {
        EBB_UNROLL
        for (int lane = 0; lane < kVector; ++lane) {
          if (lane < stretch.count)
            fetched[lane / 2] |= uint32_t{reinterpret_cast<const uint16_t*>(first)[lane]} << shift_of(lane);
        }
        return fetched;
      }
    }
    EBB_UNROLL
    for (int lane = 0; lane < kVector; ++lane) {
      if (lane < stretch.count) fetched[lane] = reinterpret_cast<const typename Fetched::value_type*>(first)[lane];
    }
    return fetched;
  }

  __device__ Vector<V> values(const Fetched& fetched) const {
    if constexpr (std::same_as<V, float>) {
      if (is_half(dtype_)) return dtype_ == DType::f16 ? widen<Half>(fetched) : widen<BFloat16>(fetched);
    }
    Vector<V> result;
    EBB_UNROLL
    for (int lane = 0; lane < kVector; ++lane) result[lane] = std::bit_cast<V>(fetched[lane]);
    return result;
  }

  __device__ Vector<V> load(Stretch stretch) const { return values(fetch(stretch)); }
  __device__ V load(int64_t offset) const {
    if constexpr (std::same_as<V, float>) {
      if (dtype_ == DType::f16) return convert<V>(*reinterpret_cast<const Half*>(at(offset)));
      if (dtype_ == DType::bf16) return convert<V>(*reinterpret_cast<const BFloat16*>(at(offset)));
    }
    return *reinterpret_cast<const V*>(at(offset));
  }

  /// Does nothing if the array is absent.
  __device__ void store(Stretch stretch, const Vector<V>& results) const {
    if (!exists()) return;
    const Fetched packed = encode(results, dtype_);
    std::byte* first = at(stretch.first);
    if constexpr (std::same_as<V, float>) {
      if (moves_at_once(first, stretch)) {
        auto* words = reinterpret_cast<Words*>(first);
        words[0] = {{packed[0], packed[1], packed[2], packed[3]}};
        if (!is_half(dtype_)) words[1] = {{packed[4], packed[5], packed[6], packed[7]}};
        return;
      }
      if (is_half(dtype_)) {
        EBB_UNROLL
        for (int lane = 0; lane < kVector; ++lane) {
          if (lane < stretch.count)
            reinterpret_cast<uint16_t*>(first)[lane] = static_cast<uint16_t>(packed[lane / 2] >> shift_of(lane));
        }
        return;
      }
    }
    EBB_UNROLL
    for (int lane = 0; lane < kVector; ++lane) {
      if (lane < stretch.count) reinterpret_cast<typename Fetched::value_type*>(first)[lane] = packed[lane];
    }
  }

  /// The values as an array of `dtype` would hold them.
  static __device__ Vector<V> rounded(const Vector<V>& exact, DType dtype) {
    if constexpr (std::same_as<V, float>) {
      if (dtype == DType::f16) return widen<Half>(narrow<Half>(exact));
      if (dtype == DType::bf16) return widen<BFloat16>(narrow<BFloat16>(exact));
    }
    return exact;
  }

 private:
  using Words = Pack<uint32_t, 4>;

  static constexpr unsigned shift_of(int lane) { return lane % 2 == 0 ? 0 : 16; }
  constexpr int64_t element_bytes() const { return is_half(dtype_) ? 2 : sizeof(V); }
  constexpr std::byte* at(int64_t offset) const { return data_ + offset * element_bytes(); }
  __device__ bool moves_at_once(const std::byte* first, Stretch stretch) const {
    return is_wide_ && stretch.count == kVector && reinterpret_cast<uintptr_t>(first) % sizeof(Words) == 0;
  }

  template <class T>
  static __device__ Vector<V> widen(const Fetched& halves) {
    Vector<V> result;
    EBB_UNROLL
    for (int lane = 0; lane < kVector; ++lane)
      result[lane] = convert<V>(std::bit_cast<T>(static_cast<uint16_t>(halves[lane / 2] >> shift_of(lane))));
    return result;
  }

  template <class T>
  static __device__ Fetched narrow(const Vector<V>& exact) {
    Fetched halves{};
    EBB_UNROLL
    for (int lane = 0; lane < kVector; ++lane)
      halves[lane / 2] |= uint32_t{std::bit_cast<uint16_t>(convert<T>(exact[lane]))} << shift_of(lane);
    return halves;
  }

  static __device__ Fetched encode(const Vector<V>& exact, [[maybe_unused]] DType dtype) {
    if constexpr (std::same_as<V, float>) {
      if (is_half(dtype)) return dtype == DType::f16 ? narrow<Half>(exact) : narrow<BFloat16>(exact);
    }
    Fetched packed;
    EBB_UNROLL
    for (int lane = 0; lane < kVector; ++lane) packed[lane] = std::bit_cast<typename Fetched::value_type>(exact[lane]);
    return packed;
  }

  std::byte* data_ = nullptr;
  DType dtype_ = DType::f32;
  bool is_wide_ = false;
};

/// A run of elements that may start anywhere, as vectors of which all but the first and the last are aligned.
class AlignedRun {
 public:
  template <class V>
  __device__ AlignedRun(const Vectors<V>& array, int64_t start, int64_t length)
      : length_(length), lead_(array.misalignment(start)) {}

  __device__ int64_t vectors() const { return length_ > 0 ? ceil_div(length_ + lead_, kVector) : 0; }
  /// Its `first` counts from the start of the run.
  __device__ Stretch operator[](int64_t index) const {
    const int64_t first = std::max<int64_t>(index * kVector - lead_, 0);
    return {first, static_cast<int>(std::min((index + 1) * kVector - lead_, length_) - first)};
  }

 private:
  int64_t length_;
  int lead_;
};

/// The vector of `f(lane)`.
template <class F>
__device__ auto each_lane(const F& f) {
  Vector<decltype(f(0))> result;
  EBB_UNROLL
  for (int lane = 0; lane < kVector; ++lane) result[lane] = f(lane);
  return result;
}

/// Calls `f(lane)` for the first `count` lanes.
template <class F>
__device__ void for_lanes(int count, const F& f) {
  EBB_UNROLL
  for (int lane = 0; lane < kVector; ++lane) {
    if (lane < count) f(lane);
  }
}

/// Calls `f(V{})` with the type that elements of a floating-point dtype are computed in.
template <class F>
void visit_compute(DType dtype, const F& f) {
  visit_float(widened(dtype), f);
}

}  // namespace ebb::detail::cuda
