// The kernel wants the groups along whole vectors. Where the input does not have them so, or is in halves, each thread
// keeps a copy of the few rows that a window spans.

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/conv/conv_methods.hpp>
#include <ebb/tensor/cpu/simd/depthwise.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <utility>

namespace ebb::detail::cpu::depthwise {
namespace {

template <class T>
class Forward {
 public:
  Forward(const Conv& conv, const Operands& operands)
      : window_(conv.window.planar()), operands_(operands), shapes_(conv, operands), groups_(conv.groups) {}

  void run(Workspace& workspace) {
    prepare_filter(workspace);
    const int64_t rows = shapes_.output[0] * shapes_.output[2];
    const int threads = threads_for(rows * shapes_.output[3] * product(shapes_.weight) / 4, rows);
    // The processor's prefetcher would reach from one thread's memory into the next one's, but stops at a page.
    constexpr int64_t kPage = 4096;
    const int64_t own_size =
        slots_ * row_size_ + round_up(stores_directly_ ? 0 : output_length_, kLine) + kPage / int64_t{sizeof(T)};
    const int64_t own_slots = slots_ + kPage / 8;
    T* memory = workspace.reserve<T>(threads * own_size);
    auto* numbers = workspace.reserve<int64_t>(threads * own_slots);
    const auto** lists = workspace.reserve<const T*>(threads * own_slots);
    for (int thread = 0; thread < threads; ++thread) std::fill_n(numbers + thread * own_slots, slots_, kUnused);
    balanced_for(rows, threads, window_.size.height, [&](Range range, int thread) {
      const Ring ring{memory + thread * own_size, numbers + thread * own_slots, lists + thread * own_slots};
      for (int64_t row = range.begin; row < range.end; ++row) compute(row, ring);
    });
  }

 private:
  static constexpr int64_t kLine = 64 / sizeof(T);
  static constexpr int64_t kUnused = -1;

  struct Ring {
    T* rows;           // and after them, one of the output
    int64_t* numbers;  // of the input's rows that they hold
    const T** list;
  };

  /// As [output of the group, bias or tap, group].
  void prepare_filter(Workspace& workspace) {
    filter_ = workspace.reserve<T>(members_ * filter_size_);
    std::fill_n(filter_, members_ * filter_size_, T{0});
    const auto place = [&](const Array& given, int64_t stride, int64_t taps, T* first) {
      const Shape shape{members_, taps, groups_};
      copy({given.address, given.dtype, shape, {stride, members_ * groups_, members_ * stride}},
           {first, dtype_of<T>(), shape, {filter_size_, run_length_, 1}});
    };
    if (const Array* bias = operands_[Conv::bias]) place(*bias, bias->strides[0], 1, filter_);
    place(operands_[Conv::weight], 1, filter_size_ / run_length_ - 1, filter_ + run_length_);
  }

  Elements input_row(int64_t row) const {
    return Elements(operands_[Conv::input]) + row * shapes_.input[3] * shapes_.input[1];
  }

  const T* readable(int64_t row, const Ring& ring) const {
    const Elements from = input_row(row);
    if (row_size_ == 0) return from.as<T>();
    T* to = ring.rows + row % slots_ * row_size_;
    const int64_t before = std::exchange(ring.numbers[row % slots_], row);
    if (before == row) return to;
    const int64_t width = shapes_.input[3];
    const int64_t channels = shapes_.input[1];
    if (before == kUnused) std::fill_n(to, row_size_, T{0});
    if (group_inputs_ == 1) {
      read_rows({from, width, channels, channels}, to, pixel_size_);
      return to;
    }
    for (int64_t x = 0; x < width; ++x)
      read_rows({from + x * channels, group_inputs_, groups_, 1, group_inputs_}, to + x * pixel_size_, run_length_);
    return to;
  }

  void compute(int64_t row, const Ring& ring) const {
    const auto& [size, stride, padding, dilation] = window_;
    const int64_t top = row % shapes_.output[2] * stride.height - padding.height;
    const int64_t image_start = row / shapes_.output[2] * shapes_.input[2];
    const Range ys = tap_indices(top, size.height, dilation.height, shapes_.input[2]);
    for (int64_t y = ys.begin; y < ys.end; ++y)
      ring.list[y - ys.begin] = readable(image_start + top + y * dilation.height, ring);
    const Elements upcoming = input_row(image_start + std::clamp<int64_t>(top + span_, 0, shapes_.input[2]));
    const Elements output = Elements(operands_[Conv::result]) + row * output_length_;
    for (int64_t member = 0; member < members_; ++member) {
      const T* filter = filter_ + member * filter_size_;
      T* sums = stores_directly_ ? output.as<T>() : ring.rows + slots_ * row_size_;
      kernels_.forward({.rows = ring.list,
                        .weight = filter + run_length_ + ys.begin * size.width * pixel_size_,
                        .bias = filter,
                        .output = sums,
                        .width = shapes_.output[3],
                        .groups = groups_,
                        .run_length = run_length_,
                        .row_count = ys.size(),
                        .columns = size.width,
                        .group_inputs = group_inputs_,
                        .input_width = shapes_.input[3],
                        .stride = stride.width,
                        .padding = padding.width,
                        .dilation = dilation.width,
                        .upcoming = upcoming.as<T>(),
                        .input_share = std::min<int64_t>(stride.height * stride.width * group_inputs_, 4)});
      if (!stores_directly_)
        write_block(sums, dtype_of<T>(), {output + member, 1, output_length_ / members_, 0, members_});
    }
    if (operands_.epilogue != nullptr) operands_.epilogue->run({row * output_length_, (row + 1) * output_length_});
  }

  Window2d window_;
  const Operands& operands_;
  ConvShapes shapes_;
  int64_t groups_;
  int64_t group_inputs_ = shapes_.weight[1];
  int64_t members_ = shapes_.output[1] / groups_;  // outputs of a group
  int64_t output_length_ = shapes_.output[3] * shapes_.output[1];
  const DepthwiseKernels<T>& kernels_ = depthwise_kernels<T>();
  int64_t run_length_ = round_up(groups_, kernels_.lanes);
  int64_t pixel_size_ = group_inputs_ * run_length_;
  bool is_wide_ = operands_[Conv::result].dtype == dtype_of<T>();
  bool stores_directly_ = is_wide_ && members_ == 1;
  int64_t row_size_ =
      is_wide_ && pixel_size_ == groups_ ? 0 : round_up(shapes_.input[3] * pixel_size_, kLine);  // of a copy
  int64_t span_ = (window_.size.height - 1) * window_.dilation.height + 1;
  int64_t slots_ = std::min(span_, shapes_.input[2]);  // of a ring
  int64_t filter_size_ = run_length_ + window_.size.height * window_.size.width * pixel_size_;
  T* filter_ = nullptr;
};

}  // namespace

void forward(const Conv& conv, const Operands& operands, Workspace& workspace) {
  visit_float(widened(operands[Conv::result].dtype), [&]<class T>(T) { Forward<T>(conv, operands).run(workspace); });
}

}  // namespace ebb::detail::cpu::depthwise
