#include <algorithm>
#include <cmath>
#include <ebb/nn/activation.hpp>
#include <ebb/nn/avg_pooling.hpp>
#include <ebb/nn/conv.hpp>
#include <ebb/nn/conv1d.hpp>
#include <ebb/nn/conv3d.hpp>
#include <ebb/nn/conv_transpose.hpp>
#include <ebb/nn/padding.hpp>
#include <ebb/nn/pooling.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::detail::onnx {
namespace {

/// How a window slides along one axis.
struct Slide {
  int64_t span() const { return (size - 1) * dilation + 1; }

  int64_t size, stride, dilation, before, after;
};

class Window {
 public:
  Window(const Call& call, const Integers& sizes) {
    constexpr int64_t kLargest = int64_t{1} << 30;
    const size_t rank = sizes.size();
    const auto list = [&](std::string_view name, size_t count, int64_t least) {
      Integers values = name.empty() ? sizes : call.integers(name);
      if (values.empty()) values.assign(count, least);
      expect(values.size() == count, "its ", name, " do not fit a window of ", rank, " dimensions");
      for (const int64_t value : values)
        expect(value >= least && value < kLargest, "its window has a size, step or pad of ", value);
      return values;
    };
    const Integers checked = list("", rank, 1);
    const Integers strides = list("strides", rank, 1);
    const Integers dilations = list("dilations", rank, 1);
    const Integers pads = list("pads", 2 * rank, 0);
    for (size_t i = 0; i < rank; ++i) slides.push_back({checked[i], strides[i], dilations[i], pads[i], pads[rank + i]});
  }

  /// Over `input`, with the padding that auto_pad asks for.
  Window(const Call& call, const Integers& sizes, const Tensor& input) : Window(call, sizes) {
    expect(rank() > 0 && input.dim() == rank() + 2, "a window of ", rank(), " dimensions does not fit shape ",
           input.shape());
    for (int64_t i = 0; i < rank() && call.text("auto_pad").starts_with("SAME"); ++i) {
      const int64_t extent = input.size(i + 2);
      const int64_t last_start = (extent - 1) / slides[i].stride * slides[i].stride;
      share_padding(i, std::max<int64_t>(last_start + slides[i].span() - extent, 0),
                    call.text("auto_pad") == "SAME_UPPER");
    }
  }

  int64_t rank() const { return std::ssize(slides); }
  bool is_symmetric() const {
    return std::ranges::all_of(slides, [](const Slide& s) { return s.before == s.after; });
  }

  void share_padding(int64_t axis, int64_t total, bool has_more_after) {
    Slide& slide = slides[axis];
    (has_more_after ? slide.before : slide.after) = total >> 1;
    (has_more_after ? slide.after : slide.before) = total - (total >> 1);
  }

  /// For nn::pad().
  Integers amounts(int64_t factor = 1) const {
    Integers amounts;
    for (int64_t i = rank() - 1; i >= 0; --i)
      amounts.insert(amounts.end(), {factor * slides[i].before, factor * slides[i].after});
    return amounts;
  }

  template <class Size>
  Size get(int64_t Slide::* member) const {
    if constexpr (std::same_as<Size, Size3d>) {
      return {slides[0].*member, slides[1].*member, slides[2].*member};
    } else if constexpr (std::same_as<Size, Size2d>) {
      return {slides[0].*member, slides[1].*member};
    } else {
      return slides[0].*member;
    }
  }

  /// Calls the one of three functions that has this rank, with the type of its sizes.
  template <class Use, class F1, class F2, class F3>
  Tensor by_rank(F1 for_1d, F2 for_2d, F3 for_3d, const Use& use) const {
    expect(rank() <= 3, "Ebb has windows of up to 3 dimensions");
    if (rank() == 1) return use(for_1d, int64_t{0});
    return rank() == 2 ? use(for_2d, Size2d(0)) : use(for_3d, Size3d(0));
  }

  std::vector<Slide> slides;
};

Integers sizes_of_filter(const Tensor& weight) {
  expect(weight.dim() > 2, "its weight has shape ", weight.shape());
  return {weight.shape().begin() + 2, weight.shape().end()};
}

Values run_conv_transpose(const Call& call) {
  const Tensor x = call[0];
  const Tensor weight = call[1];
  Window window(call, sizes_of_filter(weight));
  const int64_t rank = window.rank();
  const Integers wanted = call.integers("output_shape");
  Integers extra = call.integers("output_padding");
  extra.resize(rank);
  for (int64_t i = 0; i < rank; ++i) {
    Slide& slide = window.slides[i];
    const int64_t whole = (x.size(i + 2) - 1) * slide.stride + slide.span() + extra[i];
    if (std::ssize(wanted) >= rank) {
      const int64_t excess = whole - wanted[wanted.size() - rank + i];
      window.share_padding(i, excess, call.text("auto_pad") == "SAME_UPPER");
      if (excess < 0) slide = {slide.size, slide.stride, slide.dilation, 0, excess};
    } else if (call.text("auto_pad").starts_with("SAME")) {
      window.share_padding(i, std::max<int64_t>(whole - x.size(i + 2) * slide.stride, 0),
                           call.text("auto_pad") == "SAME_UPPER");
    }
    slide.after -= extra[i];
  }
  // Ebb's padding crops both ends, and its output_padding gives some back.
  Window rest = window;
  for (Slide& slide : rest.slides) slide.after = slide.before - slide.after;
  const bool is_direct =
      std::ranges::all_of(rest.slides, [](const Slide& s) { return s.after >= 0 && s.after < s.stride; });
  const Tensor y = window.by_rank(
      nn::conv_transpose1d, nn::conv_transpose2d, nn::conv_transpose3d, [&]<class Size>(auto function, Size none) {
        return function(x, weight, is_direct ? call[2] : Tensor(),
                        {window.get<Size>(&Slide::stride), is_direct ? window.get<Size>(&Slide::before) : none,
                         is_direct ? rest.get<Size>(&Slide::after) : none, call.integer("group", 1),
                         window.get<Size>(&Slide::dilation)});
      });
  if (is_direct) return {y};
  const Tensor cropped = nn::pad(y, window.amounts(-1));
  return {call.has(2) ? cropped + along(call[2], 1, y.dim()) : cropped};
}

Values run_causal_conv(const Call& call) {
  const Tensor x = call[0];
  const Tensor weight = call[1];
  const int64_t dilation = call.integer("dilation", 1);
  const int64_t history = product_of(std::array{weight.size(2) - 1, dilation});
  const Tensor whole = call.has(3) ? cat({call[3], x}, 2) : nn::pad(x, {history, 0});
  const Tensor y = x.numel() == 0 ? x
                                  : nn::conv1d(wide(whole), wide(weight), wide(call[2]),
                                               {.dilation = dilation, .groups = x.size(1)});
  return {(call.text("activation", "none") == "none" ? y : nn::silu(y)).to(x.dtype()), whole.slice(2, x.size(2))};
}

/// The elements of each window along a new last axis, for any padding and any rank. The padding holds `fill`, and what
/// a last window hangs over it holds `overhang`.
Tensor taps_of(const Tensor& input, const Window& window, bool keeps_last, Scalar fill, Scalar overhang) {
  Tensor x = nn::pad(input, window.amounts(), {.value = fill}).unsqueeze(-1);
  for (int64_t i = 0; i < window.rank(); ++i) {
    const Slide& slide = window.slides[i];
    const int64_t room = x.size(i + 2) - slide.span();
    int64_t last_start = (room + (keeps_last ? slide.stride - 1 : 0)) / slide.stride * slide.stride;
    if (keeps_last && last_start >= input.size(i + 2) + slide.before) last_start -= slide.stride;
    expect(last_start >= 0 && (keeps_last || room >= 0), "its window does not fit into shape ", input.shape());
    x = nn::pad(x.transpose(i + 2, -1), {0, std::max<int64_t>(last_start - room, 0)}, {.value = overhang})
            .transpose(i + 2, -1);
    Tensors taps;
    for (int64_t tap = 0; tap < slide.span(); tap += slide.dilation)
      taps.push_back(x.slice(i + 2, tap, tap + last_start + 1, slide.stride));
    x = stack(taps, -1).flatten(-2);
  }
  return x;
}

/// Whether Ebb's own poolings, which are PyTorch's, take it.
bool is_usual(const Window& window, const Tensor& x) {
  const auto fits = [](const Slide& slide) { return 2 * slide.before <= slide.size; };
  return window.rank() <= 3 && window.is_symmetric() && std::ranges::all_of(window.slides, fits) &&
         is_floating_point(x.dtype());
}

/// Each element's position, with the spatial axes in row-major or column-major order.
Tensor places_in(const Shape& shape, bool is_column_major, Device device) {
  Shape reordered = shape;
  Dims back{0, 1};
  for (int64_t axis = 2; axis < shape.size(); ++axis) back.push_back(is_column_major ? shape.size() + 1 - axis : axis);
  if (is_column_major) std::reverse(reordered.begin() + 2, reordered.end());
  return arange(product_of(shape), {.device = device}).reshape(reordered).permute(back);
}

Values run_max_pool(const Call& call) {
  const Tensor x = call[0];
  const Window window(call, call.integers("kernel_shape"), x);
  const bool keeps_last = call.flag("ceil_mode");
  if (is_usual(window, x) && !call.wants(1)) {
    return {window.by_rank(nn::max_pool1d, nn::max_pool2d, nn::max_pool3d, [&]<class Size>(auto function, Size) {
      return function(x, window.get<Size>(&Slide::size),
                      {window.get<Size>(&Slide::stride), window.get<Size>(&Slide::before),
                       window.get<Size>(&Slide::dilation), keeps_last});
    })};
  }
  const Tensor reals = is_floating_point(x.dtype()) ? x : x.to(DType::f32);
  const auto [maxima, taps] = max(taps_of(reals, window, keeps_last, -INFINITY, -INFINITY), -1);
  if (!call.wants(1)) return {maxima.to(x.dtype())};
  const Tensor places =
      taps_of(places_in(x.shape(), call.flag("storage_order"), x.device()), window, keeps_last, -1, -1);
  return {maxima.to(x.dtype()), gather(places, -1, taps.unsqueeze(-1)).squeeze(-1)};
}

Values run_average_pool(const Call& call) {
  const Tensor x = call[0];
  const Window window(call, call.integers("kernel_shape"), x);
  const bool keeps_last = call.flag("ceil_mode");
  const bool counts_padding = call.flag("count_include_pad");
  const bool is_dilated = std::ranges::count(window.slides, 1, &Slide::dilation) < window.rank();
  if (is_usual(window, x) && !is_dilated) {
    return {window.by_rank(nn::avg_pool1d, nn::avg_pool2d, nn::avg_pool3d, [&]<class Size>(auto function, Size) {
      return function(x, window.get<Size>(&Slide::size),
                      {window.get<Size>(&Slide::stride), window.get<Size>(&Slide::before), keeps_last, counts_padding});
    })};
  }
  const Tensor plane = ones_like(x.slice(0, 0, 1).slice(1, 0, 1), {DType::f32});
  // ONNX's tests count the overhang of a dilated window, and PyTorch does not count that of any other.
  const Tensor counts =
      sum(taps_of(plane, window, keeps_last, counts_padding ? 1 : 0, counts_padding && is_dilated ? 1 : 0), -1);
  return {(sum(taps_of(wide(x), window, keeps_last, 0, 0), -1) / counts).to(x.dtype())};
}

Values run_lp_pool(const Call& call) {
  const Tensor x = call[0];
  const Window window(call, call.integers("kernel_shape"), x);
  return {norm(taps_of(x, window, call.flag("ceil_mode"), 0, 0), static_cast<double>(call.integer("p", 2)), -1)};
}

Values run_max_unpool(const Call& call) {
  const Tensor x = call[0];
  const Window window(call, call.integers("kernel_shape"), x);
  Shape shape = x.shape();
  for (int64_t axis = 2; const Slide& slide : window.slides) {
    shape[axis] = (shape[axis] - 1) * slide.stride + slide.size - slide.before - slide.after;
    ++axis;
  }
  if (call.has(2)) shape = call.integers(2);
  return {
      scatter(zeros({product_of(shape)}, {x.dtype(), x.device()}), 0, call[1].flatten(), x.flatten()).reshape(shape)};
}

Values run_col2im(const Call& call) {
  const Tensor columns = call[0];
  Shape image = call.integers(1);
  image.insert(0, 1);
  image.insert(0, 1);
  const Tensor places = places_in(image, false, columns.device());
  const Window window(call, call.integers(2), places);
  // The padding goes to one further place, which is then dropped. taps_of() has the first axis slowest.
  const Tensor index = taps_of(places, window, false, places.numel(), 0).flatten(0, -2).transpose(0, 1).flatten();
  const Tensor rows = columns.reshape({columns.size(0), -1, index.numel()});
  const Tensor sums =
      index_add(zeros({rows.size(0), rows.size(1), places.numel() + 1}, {rows.dtype(), rows.device()}), 2, index, rows);
  image[0] = rows.size(0);
  image[1] = rows.size(1);
  return {sums.slice(2, 0, -1).reshape(image)};
}

}  // namespace

Tensor convolve(const Call& call, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const Window window(call, sizes_of_filter(weight), input);
  const Tensor x = window.is_symmetric() ? input : nn::pad(input, window.amounts());
  return window.by_rank(nn::conv1d, nn::conv2d, nn::conv3d, [&]<class Size>(auto function, Size none) {
    return function(x, weight, bias,
                    {window.get<Size>(&Slide::stride), window.is_symmetric() ? window.get<Size>(&Slide::before) : none,
                     window.get<Size>(&Slide::dilation), call.integer("group", 1)});
  });
}

Operators window_operators() {
  return {
      {"AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", run_average_pool},
      {"CausalConvWithState", 2, "activation=none|silu|swish dilation", run_causal_conv},
      {"Col2Im", 3, "dilations pads strides", run_col2im},
      {"Conv", 2, kConvAttributes, [](const Call& c) -> Values { return {convolve(c, c[0], c[1], c[2])}; }},
      {"ConvTranspose", 2, "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       run_conv_transpose},
      {"LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", run_lp_pool},
      {"MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", run_max_pool},
      {"MaxUnpool", 2, "kernel_shape pads strides", run_max_unpool},
  };
}

}  // namespace ebb::detail::onnx
