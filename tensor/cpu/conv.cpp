// Each pass of a convolution is a Product over the image's patches, which are addressed where they lie.

#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/tile_multiplier.hpp>
#include <ebb/tensor/detail/element.hpp>
#include <ebb/tensor/detail/operations.hpp>

namespace ebb::detail::cpu {
namespace {

struct Geometry {
  Geometry(const Conv& conv, const Shape& input, const Shape& output)
      : window(conv.window),
        groups(conv.groups),
        images(input[0]),
        group_inputs(input[1] / groups),
        outputs(output[1]),
        group_outputs(outputs / groups),
        output_size(output[2], output[3]),
        padded_shape{images, input[1], input[2] + 2 * window.padding.height, input[3] + 2 * window.padding.width},
        padded_strides(dense_strides(padded_shape, image_order())) {}

  bool is_padded() const { return window.padding.height > 0 || window.padding.width > 0; }
  int64_t image_pixels() const { return output_size.height * output_size.width; }
  int64_t tap_column_stride() const { return window.dilation.width * padded_strides[3]; }
  int64_t tap_row_stride() const { return window.dilation.height * padded_strides[2]; }

  /// `inner`, repeated at the start of each output pixel's patch in one padded image.
  Loop around_pixels(Loop inner) const {
    return inner.nest(output_size.width, {window.stride.width * padded_strides[3]})
        .nest(output_size.height, {window.stride.height * padded_strides[2]});
  }

  /// The start of every patch, in the order of the output.
  Loop patches() const { return around_pixels(Loop()).nest(images, {padded_strides[0]}); }

  /// One group's elements of a patch, in the order of the weight's rows.
  Loop taps() const {
    return Loop(group_inputs, 1)
        .nest(window.size.width, {tap_column_stride()})
        .nest(window.size.height, {tap_row_stride()});
  }

  /// The part of a padded array that `unpadded` corresponds to.
  Array interior(const Array& padded, const Array& unpadded) const {
    const int64_t corner = window.padding.height * padded_strides[2] + window.padding.width * padded_strides[3];
    return {padded.at(corner), padded.dtype, unpadded.shape, padded_strides};
  }

  Window window;
  int64_t groups, images, group_inputs, outputs, group_outputs;
  Size2d output_size;
  Shape padded_shape;
  Strides padded_strides;
};

void fill_with_zeros(const Array& array, Workspace& workspace) { run(Fill{0}, {.out = {&array}}, workspace); }

Array padded(const Geometry& g, const Array& input, Workspace& workspace) {
  if (!g.is_padded()) return input;
  const Array result = reserve_array(workspace, input.dtype, g.padded_shape, image_order());
  fill_with_zeros(result, workspace);
  copy(input, g.interior(result, input));
  return result;
}

/// output [pixels, outputs] = patches [pixels, taps] × weight [taps, outputs] + bias
template <class T>
void forward(const Geometry& g, const Array& input, const Array& weight, const Array* bias, const Array& output,
             Workspace& workspace) {
  const int64_t bias_stride = bias != nullptr ? bias->strides[0] : 0;
  multiply<T>({.a = padded(g, input, workspace).as<T>(),
               .a_rows = g.patches(),
               .a_depth = g.taps(),
               .b = weight.as<T>(),
               .columns = g.group_outputs,
               .b_depth_stride = g.outputs,
               .b_column_stride = 1,
               .c = output.as<T>(),
               .c_rows = Loop(g.images * g.image_pixels(), g.outputs),
               .c_column_stride = 1,
               .finish = {.addend = bias != nullptr ? bias->as<T>() : nullptr, .addend_column_stride = bias_stride},
               .batch = Loop().nest(g.groups,
                                    {g.group_inputs, g.group_outputs, g.group_outputs, g.group_outputs * bias_stride})},
              workspace);
}

/// weight's gradient [taps, outputs] = patchesᵀ [taps, pixels] × output's gradient [pixels, outputs]
template <class T>
void weight_gradient(const Geometry& g, const Array& input, const Array& upstream, const Array& result,
                     Workspace& workspace) {
  const Loop taps = g.taps();
  multiply<T>({.a = padded(g, input, workspace).as<T>(),
               .a_rows = taps,
               .a_depth = g.patches(),
               .b = upstream.as<T>(),
               .columns = g.group_outputs,
               .b_depth_stride = g.outputs,
               .b_column_stride = 1,
               .c = result.as<T>(),
               .c_rows = Loop(taps.count(), g.outputs),
               .c_column_stride = 1,
               .batch = Loop().nest(g.groups, {g.group_inputs, g.group_outputs, g.group_outputs})},
              workspace);
}

/// patches [pixels, taps] += output's gradient [pixels, outputs] × weightᵀ [outputs, taps], over `images` images.
/// One product covers the taps that are adjacent in memory, and the batch walks the others.
template <class T>
Product<T> patch_gradients(const Geometry& g, const T* upstream, const T* weight, T* result, int64_t images) {
  const Size2d size = g.window.size;
  const int64_t tap_weights = g.group_inputs * g.outputs;
  const int64_t adjacent = g.tap_column_stride() == g.group_inputs ? size.width : 1;
  // The rows go through the images first: a tile that added to overlapping patches would wait for its own stores.
  return {.a = upstream,
          .a_rows = Loop(images, g.image_pixels() * g.outputs).nest(g.image_pixels(), {g.outputs}),
          .a_depth = Loop(g.group_outputs, 1),
          .b = weight,
          .columns = adjacent * g.group_inputs,
          .b_depth_stride = 1,
          .b_column_stride = g.outputs,
          .c = result,
          .c_rows = g.around_pixels(Loop(images, g.padded_strides[0])),
          .c_column_stride = 1,
          .finish = {.accumulate = true},
          .batch = Loop()
                       .nest(size.width / adjacent, {0, tap_weights, g.tap_column_stride()})
                       .nest(size.height, {0, size.width * tap_weights, g.tap_row_stride()})
                       .nest(g.groups, {g.group_outputs, g.group_outputs, g.group_inputs})};
}

/// Patches overlap, so each thread takes whole images: a few at a time, which the shapes alone decide.
template <class T>
void input_gradient(const Geometry& g, const Array& upstream, const Array& weight, const Array& result,
                    Workspace& workspace) {
  constexpr int64_t kRowsWorthPacking = 256;
  constexpr int64_t kEnoughTasks = 8;
  const Array sums = g.is_padded() ? reserve_array(workspace, result.dtype, g.padded_shape, image_order()) : result;
  const int64_t task_images = std::min(ceil_div(kRowsWorthPacking, g.image_pixels()), ceil_div(g.images, kEnoughTasks));
  const int64_t tasks = ceil_div(g.images, task_images);
  const Product<T> largest = patch_gradients(g, upstream.as<T>(), weight.as<T>(), sums.as<T>(), task_images);
  const TileMultiplier<T> estimate(largest);
  const int threads = threads_for(estimate.cycles() * largest.batch.count() * tasks, tasks);
  const int64_t scratch_size = estimate.scratch_size();
  auto* scratch = workspace.reserve<std::byte>(threads * scratch_size);

  balanced_for(tasks, threads, 1, [&](Range range, int thread) {
    for (int64_t task = range.begin; task < range.end; ++task) {
      const int64_t first = task * task_images;
      const int64_t images = std::min(task_images, g.images - first);
      T* task_sums = sums.as<T>() + first * g.padded_strides[0];
      std::fill_n(task_sums, images * g.padded_strides[0], T{0});
      const Product<T> product = patch_gradients(g, upstream.as<T>() + first * g.image_pixels() * g.outputs,
                                                 weight.as<T>(), task_sums, images);
      const TileMultiplier<T> multiplier(product);
      for (int64_t item = 0; item < product.batch.count(); ++item) {
        multiplier.run({product.batch.at(item), {0, product.rows()}, {0, multiplier.panels()}, {0, product.depth()}},
                       scratch + thread * scratch_size);
      }
    }
  });
  if (g.is_padded()) copy(g.interior(sums, result), result);
}

}  // namespace

void run(const Conv& conv, const Operands& operands, Workspace& workspace) {
  const Array& first = *operands.in[0];
  const Array& second = *operands.in[1];
  const Array& result = *operands.out[0];
  if (first.numel() == 0) {  // a batch of no images
    fill_with_zeros(result, workspace);
    return;
  }
  visit_float(result.dtype, [&]<class T>(T) {
    switch (conv.pass) {
      case ConvPass::forward:
        return forward<T>({conv, first.shape, result.shape}, first, second, operands.in[2], result, workspace);
      case ConvPass::input_grad:
        return input_gradient<T>({conv, result.shape, first.shape}, first, second, result, workspace);
      case ConvPass::weight_grad:
        return weight_gradient<T>({conv, first.shape, second.shape}, first, second, result, workspace);
    }
  });
}

}  // namespace ebb::detail::cpu
