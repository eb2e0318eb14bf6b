#include <ebb/tensor/cpu/gemm/panels.hpp>

namespace ebb::detail::cpu {

template <class T>
void Panels<T>::pack(const Block& b, Range panels, T* packed, const Packer<T>& packer) const {
  const int64_t words = packer.words_for(b.rows);
  if (const int64_t last = panels.end - 1;
      packer.in_pairs() ? columns_of(last).size() % lanes_ != 0 : columns_ < lanes_)
    std::fill_n(packed + width_of({panels.begin, last}) * words, width_of(last) * words, T{0});
  // Contiguous rows are read a few at a time across all the panels, so that the prefetcher can follow.
  const int64_t few = packer.in_pairs() ? 32 : 16;
  const int64_t step = b.column_stride == 1 ? few : b.rows;
  for (int64_t k = 0; k < b.rows; k += step) {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      T* to = packed + width_of({panels.begin, panel}) * words + packer.words_for(k) * width_of(panel);
      packer.pack_right(b.part({k, std::min(k + step, b.rows)}, columns_of(panel)), to, width_of(panel));
    }
  }
}

template class Panels<float>;
template class Panels<double>;
template class Panels<int32_t>;
template class Panels<int64_t>;

}  // namespace ebb::detail::cpu
