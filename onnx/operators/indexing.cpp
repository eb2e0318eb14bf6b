#include <algorithm>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/sets.hpp>
#include <ebb/tensor/sorting.hpp>
#include <ebb/tensor/subscripts.hpp>

namespace ebb::detail::onnx {
namespace {

Tensor from_start(const Tensor& index, int64_t size) { return where(index < 0, index + size, index); }

Tensor positions(int64_t count, const Tensor& beside) { return arange(count, {.device = beside.device()}); }

Values run_gather(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  if (const Numbers* index = call.value(1).numbers(); index != nullptr && !index->is_vector)
    return {x.select(axis, call.integer(1))};
  Subscripts subscripts(axis, indexing::Slice());
  subscripts.emplace_back(call[1]);
  return {x.index(subscripts)};
}

Values run_gather_elements(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  return {gather(x, axis, from_start(call[1], x.size(axis)))};
}

Values run_gather_nd(const Call& call) {
  const Tensor index = call[1];
  Subscripts subscripts;
  for (int64_t axis = 0; axis < call.integer("batch_dims"); ++axis)
    subscripts.emplace_back(along(positions(index.size(axis), index), axis, index.dim() - 1));
  for (const Tensor& coordinate : unbind(index, -1)) subscripts.emplace_back(coordinate);
  return {call[0].index(subscripts)};
}

Tensor scatter_for(const Call& call, const Tensor& x, int64_t axis, const Tensor& index, const Tensor& updates) {
  using enum ScatterReduction;
  static const std::map<std::string_view, ScatterReduction> reductions{
      {"add", sum}, {"mul", prod}, {"max", amax}, {"min", amin}};
  const auto reduction = reductions.find(call.text("reduction"));
  const Tensor values = updates.to(x.dtype());  // which autocast may have narrowed
  return reduction == reductions.end() ? scatter(x, axis, index, values)
                                       : scatter_reduce(x, axis, index, values, reduction->second);
}

Values run_scatter_elements(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  return {scatter_for(call, x, axis, from_start(call[1], x.size(axis)), call[2])};
}

Values run_scatter_nd(const Call& call) {
  const Tensor x = call[0];
  const Tensor index = call[1];
  expect(index.size(-1) <= x.dim(), "it has ", index.size(-1), " coordinates for shape ", x.shape());
  const std::span<const int64_t> outer = std::span(x.shape()).first(index.size(-1));
  const Tensor rows = x.reshape({product_of(outer), product_of(std::span(x.shape()).subspan(outer.size()))});
  // Looking the rows up checks each coordinate.
  const Tensors coordinates = unbind(index, -1);
  const Tensor places =
      positions(rows.size(0), x).reshape(Shape(outer)).index({coordinates.begin(), coordinates.end()}).flatten();
  const Tensor updates = call[2].reshape({places.numel(), rows.size(1)});
  return {scatter_for(call, rows, 0, places.unsqueeze(1).expand(updates.shape()), updates).reshape(x.shape())};
}

Values run_tensor_scatter(const Call& call) {
  const Tensor cache = call[0];
  const Tensor update = call[1];
  const int64_t axis = call.axis(cache, -2);
  Tensor index = along(positions(update.size(axis), cache), axis, cache.dim());
  if (call.has(2)) index = index + along(call[2], 0, cache.dim());
  if (call.text("mode") == "circular") index = remainder(index, cache.size(axis));
  return {scatter(cache, axis, index.expand(update.shape()), update)};
}

Values run_compress(const Call& call) {
  const Tensor x = call.has("axis") ? call[0] : call[0].flatten();
  return {index_select(x, call.integer("axis"), nonzero(call[1]).flatten())};
}

Values run_one_hot(const Call& call) {
  const int64_t depth = call.integer(1);
  const Tensor index = from_start(call[0].to(DType::i64), depth).unsqueeze(call.integer("axis", -1));
  const Tensor values = call[2];
  return {where(index == along(positions(depth, index), call.axis(index, -1), index.dim()), values[1], values[0])};
}

Values run_reverse_sequence(const Call& call) {
  const Tensor x = call[0];
  const int64_t time = wrapped(call.integer("time_axis"), x.dim());
  const Tensor lengths = along(call[1], wrapped(call.integer("batch_axis", 1), x.dim()), x.dim());
  const Tensor steps = along(positions(x.size(time), x), time, x.dim());
  return {gather(x, time, where(steps < lengths, lengths - 1 - steps, steps).expand(x.shape()))};
}

Values run_top_k(const Call& call) {
  const auto [values, indices] =
      topk(call[0], call.integer(1, call.integer("k")), call.integer("axis", -1), {call.flag("largest", true)});
  return {values, indices};
}

Values run_unique(const Call& call) {
  const int64_t axis = call.integer("axis");
  const auto [values, firsts, inverse, counts] = unique_all(call.has("axis") ? call[0] : call[0].flatten(), {axis});
  if (call.flag("sorted", true)) return {values, firsts, inverse, counts};
  const Tensor order = argsort(firsts);
  return {index_select(values, axis, order), index_select(firsts, 0, order), index_select(argsort(order), 0, inverse),
          index_select(counts, 0, order)};
}

struct Box {
  double area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  std::array<double, 2> low, high;
};

Box box_at(const double* numbers, bool is_centred) {
  Box box{};
  for (size_t i = 0; i < 2; ++i) {
    box.low[i] = is_centred ? numbers[i] - numbers[i + 2] / 2 : std::min(numbers[i], numbers[i + 2]);
    box.high[i] = is_centred ? numbers[i] + numbers[i + 2] / 2 : std::max(numbers[i], numbers[i + 2]);
  }
  return box;
}

float overlap_of(const Box& a, const Box& b) {
  double shared = 1;
  for (size_t i = 0; i < 2; ++i) shared *= std::max(std::min(a.high[i], b.high[i]) - std::max(a.low[i], b.low[i]), 0.0);
  return static_cast<float>(shared / (a.area() + b.area() - shared));
}

Values run_non_max_suppression(const Call& call) {
  const Tensor scores = call[1];
  expect(scores.dim() == 3 && call[0].shape() == Shape{scores.size(0), scores.size(2), 4}, "boxes of shape ",
         call[0].shape(), " do not fit scores of shape ", scores.shape());
  const int64_t count = scores.size(2);
  const std::vector<double> corners = call.reals(0);
  const auto [sorted, order] = sort(scores, 2, {.descending = true});
  const std::vector<double> best = sorted.to_vector<double>();
  const Integers places = order.to_vector<int64_t>();
  const int64_t most = call.integer(2);
  const double most_overlap = call.real(3);
  const double least_score = call.real(4, -std::numeric_limits<double>::infinity());
  Integers chosen;
  for (int64_t row = 0; row * count < scores.numel(); ++row) {
    const int64_t image = row / scores.size(1);
    std::vector<Box> kept;
    for (int64_t i = row * count; i < (row + 1) * count && std::ssize(kept) < most; ++i) {
      const Box box = box_at(&corners[4 * (image * count + places[i])], call.flag("center_point_box"));
      if (!(best[i] > least_score) ||
          std::ranges::any_of(kept, [&](const Box& other) { return overlap_of(box, other) > most_overlap; }))
        continue;
      kept.push_back(box);
      chosen.insert(chosen.end(), {image, row % scores.size(1), places[i]});
    }
  }
  return {tensor(chosen).reshape({std::ssize(chosen) / 3, 3})};
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Compress", 2, "axis", run_compress},
      {"Gather", 2, "axis", run_gather},
      {"GatherElements", 2, "axis", run_gather_elements},
      {"GatherND", 2, "batch_dims", run_gather_nd},
      {"NonMaxSuppression", 2, "center_point_box", run_non_max_suppression},
      {"NonZero", 1, "", [](const Call& c) -> Values { return {nonzero(c[0]).transpose(0, 1)}; }},
      {"OneHot", 3, "axis", run_one_hot},
      {"ReverseSequence", 2, "batch_axis time_axis", run_reverse_sequence},
      {"Scatter", 3, "axis", run_scatter_elements},
      {"ScatterElements", 3, "axis reduction=none|add|mul|max|min", run_scatter_elements},
      {"ScatterND", 3, "reduction=none|add|mul|max|min", run_scatter_nd},
      {"TensorScatter", 2, "axis mode=linear|circular", run_tensor_scatter},
      {"TopK", 1, "axis k largest sorted", run_top_k},
      {"Unique", 1, "axis sorted", run_unique},
  };
}

}  // namespace ebb::detail::onnx
