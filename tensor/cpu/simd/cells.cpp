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
#include <ebb/tensor/primitives/cells.inl>

/// With the cell and the direction as constants, the loop keeps only the addresses that it needs.
template <class T, Cell kCell, bool kGoesBack>
HWY_FLATTEN HWY_NOINLINE void rows_of_cell(CellStep step, Range rows) {
  step.cell = kCell;
  if (!kGoesBack) step.upstream = nullptr;
  if (kGoesBack && step.upstream == nullptr) return;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_each_pack<T>(step.hidden,
                     [&]<class Io>(Io io, int64_t unit) { cell_step(step, Units<Io>{io, step.hidden, row, unit}); });
  }
}

template <class T, Cell kCell>
void rows_in_direction(const CellStep& step, Range rows) {
  step.upstream != nullptr ? rows_of_cell<T, kCell, true>(step, rows) : rows_of_cell<T, kCell, false>(step, rows);
}

template <class T>
void cell_rows(const CellStep& step, Range rows) {
  switch (step.cell) {
    case Cell::tanh: return rows_in_direction<T, Cell::tanh>(step, rows);
    case Cell::relu: return rows_in_direction<T, Cell::relu>(step, rows);
    case Cell::gru: return rows_in_direction<T, Cell::gru>(step, rows);
    case Cell::lstm: return rows_in_direction<T, Cell::lstm>(step, rows);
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
