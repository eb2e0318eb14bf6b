#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/conv/conv_methods.hpp>
#include <ebb/tensor/cpu/simd/depthwise.hpp>

namespace ebb::detail::cpu::depthwise {
namespace {

/// The kernels want a pixel's channels in the order [member of the group, group], and a weight in the order
/// [output of the group, row, column, input of the group, group]. A depthwise convolution has them so already.
class Regrouped {
 public:
  static Regrouped images(const Array& images, int64_t groups, Workspace& workspace) {
    const int64_t members = images.shape[1] / groups;
    return {{images.address,
             images.dtype,
             {images.numel() / images.shape[1], members, groups},
             {images.shape[1], 1, members}},
            members == 1,
            workspace};
  }

  static Regrouped weight(const Array& weight, int64_t groups, Workspace& workspace) {
    const int64_t members = weight.shape[0] / groups;
    return {{weight.address,
             weight.dtype,
             {members, weight.numel() / weight.shape[0], groups},
             {1, weight.shape[0], members}},
            members == 1,
            workspace};
  }

  std::byte* data() const { return own_.data(); }
  bool is_copy() const { return own_.address != given_.address; }
  void load() const {
    if (is_copy()) copy(given_, own_);
  }
  void store() const {
    if (is_copy()) copy(own_, given_);
  }

 private:
  Regrouped(const Array& given, bool is_in_order, Workspace& workspace)
      : given_(given), own_(is_in_order ? given : reserve_array(workspace, given.dtype, given.shape, {0, 1, 2})) {}

  Array given_, own_;
};

template <class T>
class Gradients {
 public:
  Gradients(const Conv& conv, const ConvShapes& shapes, std::byte* input, std::byte* weight, std::byte* output)
      : window_(conv.window.planar()),
        groups_(conv.groups),
        shapes_(shapes),
        input_(reinterpret_cast<T*>(input)),
        weight_(reinterpret_cast<T*>(weight)),
        output_(reinterpret_cast<T*>(output)) {}

  /// Patches overlap, so a thread takes whole images.
  void input_gradient(const Epilogue* epilogue) const {
    const int64_t size = product(shapes_.input) / shapes_.input[0];
    share(shapes_.input[0], [&](int64_t image) {
      std::fill_n(input_ + image * size, size, T{0});
      for (int64_t y = 0; y < shapes_.output[2]; ++y) {
        for_each_stretch(image * shapes_.output[2] + y, weight_, kernels_.input_gradient);
      }
      if (epilogue != nullptr) epilogue->run({image * size, (image + 1) * size});
    });
  }

  /// The parts depend on the shapes alone. A few rows are summed at a time, which keeps the sums short.
  void weight_gradient(Workspace& workspace) const {
    constexpr int64_t kBandRows = 16;
    const int64_t parts = std::min<int64_t>(ceil_div(rows(), kBandRows), 16);
    const int64_t size = product(shapes_.weight);
    const int64_t stride = round_up(size, 16);
    T* totals = workspace.reserve<T>(2 * parts * stride);
    share(parts, [&](int64_t part) {
      T* total = totals + 2 * part * stride;
      T* sums = total + stride;
      std::fill_n(total, size, T{0});
      const Range own = share_of(rows(), parts, part);
      for (int64_t first = own.begin; first < own.end; first += kBandRows) {
        std::fill_n(sums, size, T{0});
        for (int64_t row = first; row < std::min(first + kBandRows, own.end); ++row) {
          for_each_stretch(row, sums, kernels_.weight_gradient);
        }
        std::transform(total, total + size, sums, total, std::plus<T>());
      }
    });
    std::copy_n(totals, size, weight_);
    for (int64_t part = 1; part < parts; ++part)
      std::transform(weight_, weight_ + size, totals + 2 * part * stride, weight_, std::plus<T>());
  }

 private:
  int64_t rows() const { return shapes_.output[0] * shapes_.output[2]; }

  template <class Run>
  void share(int64_t tasks, const Run& run_task) const {
    const int64_t cycles = rows() * shapes_.output[3] * product(shapes_.weight) / 4;
    balanced_for(tasks, threads_for(cycles, tasks), 1, [&](Range range, int) {
      for (int64_t task = range.begin; task < range.end; ++task) run_task(task);
    });
  }

  /// Calls `visit(stretch)` for each member of the groups. The padding is left out, so a pixel at an edge is a stretch
  /// by itself.
  template <class Visit>
  void for_each_stretch(int64_t row, T* weight, const Visit& visit) const {
    const auto& [size, stride, padding, dilation] = window_;
    const int64_t channels = shapes_.input[1];
    const int64_t height = shapes_.input[2];
    const int64_t width = shapes_.input[3];
    const int64_t outputs = shapes_.output[1];
    const int64_t top = row % shapes_.output[2] * stride.height - padding.height;
    const Range ys = tap_indices(top, size.height, dilation.height, height);
    for (int64_t x = 0; x < shapes_.output[3];) {
      const int64_t left = x * stride.width - padding.width;
      const Range xs = tap_indices(left, size.width, dilation.width, width);
      const int64_t whole =
          xs.size() == size.width ? (width - 1 - left - (size.width - 1) * dilation.width) / stride.width + 1 : 1;
      const int64_t pixels = std::min(whole, shapes_.output[3] - x);
      const int64_t first_pixel = (row / shapes_.output[2] * height + top + ys.begin * dilation.height) * width + left +
                                  xs.begin * dilation.width;
      for (int64_t member = 0; member * groups_ < outputs; ++member) {
        visit({.input = input_ + (xs.size() * ys.size() > 0 ? first_pixel * channels : 0),
               .weight = weight + ((member * size.height + ys.begin) * size.width + xs.begin) * channels,
               .output = output_ + (row * shapes_.output[3] + x) * outputs + member * groups_,
               .width = pixels,
               .groups = groups_,
               .rows = ys.size(),
               .columns = xs.size(),
               .group_inputs = shapes_.weight[1],
               .pixel_step = stride.width * channels,
               .row_step = dilation.height * width * channels,
               .column_step = dilation.width * channels,
               .weight_row_step = size.width * channels,
               .output_step = outputs,
               .input_ahead = ((ys.size() - 1) * dilation.height + 1) * width * channels,
               .output_ahead = shapes_.output[3] * outputs,
               .input_share = std::min<int64_t>(stride.height * stride.width, 4)});
      }
      x += pixels;
    }
  }

  Window2d window_;
  int64_t groups_;
  const ConvShapes& shapes_;
  T *input_, *weight_, *output_;
  const DepthwiseKernels<T>& kernels_ = depthwise_kernels<T>();
};

}  // namespace

bool suits(const Conv& conv, const ConvShapes& shapes) {
  const int64_t widest = std::max(shapes.input[1], shapes.output[1]) / conv.groups;
  return conv.groups > 1 && widest <= std::min<int64_t>(conv.groups, 8);
}

void run(const Conv& conv, const Operands& operands, Workspace& workspace) {
  if (conv.pass == ConvPass::forward) return forward(conv, operands, workspace);
  const ConvShapes shapes(conv, operands);
  const bool gives_weight = conv.pass == ConvPass::weight_grad;
  const Regrouped upstream = Regrouped::images(operands[Conv::upstream], conv.groups, workspace);
  const Regrouped other = gives_weight ? Regrouped::images(operands[Conv::input], conv.groups, workspace)
                                       : Regrouped::weight(operands[Conv::weight], conv.groups, workspace);
  const Regrouped result =
      (gives_weight ? Regrouped::weight : Regrouped::images)(operands[Conv::result], conv.groups, workspace);
  other.load();
  upstream.load();
  const Epilogue* early_epilogue = gives_weight || result.is_copy() ? nullptr : operands.epilogue;
  visit_float(operands[Conv::result].dtype, [&]<class T>(T) {
    if (gives_weight) {
      Gradients<T>(conv, shapes, other.data(), result.data(), upstream.data()).weight_gradient(workspace);
    } else {
      Gradients<T>(conv, shapes, result.data(), other.data(), upstream.data()).input_gradient(early_epilogue);
    }
  });
  result.store();
  if (operands.epilogue != early_epilogue) operands.epilogue->run_all();
}

}  // namespace ebb::detail::cpu::depthwise
