#include <array>
#include <ebb/tensor/cpu/gemm/small_product.hpp>

namespace ebb::detail::cpu {
namespace {

const int64_t* list_offsets(int64_t count, int64_t stride, int64_t* offsets) {
  if (stride == 1) return kRowsOf<1, kSmallDepth>.data();
  for (int64_t i = 0, offset = 0; i < count; ++i, offset += stride) offsets[i] = offset;
  return offsets;
}

}  // namespace

template <class T>
SmallMultiplier<T>::SmallMultiplier(const SmallProduct<T>& p)
    : panels_(p.size.columns),
      run_strip_(p.packer.strip_kernel()),
      a_rows_(list_offsets(std::min(p.size.rows, kBandRows), p.a.row_stride, a_row_list_.data())),
      c_rows_(list_offsets(std::min(p.size.rows, kBandRows), p.c.stride, c_row_list_.data())),
      a_depth_(list_offsets(std::min(p.size.depth, kSmallDepth), p.a.depth_stride, a_depth_list_.data())) {}

template <class T>
void SmallMultiplier<T>::run(const SmallProduct<T>& p) const {
  Strip<T> strip;
  strip.a_rows = a_rows_;
  strip.c_rows = c_rows_;
  strip.a_depth = a_depth_;
  strip.steps_are_adjacent = p.a.depth_stride == 1;
  strip.finish = p.finish;
  for (int64_t k = 0; k < p.size.depth; k += kSmallDepth) {
    strip.depth = std::min(kSmallDepth, p.size.depth - k);
    strip.finish.accumulate |= k > 0;
    for (int64_t row = 0; row < p.size.rows; row += kBandRows) {
      strip.rows = std::min(kBandRows, p.size.rows - row);
      strip.a = p.a.data + row * p.a.row_stride + k * p.a.depth_stride;
      for (int64_t panel = 0; panel < panels_.count(); ++panel) {
        const Range columns = panels_.columns_of(panel);
        const bool is_packed = p.b.stride == kPacked;
        strip.columns = columns.size();
        strip.b_stride = is_packed ? panels_.width_of(panel) : p.b.stride;
        strip.b = p.b.data + columns.begin * (is_packed ? p.size.depth : 1) + k * strip.b_stride;
        strip.c = p.c.data + row * p.c.stride + columns.begin;
        if (p.finish.addend != nullptr)
          strip.finish.addend = p.finish.addend + row * p.finish.addend_row_stride + columns.begin;
        run_strip_(strip);
      }
    }
  }
}

template class SmallMultiplier<float>;
template class SmallMultiplier<double>;

}  // namespace ebb::detail::cpu
