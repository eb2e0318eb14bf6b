#include <array>
#include <ebb/tensor/cpu/panels.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kBandRows = 96;
constexpr int64_t kBlockDepth = SmallProduct<float>::kBlockDepth;

constexpr auto kAdjacent = [] {
  std::array<int64_t, kBlockDepth> offsets{};
  for (size_t i = 0; i < offsets.size(); ++i) offsets[i] = static_cast<int64_t>(i);
  return offsets;
}();

const int64_t* list_offsets(int64_t count, int64_t stride, int64_t* offsets) {
  if (stride == 1) return kAdjacent.data();
  for (int64_t i = 0, offset = 0; i < count; ++i, offset += stride) offsets[i] = offset;
  return offsets;
}

}  // namespace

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

template <class T>
void multiply(const SmallProduct<T>& p) {
  const Panels<T> panels(p.columns);
  const auto run_strip = tile_kernels<T>().strip;
  std::array<int64_t, kBandRows> a_rows;
  std::array<int64_t, kBandRows> c_rows;
  std::array<int64_t, kBlockDepth> a_depth;
  Strip<T> strip;
  strip.a_rows = list_offsets(std::min(p.rows, kBandRows), p.a_row_stride, a_rows.data());
  strip.c_rows = list_offsets(std::min(p.rows, kBandRows), p.c_stride, c_rows.data());
  strip.a_depth = list_offsets(std::min(p.depth, kBlockDepth), p.a_depth_stride, a_depth.data());
  strip.steps_are_adjacent = p.a_depth_stride == 1;
  strip.finish = p.finish;
  for (int64_t k = 0; k < p.depth; k += kBlockDepth) {
    strip.depth = std::min(kBlockDepth, p.depth - k);
    strip.finish.accumulate |= k > 0;
    for (int64_t row = 0; row < p.rows; row += kBandRows) {
      strip.rows = std::min(kBandRows, p.rows - row);
      strip.a = p.a + row * p.a_row_stride + k * p.a_depth_stride;
      for (int64_t panel = 0; panel < panels.count(); ++panel) {
        const Range columns = panels.columns_of(panel);
        const bool is_packed = p.b_stride == SmallProduct<T>::kPacked;
        strip.columns = columns.size();
        strip.b_stride = is_packed ? panels.width_of(panel) : p.b_stride;
        strip.b = p.b + columns.begin * (is_packed ? p.depth : 1) + k * strip.b_stride;
        strip.c = p.c + row * p.c_stride + columns.begin;
        if (p.finish.addend != nullptr)
          strip.finish.addend = p.finish.addend + row * p.finish.addend_row_stride + columns.begin;
        run_strip(strip);
      }
    }
  }
}

template class Panels<float>;
template class Panels<double>;
template class Panels<int32_t>;
template class Panels<int64_t>;
template void multiply(const SmallProduct<float>&);
template void multiply(const SmallProduct<double>&);

}  // namespace ebb::detail::cpu
