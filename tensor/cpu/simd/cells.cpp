#include <ebb/tensor/cpu/simd/cells.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/cells.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/math.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

#define EBB_FORMULA HWY_INLINE
#include <ebb/tensor/detail/cells.inl>

template <class T>
HWY_FLATTEN void cell_rows(const CellStep& shared_step, Range rows) {
  const CellStep step = shared_step;  // a local copy, which the stores cannot alias
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_each_pack<T>(step.hidden,
                     [&]<class Io>(Io io, int64_t unit) { cell_step(step, Units<Io>{io, step.hidden, row, unit}); });
  }
}

template <class T>
constexpr CellRows kCellRows = cell_rows<T>;

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

CellRows cell_kernel(DType dtype) {
  return dtype == DType::f32 ? EBB_FOR_CURRENT_TARGET(kCellRows<float>) : EBB_FOR_CURRENT_TARGET(kCellRows<double>);
}

}  // namespace ebb::detail::cpu
#endif
