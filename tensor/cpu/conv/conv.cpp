// Each pass of a convolution is a Product over the image's patches, which are addressed where they lie.

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/conv/conv_methods.hpp>
#include <ebb/tensor/cpu/conv/patches.hpp>
#include <ebb/tensor/cpu/gemm/tile_multiplier.hpp>
#include <ebb/tensor/cpu/simd/folds.hpp>

namespace ebb::detail::cpu {
namespace {

/// output [pixels, outputs] = patches [pixels, taps] × weight [taps, outputs] + bias
template <class T>
Product<T> forward_product(const ConvGeometry& g, const T* padded_input, const Operands& operands) {
  const Array* bias = operands[Conv::bias];
  const Array* packed = operands[Conv::packed];
  const int64_t bias_stride = bias != nullptr ? bias->strides[0] : 0;
  return {
      .a = padded_input,
      .a_rows = g.patches(),
      .a_depth = g.taps(),
      .b = operands[Conv::weight].as<T>(),
      .columns = g.group_outputs,
      .b_depth_stride = g.outputs,
      .b_column_stride = 1,
      .c = operands[Conv::result].as<T>(),
      .c_rows = Loop(g.images * g.image_pixels(), g.outputs),
      .c_column_stride = 1,
      .finish = {.addend = data_or_null<T>(bias), .addend_column_stride = bias_stride},
      .batch = Loop().nest(g.groups, {g.group_inputs, g.group_outputs, g.group_outputs, g.group_outputs * bias_stride}),
      .packed_b = data_or_null<T>(packed),
      .epilogue = operands.epilogue};
}

constexpr int64_t kEnoughTasks = 8;

/// The B of every batch item, packed once for all tasks.
template <class T>
const T* pack_all(const Product<T>& product, Workspace& workspace) {
  const int64_t items = product.batch.count();
  const Panels<T> panels(product.columns);
  const int64_t item_size = panels.width() * product.depth();
  T* packed = workspace.reserve<T>(items * item_size);
  parallel_for(items, threads_for(items * item_size / 2, items), [&](Range range, int) {
    for (int64_t item = range.begin; item < range.end; ++item) {
      panels.pack({product.b + product.batch.at(item)[kB], product.b_depth_stride, product.b_column_stride},
                  product.depth(), packed + item * item_size);
    }
  });
  return packed;
}

/// On the calling thread, with a packed_b from pack_all().
template <class T>
void multiply_items(Product<T> product, std::byte* scratch) {
  const TileMultiplier<T> multiplier(product);
  const int64_t item_size = Panels<T>(product.columns).width() * product.depth();
  for (int64_t item = 0; item < product.batch.count(); ++item, product.packed_b += item_size) {
    multiplier.run({product.batch.at(item), {0, product.rows()}, {0, multiplier.panels()}, {0, product.depth()}},
                   scratch);
  }
}

/// Each image is padded just before it is multiplied, so the padded copy never leaves the cache.
template <class T>
void forward_by_image(const ConvGeometry& g, const Operands& operands, Workspace& workspace) {
  Product<T> first = forward_product<T>(g, nullptr, operands);
  first.a_rows = g.around_pixels(Loop());
  first.c_rows = Loop(g.image_pixels(), g.outputs);
  first.epilogue = nullptr;
  if (first.packed_b == nullptr) first.packed_b = pack_all(first, workspace);
  const TileMultiplier<T> estimate(first);
  const int threads = threads_for(estimate.cycles() * g.groups * g.images, g.images);
  const int64_t padded_size = round_up(g.padded_strides[0], 16);
  const int64_t output_size = g.image_pixels() * g.outputs;
  auto* scratch = workspace.reserve<std::byte>(threads * estimate.scratch_size());
  T* padded_images = workspace.reserve<T>(threads * padded_size);
  balanced_for(g.images, threads, 1, [&](Range images, int thread) {
    Product<T> product = first;
    product.a = padded_images + thread * padded_size;
    for (int64_t image = images.begin; image < images.end; ++image) {
      pad(g, {image * g.padded_shape[2], (image + 1) * g.padded_shape[2]}, operands[Conv::input],
          padded_images + thread * padded_size);
      product.c = first.c + image * output_size;
      multiply_items(product, scratch + thread * estimate.scratch_size());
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
  multiply(forward_product(g, padded<T>(g, operands[Conv::input], workspace), operands), workspace);
}

/// weight's gradient [taps, outputs] = patchesᵀ [taps, pixels] × output's gradient [pixels, outputs]
template <class T>
void weight_gradient(const ConvGeometry& g, const Operands& operands, Workspace& workspace) {
  const Loop taps = g.taps();
  multiply<T>({.a = padded<T>(g, operands[Conv::input], workspace),
               .a_rows = taps,
               .a_depth = g.patches(),
               .b = operands[Conv::upstream].as<T>(),
               .columns = g.group_outputs,
               .b_depth_stride = g.outputs,
               .b_column_stride = 1,
               .c = operands[Conv::result].as<T>(),
               .c_rows = Loop(taps.count(), g.outputs),
               .c_column_stride = 1,
               .batch = Loop().nest(g.groups, {g.group_inputs, g.group_outputs, g.group_outputs}),
               .epilogue = operands.epilogue},
              workspace);
}

/// patches [pixels, taps] += output's gradient [pixels, outputs] × weightᵀ [outputs, taps], over `images` images.
/// One product covers the taps that are adjacent in memory, and the batch walks the others.
template <class T>
Product<T> patch_gradients(const ConvGeometry& g, const T* upstream, const T* weight, T* result, int64_t images) {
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
  const T* upstream = operands[Conv::upstream].as<T>();
  const T* weight = operands[Conv::weight].as<T>();
  T* result = operands[Conv::result].as<T>();
  const int64_t image_size = operands[Conv::result].numel() / g.images;
  const int64_t task_images = std::min(ceil_div(kRowsWorthPacking, g.image_pixels()), ceil_div(g.images, kEnoughTasks));
  const int64_t tasks = ceil_div(g.images, task_images);

  Product<T> largest = patch_gradients(g, upstream, weight, result, task_images);
  largest.packed_b = pack_all(largest, workspace);
  const TileMultiplier<T> estimate(largest);
  const int threads = threads_for(estimate.cycles() * largest.batch.count() * tasks, tasks);
  const int64_t scratch_size = estimate.scratch_size();
  const int64_t padded_size = g.is_padded() ? round_up(task_images * g.padded_strides[0], 16) : 0;
  auto* scratch = workspace.reserve<std::byte>(threads * scratch_size);
  T* padded_sums = workspace.reserve<T>(threads * padded_size);
  balanced_for(tasks, threads, 1, [&](Range range, int thread) {
    for (int64_t task = range.begin; task < range.end; ++task) {
      const Range images{task * task_images, std::min((task + 1) * task_images, g.images)};
      T* sums = g.is_padded() ? padded_sums + thread * padded_size : result + images.begin * image_size;
      std::fill_n(sums, images.size() * g.padded_strides[0], T{0});
      Product<T> product =
          patch_gradients(g, upstream + images.begin * g.image_pixels() * g.outputs, weight, sums, images.size());
      product.packed_b = largest.packed_b;
      multiply_items(product, scratch + thread * scratch_size);
      if (g.is_padded()) crop(g, images, sums, result);
      if (operands.epilogue != nullptr) operands.epilogue->run({images.begin * image_size, images.end * image_size});
    }
  });
}

/// The padding with which the input's gradient is a convolution of the output's, if that is the faster way. Its sums
/// are long, and threads can share one image. But it wastes work on strides, on a border, and on few channels.
std::optional<Size2d> padding_for_turning(const Conv& conv, const ConvShapes& shapes) {
  const auto& [size, stride, padding, dilation] = conv.window.planar();
  const Size2d other((size.height - 1) * dilation.height - padding.height,
                     (size.width - 1) * dilation.width - padding.width);
  const bool is_faster = stride.height == 1 && stride.width == 1 && std::min(other.height, other.width) >= 0 &&
                         shapes.weight[1] >= 16 &&
                         8 * shapes.input[2] * shapes.input[3] <= 9 * shapes.output[2] * shapes.output[3];
  return is_faster ? std::optional(other) : std::nullopt;
}

template <class T>
void convolve_turned(Conv conv, Size2d padding, const ConvShapes& shapes, const Operands& operands,
                     Workspace& workspace) {
  const int64_t outputs = shapes.weight[0];
  const int64_t group_outputs = outputs / conv.groups;
  const int64_t group_inputs = shapes.weight[1];
  const int64_t taps = shapes.weight[2] * shapes.weight[3];
  const Array turned = reserve_array(
      workspace, dtype_of<T>(), {shapes.input[1], group_outputs, shapes.weight[2], shapes.weight[3]}, filter_order());
  parallel_for(taps * conv.groups, threads_for(turned.numel() / 2, taps * conv.groups), [&](Range range, int) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      const int64_t tap = i / conv.groups;
      const int64_t group = i % conv.groups;
      const T* from =
          operands[Conv::weight].as<T>() + (taps - 1 - tap) * group_inputs * outputs + group * group_outputs;
      block_copier(sizeof(T))({from, 1, outputs}, group_outputs, group_inputs,
                              turned.as<T>() + tap * group_inputs * outputs + group * group_inputs, shapes.input[1]);
    }
  });
  conv.window.axes[0].padding = padding.height;
  conv.window.axes[1].padding = padding.width;
  forward<T>({conv, shapes.output, shapes.input},
             {{&operands[Conv::upstream], &turned}, operands.outputs, operands.epilogue}, workspace);
}

/// For a dense array.
bool is_finite(const Array& array) {
  return visit_float(array.dtype, [&]<class T>(T) { return are_finite(array.as<T>(), array.numel()); });
}

/// Runs another method than this file's, if one suits the shapes and the values.
bool try_faster_method(const Conv& conv, const ConvShapes& shapes, const Operands& operands, Workspace& workspace) {
  const bool suits_winograd = winograd::suits(conv, shapes);
  if (!suits_winograd && !depthwise::suits(conv, shapes)) {
    // A skipped zero would have made NaN of an infinity or a NaN in the other factor.
    const Array& other = operands[conv.pass == ConvPass::input_grad ? Conv::weight : Conv::input];
    if (!sparse::suits(conv, shapes, operands) || !is_finite(other)) return false;
    sparse::run(conv, operands, workspace);
    return true;
  }
  const auto method = suits_winograd ? winograd::run : depthwise::run;
  if (conv.pass != ConvPass::weight_grad) {
    if (!suits_winograd && !is_finite(operands[Conv::weight])) return false;  // it skips the zeros of the padding
    method(conv, operands, workspace);
    return true;
  }
  // Here the result is the small one, and shows any such value in the operands.
  method(conv, {operands.inputs, operands.outputs}, workspace);
  if (!is_finite(operands[Conv::result])) return false;
  if (operands.epilogue != nullptr) operands.epilogue->run_all();
  return true;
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
  if (try_faster_method(conv, shapes, operands, workspace)) return;
  const ConvGeometry g(conv, shapes.input, shapes.output);
  visit_float(operands[Conv::result].dtype, [&]<class T>(T) {
    switch (conv.pass) {
      case ConvPass::forward: return forward<T>(g, operands, workspace);
      case ConvPass::input_grad:
        // The turned filter meets padding that the filter itself never does.
        if (const auto padding = padding_for_turning(conv, shapes); padding && is_finite(operands[Conv::weight]))
          return convolve_turned<T>(conv, *padding, shapes, operands, workspace);
        return input_gradient<T>(g, operands, workspace);
      case ConvPass::weight_grad: return weight_gradient<T>(g, operands, workspace);
    }
  });
}

std::optional<Packing> packing_for(const Conv& conv, const Operands& operands) {
  const DType dtype = operands[Conv::result].dtype;
  if (conv.pass != ConvPass::forward || conv.groups > 1 || is_half(dtype) || operands[Conv::input].numel() == 0)
    return {};
  const ConvShapes shapes(conv, operands);
  if (winograd::suits(conv, shapes)) return winograd::packing_for(operands[Conv::weight]);
  return visit_float(dtype, [&]<class T>(T) {
    return packing_of_b(forward_product<T>({conv, shapes.input, shapes.output}, nullptr, operands), Conv::weight,
                        PackedFormat::filter_panels);
  });
}

}  // namespace ebb::detail::cpu
