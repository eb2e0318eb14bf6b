#include <ebb/tensor/cpu/gemm/panels.hpp>

namespace ebb::detail::cpu {

template <class T>
void Panels<T>::pack(const StridedBlock& b, int64_t depth, Range panels, T* packed) const {
  const CopyBlock copy_block = block_copier(sizeof(T));
  if (columns_ < lanes_) std::fill_n(packed, depth * lanes_, T{0});
  // Contiguous rows are read a few at a time across all the panels, so that the prefetcher can follow.
  const int64_t step = b.column_stride == 1 ? 16 : depth;
  for (int64_t k = 0; k < depth; k += step) {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Range columns = columns_of(panel);
      const T* from = static_cast<const T*>(b.data) + k * b.row_stride + columns.begin * b.column_stride;
      copy_block({from, b.row_stride, b.column_stride}, std::min(step, depth - k), columns.size(),
                 packed + width_of({panels.begin, panel}) * depth + k * width_of(panel), width_of(panel));
    }
  }
}

template class Panels<float>;
template class Panels<double>;
template class Panels<int32_t>;
template class Panels<int64_t>;

}  // namespace ebb::detail::cpu
