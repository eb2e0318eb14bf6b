#include <ebb/tensor/cpu/conv/patches.hpp>

namespace ebb::detail::cpu {
namespace {

/// Calls `visit(a row of the padded images, the input's row there or null)` for `rows` of all images.
template <class Visit>
void for_each_padded_row(const ConvGeometry& g, Range rows, Elements padded, Elements unpadded, const Visit& visit) {
  const int64_t height = g.padded_shape[2] - 2 * g.window.padding.height;
  for (int64_t row = rows.begin; row < rows.end; ++row, padded = padded + g.padded_strides[2]) {
    const int64_t y = row % g.padded_shape[2] - g.window.padding.height;
    visit(padded,
          y >= 0 && y < height ? unpadded + (row / g.padded_shape[2] * height + y) * g.row_length() : Elements());
  }
}

}  // namespace

void pad(const ConvGeometry& g, Range rows, Elements input, Elements padded) {
  const ConvertRun convert = converter(input.dtype, padded.dtype);
  for_each_padded_row(g, rows, padded, input, [&](Elements to, Elements from) {
    if (!from) return clear_run(to, g.padded_strides[2]);
    clear_run(to, g.margin());
    convert(from.data, (to + g.margin()).data, g.row_length());
    clear_run(to + (g.margin() + g.row_length()), g.margin());
  });
}

Elements padded(const ConvGeometry& g, const Array& input, Workspace& workspace) {
  if (!g.is_padded()) return input;
  const Elements result = reserve_elements(workspace, input.dtype, product(g.padded_shape));
  const int64_t rows = g.images * g.padded_shape[2];
  parallel_for(rows, threads_for(input.numel() / 2, rows),
               [&](Range range, int) { pad(g, range, input, result + range.begin * g.padded_strides[2]); });
  return result;
}

void crop(const ConvGeometry& g, Range images, Elements padded, Elements all) {
  const ConvertRun convert = converter(padded.dtype, all.dtype);
  for_each_padded_row(g, {images.begin * g.padded_shape[2], images.end * g.padded_shape[2]}, padded, all,
                      [&](Elements from, Elements to) {
                        if (to) convert((from + g.margin()).data, to.data, g.row_length());
                      });
}

}  // namespace ebb::detail::cpu
