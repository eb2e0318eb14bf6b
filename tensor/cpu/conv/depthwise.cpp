#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/conv/conv_methods.hpp>
#include <ebb/tensor/cpu/simd/depthwise.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu::depthwise {
namespace {

/// The rows of a batch of images as the kernels want them: in T, with a pixel's channels in the order [member of the
/// group, group]. A depthwise convolution in T has them so already.
template <class T>
class RegroupedRows {
 public:
  RegroupedRows(const Array& images, int64_t groups) : images_(images), groups_(groups) {}

  /// The room that `rows` of them need.
  int64_t room(int64_t rows) const { return is_copied() ? round_up(rows * length(), 1024) : 0; }
  int64_t length() const { return images_.shape[3] * images_.shape[1]; }
  T* place(int64_t row, T* room) const { return is_copied() ? room : images_.as<T>() + row * length(); }

  T* read(Range rows, T* room) const {
    for_each_copy(rows, room, [&](Elements given, T* own, int64_t count) {
      read_block({given, members_, count, 1, members_}, own, dtype_of<T>());
    });
    return place(rows.begin, room);
  }
  void write(Range rows, T* room) const {
    for_each_copy(rows, room, [&](Elements given, T* own, int64_t count) {
      members_ == 1 ? convert_run(own, given, count) : read_rows({own, count, members_, 1, count}, given, members_);
    });
  }

 private:
  bool is_copied() const { return members_ > 1 || images_.dtype != dtype_of<T>(); }

  template <class Visit>
  void for_each_copy(Range rows, T* room, const Visit& visit) const {
    const int64_t size = is_copied() ? rows.size() * length() : 0;
    const int64_t step = members_ == 1 ? size : images_.shape[1];
    for (int64_t at = 0; at < size; at += step)
      visit(Elements(images_) + (rows.begin * length() + at), room + at, step / members_);
  }

  const Array& images_;
  int64_t groups_, members_ = images_.shape[1] / groups_;
};

/// A weight as the array [output of the group, tap, group], in which order the kernels want it.
Array regrouped_weight(const Array& weight, int64_t groups) {
  const int64_t members = weight.shape[0] / groups;
  return {
      weight.address, weight.dtype, {members, weight.numel() / weight.shape[0], groups}, {1, weight.shape[0], members}};
}

/// Both passes go through the images in bands of rows, which stay in the cache.
template <class T>
class Gradients {
 public:
  Gradients(const Conv& conv, const Operands& operands)
      : operands_(operands),
        window_(conv.window.planar()),
        groups_(conv.groups),
        shapes_(conv, operands),
        input_(conv.pass == ConvPass::input_grad ? operands[Conv::result] : operands[Conv::input], groups_),
        upstream_(operands[Conv::upstream], groups_) {}

  /// Patches overlap, so a band of the input gets its part of each.
  void input_gradient(Workspace& workspace) const {
    const Array given = regrouped_weight(operands_[Conv::weight], groups_);
    const Array weight = reserve_array(workspace, dtype_of<T>(), given.shape, {0, 1, 2});
    copy(given, weight);
    const int64_t height = shapes_.input[2];
    const int64_t band_rows = std::min(std::max(kBandSize / input_.length(), span_), height);
    const int64_t bands = ceil_div(height, band_rows);
    share(shapes_.input[0] * bands, band_rows, workspace, [&](int64_t task, T* room, T* upstream_room) {
      const int64_t image = task / bands;
      const Range band = share_of(height, bands, task % bands);
      const Range rows{image * height + band.begin, image * height + band.end};
      T* sums = input_.place(rows.begin, room);
      std::fill_n(sums, rows.size() * input_.length(), T{0});
      const int64_t first =
          ceil_div(std::max<int64_t>(band.begin + window_.padding.height - span_ + 1, 0), window_.stride.height);
      for (int64_t y = first; y < shapes_.output[2] && top_of(y) < band.end; ++y) {
        const int64_t row = image * shapes_.output[2] + y;
        for_each_stretch({sums, band, upstream_.read({row, row + 1}, upstream_room), y}, weight.as<T>(),
                         kernels_.input_gradient);
      }
      input_.write(rows, room);
      if (operands_.epilogue != nullptr)
        operands_.epilogue->run({rows.begin * input_.length(), rows.end * input_.length()});
    });
  }

  /// The parts depend on the shapes alone. Each band has sums of its own, which keeps them short.
  void weight_gradient(Workspace& workspace) const {
    const int64_t height = shapes_.output[2];
    const int64_t band_rows = std::min(std::clamp(kBandSize / input_.length(), 2 * span_, 4 * span_ + 4), height);
    const int64_t bands = ceil_div(height, band_rows);
    const int64_t parts = std::min<int64_t>(shapes_.output[0] * bands, 16);
    const int64_t size = product(shapes_.weight);
    const int64_t stride = round_up(size, 16);
    T* totals = workspace.reserve<T>(2 * parts * stride);
    share(parts, (band_rows - 1) * window_.stride.height + span_, workspace,
          [&](int64_t part, T* room, T* upstream_room) {
            T* total = totals + 2 * part * stride;
            T* sums = total + stride;
            std::fill_n(total, size, T{0});
            const Range tasks = share_of(shapes_.output[0] * bands, parts, part);
            for (int64_t task = tasks.begin; task < tasks.end; ++task) {
              std::fill_n(sums, size, T{0});
              add_band(task / bands, share_of(height, bands, task % bands), room, upstream_room, sums);
              std::transform(total, total + size, sums, total, std::plus<T>());
            }
          });
    for (int64_t part = 1; part < parts; ++part)
      std::transform(totals, totals + size, totals + 2 * part * stride, totals, std::plus<T>());
    const Array result = regrouped_weight(operands_[Conv::result], groups_);
    copy({totals, dtype_of<T>(), result.shape, dense_strides(result.shape, {0, 1, 2})}, result);
  }

 private:
  static constexpr int64_t kBandSize = 16'384;

  /// Some rows of one image of the input, and one row of its output.
  struct Rows {
    T* input;
    Range band;
    T* output;
    int64_t y;
  };

  int64_t top_of(int64_t y) const { return y * window_.stride.height - window_.padding.height; }

  void add_band(int64_t image, Range ys, T* room, T* upstream_room, T* sums) const {
    const int64_t height = shapes_.input[2];
    const Range band{std::max<int64_t>(top_of(ys.begin), 0), std::min(top_of(ys.end - 1) + span_, height)};
    if (band.size() <= 0) return;
    T* input = input_.read({image * height + band.begin, image * height + band.end}, room);
    for (int64_t y = ys.begin; y < ys.end; ++y) {
      const int64_t row = image * shapes_.output[2] + y;
      for_each_stretch({input, band, upstream_.read({row, row + 1}, upstream_room), y}, sums, kernels_.weight_gradient);
    }
  }

  /// Calls `run_task(task, room for so many rows of the input, room for one of the output)`.
  template <class Run>
  void share(int64_t tasks, int64_t input_rows, Workspace& workspace, const Run& run_task) const {
    const int threads = threads_for(product(shapes_.output) / shapes_.output[1] * product(shapes_.weight) / 4, tasks);
    const int64_t input_room = input_.room(std::min(input_rows, shapes_.input[2]));
    const int64_t size = input_room + upstream_.room(1);
    T* memory = workspace.reserve<T>(threads * size);
    balanced_for(tasks, threads, 1, [&](Range range, int thread) {
      for (int64_t task = range.begin; task < range.end; ++task)
        run_task(task, memory + thread * size, memory + thread * size + input_room);
    });
  }

  /// Calls `visit(stretch)` for each member of the groups. The padding is left out, so a pixel at an edge is a stretch
  /// by itself.
  template <class Visit>
  void for_each_stretch(const Rows& rows, T* weight, const Visit& visit) const {
    const auto& [size, stride, padding, dilation] = window_;
    const int64_t channels = shapes_.input[1];
    const int64_t width = shapes_.input[3];
    const int64_t outputs = shapes_.output[1];
    const int64_t top = top_of(rows.y) - rows.band.begin;
    const Range ys = tap_indices(top, size.height, dilation.height, rows.band.size());
    for (int64_t x = 0; x < shapes_.output[3];) {
      const int64_t left = x * stride.width - padding.width;
      const Range xs = tap_indices(left, size.width, dilation.width, width);
      const int64_t whole =
          xs.size() == size.width ? (width - 1 - left - (size.width - 1) * dilation.width) / stride.width + 1 : 1;
      const int64_t pixels = std::min(whole, shapes_.output[3] - x);
      const int64_t first_pixel = (top + ys.begin * dilation.height) * width + left + xs.begin * dilation.width;
      for (int64_t member = 0; member * groups_ < outputs; ++member) {
        visit({.input = rows.input + (xs.size() * ys.size() > 0 ? first_pixel * channels : 0),
               .weight = weight + ((member * size.height + ys.begin) * size.width + xs.begin) * channels,
               .output = rows.output + x * outputs + member * groups_,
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

  const Operands& operands_;
  Window2d window_;
  int64_t groups_;
  ConvShapes shapes_;
  RegroupedRows<T> input_, upstream_;
  int64_t span_ = (window_.size.height - 1) * window_.dilation.height + 1;
  const DepthwiseKernels<T>& kernels_ = depthwise_kernels<T>();
};

}  // namespace

bool suits(const Conv& conv, const ConvShapes& shapes) {
  const int64_t widest = std::max(shapes.input[1], shapes.output[1]) / conv.groups;
  return conv.groups > 1 && widest <= std::min<int64_t>(conv.groups, 8);
}

void input_gradient(const Conv& conv, const Operands& operands, Workspace& workspace) {
  visit_float(widened(operands[Conv::result].dtype),
              [&]<class T>(T) { Gradients<T>(conv, operands).input_gradient(workspace); });
}

void weight_gradient(const Conv& conv, const Operands& operands, Workspace& workspace) {
  visit_float(widened(operands[Conv::result].dtype),
              [&]<class T>(T) { Gradients<T>(conv, operands).weight_gradient(workspace); });
}

}  // namespace ebb::detail::cpu::depthwise
