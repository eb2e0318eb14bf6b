// Each pass of a convolution is a Product over the image's patches, which are addressed where they lie.

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/conv/conv_methods.hpp>
#include <ebb/tensor/cpu/conv/patches.hpp>
#include <ebb/tensor/cpu/gemm/multipliers.hpp>

namespace ebb::detail::cpu {
namespace {

/// output [pixels, outputs] = patches [pixels, taps] × weight [taps, outputs] + bias
template <class T>
Product<T> forward_product(const ConvGeometry& g, Elements padded_input, const Operands& operands) {
  const Array* bias = operands[Conv::bias];
  const Array* packed = operands[Conv::packed];
  const int64_t bias_stride = bias != nullptr ? bias->strides[0] : 0;
  return {
      .a = padded_input,
      .a_rows = g.patches(),
      .a_depth = g.taps(),
      .b = operands[Conv::weight],
      .columns = g.group_outputs,
      .b_depth_stride = g.outputs,
      .b_column_stride = 1,
      .c = operands[Conv::result],
      .c_rows = Loop(g.images * g.image_pixels(), g.outputs),
      .c_column_stride = 1,
      .addend = bias,
      .finish = {.addend_column_stride = bias_stride},
      .batch = Loop().nest(g.groups, {g.group_inputs, g.group_outputs, g.group_outputs, g.group_outputs * bias_stride}),
      .packed_b = data_or_null<T>(packed),
      .epilogue = operands.epilogue};
}

constexpr int64_t kEnoughTasks = 8;

/// The B of every batch item, packed once for all tasks.
template <class T>
const T* pack_all(const Product<T>& product, Workspace& workspace) {
  const int64_t items = product.batch.count();
  const int64_t item_size = packed_size(product);
  T* packed = workspace.reserve<T>(items * item_size);
  parallel_for(items, threads_for(items * item_size / 2, items), [&](Range range, int) {
    for (int64_t item = range.begin; item < range.end; ++item)
      pack_b(product, product.b + product.batch.at(item)[kB], packed + item * item_size);
  });
  return packed;
}

/// Each image is padded just before it is multiplied, so the padded copy never leaves the cache.
template <class T>
void forward_by_image(const ConvGeometry& g, const Operands& operands, Workspace& workspace) {
  Product<T> first = forward_product<T>(g, operands[Conv::input], operands);
  first.a_rows = g.around_pixels(Loop());
  first.c_rows = Loop(g.image_pixels(), g.outputs);
  first.epilogue = nullptr;
  if (first.packed_b == nullptr) first.packed_b = pack_all(first, workspace);
  const int threads = threads_for(cycles_for(first) * g.groups * g.images, g.images);
  const int64_t padded_size = round_up(g.padded_strides[0], 32);
  const int64_t output_size = g.image_pixels() * g.outputs;
  const Packer<T> packer(first.in_bf16);
  first.in_bf16 = packer.in_pairs();
  first.a = reserve_elements(workspace, packer.dtype(), threads * padded_size);
  const int64_t scratch_size = scratch_size_for(first);
  auto* scratch = workspace.reserve<std::byte>(threads * scratch_size);
  balanced_for(g.images, threads, 1, [&](Range images, int thread) {
    Product<T> product = first;
    product.a = first.a + thread * padded_size;
    for (int64_t image = images.begin; image < images.end; ++image) {
      pad(g, {image * g.padded_shape[2], (image + 1) * g.padded_shape[2]}, operands[Conv::input], product.a);
      product.c = first.c + image * output_size;
      multiply_here(product, scratch + thread * scratch_size);
      if (operands.epilogue != nullptr) operands.epilogue->run({image * output_size, (image + 1) * output_size});
    }
  });
}

template <class T>
void forward(const ConvGeometry& g, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kCachedBytes = int64_t{1} << 19;
  constexpr int64_t kRowsWorthAPass = 96;  // over the weights
  const bool leaves_cache = product(g.padded_shape) * int64_t{sizeof(T)} > kCachedBytes;
  if (g.is_padded() && leaves_cache && g.images >= kEnoughTasks && g.image_pixels() >= kRowsWorthAPass) {
    return forward_by_image<T>(g, operands, workspace);
  }
  multiply(forward_product<T>(g, padded(g, operands[Conv::input], workspace), operands), workspace);
}

/// weight's gradient [taps, outputs] = patchesᵀ [taps, pixels] × output's gradient [pixels, outputs]
template <class T>
void weight_gradient(const ConvGeometry& g, const Operands& operands, Workspace& workspace) {
  const Loop taps = g.taps();
  multiply<T>({.a = padded(g, operands[Conv::input], workspace),
               .a_rows = taps,
               .a_depth = g.patches(),
               .b = operands[Conv::upstream],
               .columns = g.group_outputs,
               .b_depth_stride = g.outputs,
               .b_column_stride = 1,
               .c = operands[Conv::result],
               .c_rows = Loop(taps.count(), g.outputs),
               .c_column_stride = 1,
               .batch = Loop().nest(g.groups, {g.group_inputs, g.group_outputs, g.group_outputs}),
               .epilogue = operands.epilogue},
              workspace);
}

/// patches [pixels, taps] += output's gradient [pixels, outputs] × weightᵀ [outputs, taps], over `images` images.
/// One product covers the taps that are adjacent in memory, and the batch walks the others.
template <class T>
Product<T> patch_gradients(const ConvGeometry& g, Elements upstream, Elements weight, T* result, int64_t images) {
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
void input_gradient(const ConvGeometry& g, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kRowsWorthPacking = 256;
  const Elements upstream = operands[Conv::upstream];
  const Elements weight = operands[Conv::weight];
  const Elements result = operands[Conv::result];
  const bool sums_apart = g.is_padded() || !result.are<T>();
  const int64_t image_size = operands[Conv::result].numel() / g.images;
  const int64_t task_images = std::min(ceil_div(kRowsWorthPacking, g.image_pixels()), ceil_div(g.images, kEnoughTasks));
  const int64_t tasks = ceil_div(g.images, task_images);

  Product<T> largest = patch_gradients(g, upstream, weight, result.as<T>(), task_images);
  largest.packed_b = pack_all(largest, workspace);
  const int threads = threads_for(cycles_for(largest) * largest.batch.count() * tasks, tasks);
  const int64_t scratch_size = scratch_size_for(largest);
  const int64_t padded_size = sums_apart ? round_up(task_images * g.padded_strides[0], 16) : 0;
  auto* scratch = workspace.reserve<std::byte>(threads * scratch_size);
  T* padded_sums = workspace.reserve<T>(threads * padded_size);
  balanced_for(tasks, threads, 1, [&](Range range, int thread) {
    for (int64_t task = range.begin; task < range.end; ++task) {
      const Range images{task * task_images, std::min((task + 1) * task_images, g.images)};
      T* sums = sums_apart ? padded_sums + thread * padded_size : result.as<T>() + images.begin * image_size;
      std::fill_n(sums, images.size() * g.padded_strides[0], T{0});
      Product<T> product =
          patch_gradients(g, upstream + images.begin * g.image_pixels() * g.outputs, weight, sums, images.size());
      product.packed_b = largest.packed_b;
      multiply_here(product, scratch + thread * scratch_size);
      if (sums_apart) crop(g, images, sums, result);
      if (operands.epilogue != nullptr) operands.epilogue->run({images.begin * image_size, images.end * image_size});
    }
  });
}

/// The padding with which the input's gradient is a convolution of the output's, if there is one.
std::optional<Size2d> padding_for_turning(const Conv& conv) {
  const auto& [size, stride, padding, dilation] = conv.window.planar();
  const Size2d other((size.height - 1) * dilation.height - padding.height,
                     (size.width - 1) * dilation.width - padding.width);
  const bool exists = stride.height == 1 && stride.width == 1 && std::min(other.height, other.width) >= 0;
  return exists ? std::optional(other) : std::nullopt;
}

void convolve_turned(Conv conv, Size2d padding, const ConvShapes& shapes, const Operands& operands,
                     Workspace& workspace) {
  const Array& weight = operands[Conv::weight];
  const int64_t outputs = shapes.weight[0];
  const int64_t group_outputs = outputs / conv.groups;
  const int64_t group_inputs = shapes.weight[1];
  const int64_t tap_size = group_inputs * outputs;
  const int64_t taps = shapes.weight[2] * shapes.weight[3];
  const Array turned = reserve_array(
      workspace, weight.dtype, {shapes.input[1], group_outputs, shapes.weight[2], shapes.weight[3]}, filter_order());
  const Shape shape{taps, group_outputs, conv.groups, group_inputs};
  copy({weight.address_at((taps - 1) * tap_size), weight.dtype, shape, {-tap_size, 1, group_outputs, outputs}},
       {turned.address, weight.dtype, shape, dense_strides(shape, row_major_order(4))});
  conv.pass = ConvPass::forward;
  conv.window.axes[0].padding = padding.height;
  conv.window.axes[1].padding = padding.width;
  run(conv, {{&operands[Conv::upstream], &turned}, operands.outputs, operands.epilogue}, workspace);
}

/// For a dense array.
bool is_finite(const Array& array) { return is_finite(Block{array, 1, array.numel()}); }

/// A skipped zero would have made NaN of an infinity or a NaN in the `other` factor.
bool try_skipping_zeros(const Conv& conv, const ConvShapes& shapes, Input other, const Operands& operands,
                        Workspace& workspace) {
  if (!sparse::suits(conv, shapes, operands) || !is_finite(operands[other])) return false;
  sparse::run(conv, operands, workspace);
  return true;
}

/// By Winograd's method with a tile, and else as a depthwise one.
bool try_weight_gradient(const Conv& conv, std::optional<Size2d> tile, const Operands& operands, Workspace& workspace) {
  tile ? winograd::weight_gradient(conv, *tile, operands, workspace)
       : depthwise::weight_gradient(conv, operands, workspace);
  // Here the result is the small one, and shows any infinity or NaN in the operands.
  if (!is_finite(operands[Conv::result])) return false;
  if (operands.epilogue != nullptr) operands.epilogue->run_all();
  return true;
}

/// Runs another method than this file's, if one suits the shapes and the values.
bool try_faster_method(const Conv& conv, const ConvShapes& shapes, const Operands& operands, Workspace& workspace) {
  const std::optional<Size2d> tile = winograd::tile_for(conv, shapes, operands[Conv::result].dtype);
  const bool is_depthwise = depthwise::suits(conv, shapes);
  if (conv.pass == ConvPass::weight_grad) {
    return tile || is_depthwise ? try_weight_gradient(conv, is_depthwise ? std::nullopt : tile, operands, workspace)
                                : try_skipping_zeros(conv, shapes, Conv::input, operands, workspace);
  }
  if (conv.pass == ConvPass::forward) {
    // The depthwise kernels skip the zeros of the padding.
    if (!tile && (!is_depthwise || !is_finite(operands[Conv::weight]))) return false;
    is_depthwise ? depthwise::forward(conv, operands, workspace) : winograd::forward(conv, *tile, operands, workspace);
    return true;
  }
  const bool is_special = tile || is_depthwise;
  if (!is_special && try_skipping_zeros(conv, shapes, Conv::weight, operands, workspace)) return true;
  // Turned, the sums are long, and threads can share one image. But that wastes work on a border and on few channels.
  const bool pays =
      shapes.weight[1] >= 16 && 8 * shapes.input[2] * shapes.input[3] <= 9 * shapes.output[2] * shapes.output[3];
  const std::optional<Size2d> padding = is_special || pays ? padding_for_turning(conv) : std::nullopt;
  // The turned filter meets padding that the filter itself never does.
  if ((!padding && !is_depthwise) || !is_finite(operands[Conv::weight])) return false;
  padding ? convolve_turned(conv, *padding, shapes, operands, workspace)
          : depthwise::input_gradient(conv, operands, workspace);
  return true;
}

bool is_in_filter_order(const Array& weight) {
  return same_layout(weight.shape, weight.strides, dense_strides(weight.shape, filter_order()));
}

/// What pack_b() makes of the filter in its order, from one in any layout.
template <class T>
void pack_filter(const Array& weight, T* packed) {
  const Panels<T> panels(weight.shape[0]);
  const int64_t inputs = weight.shape[1];
  const int64_t taps = weight.shape[2] * weight.shape[3];
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    const Range columns = panels.columns_of(panel);
    for (int64_t tap = 0; tap < taps; ++tap) {
      panels.pack(tap_of(weight, tap), {panel, panel + 1},
                  packed + columns.begin * inputs * taps + tap * inputs * panels.width_of(panel));
    }
  }
}

}  // namespace

ConvShapes::ConvShapes(const Conv& conv, const Operands& operands)
    : input((conv.pass == ConvPass::input_grad ? operands[Conv::result] : operands[Conv::input]).shape),
      weight((conv.pass == ConvPass::weight_grad ? operands[Conv::result] : operands[Conv::weight]).shape),
      output((conv.pass == ConvPass::forward ? operands[Conv::result] : operands[Conv::upstream]).shape) {}

void run(const Conv& conv, const Operands& operands, Workspace& workspace) {
  const ConvShapes shapes(conv, operands);
  if (shapes.input[0] == 0) {  // a batch of no images
    run(Fill{0}, {.outputs = operands.outputs}, workspace);
    if (operands.epilogue != nullptr) operands.epilogue->run_all();
    return;
  }
  if (conv.pass == ConvPass::forward && operands[Conv::packed] == nullptr &&
      !is_in_filter_order(operands[Conv::weight])) {
    // The caller has counted on a packed form, which does not exist yet or has no room.
    const Array ordered = reserve_array(workspace, operands[Conv::weight].dtype, shapes.weight, filter_order());
    copy(operands[Conv::weight], ordered);
    return run(conv,
               {{&operands[Conv::input], &ordered, nullptr, operands[Conv::bias]}, operands.outputs, operands.epilogue},
               workspace);
  }
  if (try_faster_method(conv, shapes, operands, workspace)) return;
  const ConvGeometry g(conv, shapes.input, shapes.output);
  visit_float(widened(operands[Conv::result].dtype), [&]<class T>(T) {
    switch (conv.pass) {
      case ConvPass::forward: return forward<T>(g, operands, workspace);
      case ConvPass::input_grad: return input_gradient<T>(g, operands, workspace);
      case ConvPass::weight_grad: return weight_gradient<T>(g, operands, workspace);
    }
  });
}

std::optional<Packing> packing_for(const Conv& conv, const Operands& operands) {
  const DType dtype = operands[Conv::result].dtype;
  if (conv.pass != ConvPass::forward || conv.groups > 1 || operands[Conv::input].numel() == 0) return {};
  const ConvShapes shapes(conv, operands);
  if (const std::optional<Size2d> tile = winograd::tile_for(conv, shapes, dtype))
    return winograd::packing_for(operands[Conv::weight], *tile);
  return visit_float(widened(dtype), [&]<class T>(T) {
    const Product<T> product = forward_product<T>({conv, shapes.input, shapes.output}, operands[Conv::input], operands);
    std::optional<Packing> packing = packing_of_b(product, Conv::weight, PackedFormat::filter_panels);
    if (!packing || product.is_narrow()) return packing;
    const auto pack = [](const Operands& own) { pack_filter(own[HostCode::source], own[HostCode::result].as<T>()); };
    packing = make_packing(Conv::weight, PackedFormat::filter_panels, dtype, packed_size(product), pack);
    packing->takes_any_layout = true;
    return packing;
  });
}

}  // namespace ebb::detail::cpu
