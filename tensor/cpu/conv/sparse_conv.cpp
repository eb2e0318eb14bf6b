#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/conv/conv_methods.hpp>
#include <ebb/tensor/cpu/conv/patches.hpp>
#include <ebb/tensor/cpu/gemm/panels.hpp>
#include <ebb/tensor/cpu/simd/blocks.hpp>
#include <ebb/tensor/cpu/simd/sparse.hpp>

namespace ebb::detail::cpu::sparse {
namespace {

/// Pixels that are listed at a time. What they read then stays in the level-1 cache.
constexpr int64_t kPixels = 128;

/// The nonzero entries of some lines of a matrix.
template <class T>
class Lists {
 public:
  /// Room for `lines` lines of `length` entries, for each thread.
  Lists(int threads, int64_t lines, int64_t length, Workspace& workspace)
      : entries_(round_up(lines * length + 16, 16)),
        lines_(round_up(lines + 1, 8)),
        factors_(workspace.reserve<T>(threads * entries_)),
        offsets_(workspace.reserve<Offset<T>>(threads * entries_)),
        starts_(workspace.reserve<int64_t>(threads * lines_)) {}

  Lists of_thread(int thread) const {
    Lists own = *this;
    own.factors_ += thread * entries_;
    own.offsets_ += thread * entries_;
    own.starts_ += thread * lines_;
    return own;
  }

  /// Entry i of each line of a contiguous matrix gets `offsets[i]`.
  void list(const T* matrix, int64_t lines, int64_t length, const Offset<T>* offsets) const {
    const auto compress = sparse_kernels<T>().compress;
    starts_[0] = 0;
    for (int64_t line = 0; line < lines; ++line) {
      const int64_t start = starts_[line];
      starts_[line + 1] = start + compress(matrix + line * length, offsets, length, factors_ + start, offsets_ + start);
    }
  }

  Terms<T> operator[](int64_t line) const {
    return {factors_ + starts_[line], offsets_ + starts_[line], starts_[line + 1] - starts_[line]};
  }

 private:
  int64_t entries_, lines_;
  T* factors_;
  Offset<T>* offsets_;
  int64_t* starts_;
};

/// A stretch of a patch's row that fits the registers.
struct Segment {
  int64_t in_patch, in_filter, length;
};

template <class T>
class Segments {
 public:
  explicit Segments(const ConvGeometry& g)
      : g_(g), row_(g.window.size.width * g.group_inputs), each_(ceil_div(row_, sparse_kernels<T>().max_length)) {}

  int64_t count() const { return g_.window.size.height * each_; }
  int64_t longest() const { return ceil_div(row_, each_); }
  Segment operator[](int64_t index) const {
    const Range share = share_of(row_, each_, index % each_);
    return {index / each_ * g_.tap_row_stride() + share.begin, index / each_ * row_ + share.begin, share.size()};
  }

 private:
  const ConvGeometry& g_;
  int64_t row_, each_;
};

/// For each segment, a row of it for each output channel.
template <class T>
const T* filters_by_segment(const Segments<T>& segments, const T* weight, int64_t outputs, int64_t stride,
                            Workspace& workspace) {
  const int64_t size = outputs * stride;
  T* filters = workspace.reserve<T>(segments.count() * size);
  parallel_for(segments.count(), threads_for(segments.count() * size, segments.count()), [&](Range range, int) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      block_copier(sizeof(T))({weight + segments[i].in_filter * outputs, 1, outputs}, outputs, segments[i].length,
                              filters + i * size, stride);
    }
  });
  return filters;
}

/// Each pixel adds the filters of its nonzero channels to its patch. Patches overlap, so a thread takes whole images.
template <class T>
void input_gradient(const ConvGeometry& g, const Operands& operands, Workspace& workspace) {
  const Segments<T> segments(g);
  const int64_t stride = spread_stride<T>(segments.longest());
  const int threads = threads_for(operands[Conv::upstream].numel() * segments.count(), g.images);
  const T* filters = filters_by_segment(segments, operands[Conv::weight].as<T>(), g.outputs, stride, workspace);
  auto* filter_starts = workspace.reserve<Offset<T>>(g.outputs);
  for (int64_t i = 0; i < g.outputs; ++i) filter_starts[i] = static_cast<Offset<T>>(i * stride);

  const Lists<T> all_lists(threads, kPixels, g.outputs, workspace);
  const int64_t padded_size = g.is_padded() ? round_up(g.padded_strides[0], 16) : 0;
  T* padded_sums = workspace.reserve<T>(threads * padded_size);
  const int64_t image_size = operands[Conv::result].numel() / g.images;
  const Loop patches = g.around_pixels(Loop());
  const auto add_rows = sparse_kernels<T>().add_rows;
  const auto add_filters = [&](const Lists<T>& lists, std::span<const int64_t> starts, T* sums) {
    for (int64_t i = 0; i < segments.count(); ++i) {
      const Segment segment = segments[i];
      for (int64_t pixel = 0; pixel < std::ssize(starts); ++pixel)
        add_rows(lists[pixel], filters + i * g.outputs * stride, segment.length,
                 sums + starts[pixel] + segment.in_patch);
    }
  };
  balanced_for(g.images, threads, 1, [&](Range images, int thread) {
    const Lists<T> lists = all_lists.of_thread(thread);
    std::array<int64_t, kPixels> starts;
    for (int64_t image = images.begin; image < images.end; ++image) {
      T* sums =
          g.is_padded() ? padded_sums + thread * padded_size : operands[Conv::result].as<T>() + image * image_size;
      std::fill_n(sums, g.padded_strides[0], T{0});
      for (int64_t first = 0; first < g.image_pixels(); first += kPixels) {
        const int64_t pixels = std::min(kPixels, g.image_pixels() - first);
        patches.list({first, first + pixels}, starts.data());
        lists.list(operands[Conv::upstream].as<T>() + (image * g.image_pixels() + first) * g.outputs, pixels, g.outputs,
                   filter_starts);
        add_filters(lists, std::span(starts).first(pixels), sums);
      }
      if (g.is_padded()) crop(g, {image, image + 1}, sums, operands[Conv::result]);
      if (operands.epilogue != nullptr) operands.epilogue->run({image * image_size, (image + 1) * image_size});
    }
  });
}

/// Each filter adds up the patches of its nonzero pixels. A thread takes whole filters.
template <class T>
void weight_gradient(const ConvGeometry& g, const Operands& operands, Workspace& workspace) {
  const T* input = padded(g, operands[Conv::input], workspace).as<T>();
  const Segments<T> segments(g);
  const Loop patches = g.patches();
  const int64_t taps = g.taps().count();
  const int64_t stride = spread_stride<T>(taps);
  T* sums = workspace.reserve<T>(g.outputs * stride);
  T* by_filter = workspace.reserve<T>(g.outputs * kPixels);
  const int threads = threads_for(operands[Conv::upstream].numel() * segments.count(), g.outputs);
  const Lists<T> all_lists(threads, g.outputs, kPixels, workspace);
  const auto add_rows = sparse_kernels<T>().add_rows;
  parallel_for(g.outputs, threads, [&](Range filters, int thread) {
    const Lists<T> lists = all_lists.of_thread(thread);
    std::array<int64_t, kPixels> starts;
    std::array<Offset<T>, kPixels> offsets;
    T* own = sums + filters.begin * stride;
    std::fill_n(own, filters.size() * stride, T{0});
    for (int64_t first = 0; first < patches.count(); first += kPixels) {
      const int64_t pixels = std::min(kPixels, patches.count() - first);
      patches.list({first, first + pixels}, starts.data());
      std::copy_n(starts.begin(), pixels, offsets.begin());
      block_copier(sizeof(T))({operands[Conv::upstream].as<T>() + first * g.outputs + filters.begin, 1, g.outputs},
                              filters.size(), pixels, by_filter + filters.begin * kPixels, pixels);
      lists.list(by_filter + filters.begin * kPixels, filters.size(), pixels, offsets.data());
      for (int64_t i = 0; i < segments.count(); ++i) {
        const Segment segment = segments[i];
        for (int64_t filter = 0; filter < filters.size(); ++filter)
          add_rows(lists[filter], input + segment.in_patch, segment.length, own + filter * stride + segment.in_filter);
      }
    }
    block_copier(sizeof(T))({own, 1, stride}, taps, filters.size(), operands[Conv::result].as<T>() + filters.begin,
                            g.outputs);
  });
  if (operands.epilogue != nullptr) operands.epilogue->run_all();
}

/// From the channels of some pixels throughout the batch, at uneven distances so that they do not share a place in
/// their images.
template <class T>
bool is_mostly_zeros(const Array& upstream) {
  constexpr int64_t kSamples = 2048;
  const int64_t channels = upstream.shape[1];
  const int64_t pixels = upstream.numel() / channels;
  const int64_t taken = ceil_div(kSamples, channels);
  int64_t zeros = 0;
  for (int64_t i = 0; i < taken; ++i) {
    const T* pixel = upstream.as<T>() + (i * pixels / taken + i * i) % pixels * channels;
    zeros += std::count(pixel, pixel + channels, T{0});
  }
  return 3 * zeros >= 2 * taken * channels;
}

}  // namespace

bool suits(const Conv& conv, const ConvShapes& shapes, const Operands& operands) {
  constexpr int64_t kShortestRow = 32;  // that pays for the lists
  constexpr int64_t kFewestPixels = 256;
  const Array& upstream = operands[Conv::upstream];
  if (is_half(upstream.dtype) || !conv.may_skip_zeros || conv.groups > 1 || conv.window.planar().dilation.width > 1 ||
      shapes.weight[2] == 1 || shapes.weight[1] * shapes.weight[3] < kShortestRow || shapes.output[1] < 16 ||
      upstream.numel() < kFewestPixels * shapes.output[1]) {
    return false;
  }
  const int64_t padded_size = product(ConvGeometry(conv, shapes.input, shapes.output).padded_shape);
  if (std::max(padded_size, 2 * product(shapes.weight)) > std::numeric_limits<int32_t>::max()) return false;
  return visit_float(upstream.dtype, [&]<class T>(T) { return is_mostly_zeros<T>(upstream); });
}

void run(const Conv& conv, const Operands& operands, Workspace& workspace) {
  const ConvShapes shapes(conv, operands);
  const ConvGeometry g(conv, shapes.input, shapes.output);
  visit_float(operands[Conv::result].dtype, [&]<class T>(T) {
    conv.pass == ConvPass::input_grad ? input_gradient<T>(g, operands, workspace)
                                      : weight_gradient<T>(g, operands, workspace);
  });
}

}  // namespace ebb::detail::cpu::sparse
