#pragma once

#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail::cpu {

/// The operands of a formula over contiguous runs.
template <class T>
struct MapRuns {
  static constexpr int64_t kVector = 64 / sizeof(T);

  std::array<const T*, kMaxArity> data{};
  /// Such an operand is one value throughout, and has only kVector of it. See takes_repeats().
  std::array<bool, kMaxArity> repeats{};
};

/// For integers, each such kernel takes more code.
template <class T>
constexpr bool takes_repeats(MapOp op) {
  return !std::integral<T> ? info(op).arity > 1 : info(op).arity == 2 && op != MapOp::pow && op <= MapOp::maximum;
}

/// The result may be one of the operands.
template <class T>
using MapRun = void (*)(const MapRuns<T>& operands, T* result, int64_t count);

/// For float and double.
template <class T>
MapRun<T> map_kernel(MapOp op);
/// For uint8_t, int32_t and int64_t.
template <class T>
MapRun<T> integer_map_kernel(MapOp op);

/// Roughly.
inline int64_t cycles_for(MapOp op, int64_t count) {
  return info(op).kind == MapKind::real || op == MapOp::pow || !is_common(op) ? count : count / 3;
}

/// Contiguous runs of what an optimizer reads and writes. The moments that it does not keep are null.
template <class T>
struct UpdateRuns {
  const T* gradient;
  T* parameter;
  std::array<T*, kMaxMoments> moments;
};

template <class T, class Factors>
using UpdateRun = void (*)(const Factors& factors, const UpdateRuns<T>& runs, int64_t count);

template <class T, class Factors>
UpdateRun<T, Factors> update_kernel();

}  // namespace ebb::detail::cpu
