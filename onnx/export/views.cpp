// New tensors, views, and writes to views.

#include <ebb/onnx/export/translation.hpp>

namespace ebb::detail::onnx {
namespace {

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

bool is_always(const Series& series, int64_t number) { return is_fixed(series) && series[0] == number; }

Symbol expanded(const Symbol& x, const Step& step) {
  return step.result_rank() == 0 ? x : emit("Expand", {x, step.result_shape()});
}

Symbol to_result_dtype(const Symbol& x, const Step& step) { return cast(cast(x, step.result().dtype), step.dtype()); }

Symbol translate_full(const Step& step) {
  return expanded(to_result_dtype(step.number("value", step.result().dtype), step), step);
}

Symbol translate_arange(const Step& step) {
  Symbol values = cast(range_to(step.result_shape()), step.dtype());
  if (step.if_fixed("step").value_or(0).real() != 1) values = values * step.number("step", step.dtype());
  return step.if_fixed("start").value_or(1).real() == 0 ? values : values + step.number("start", step.dtype());
}

Symbol translate_linspace(const Step& step) {
  const Symbol start = step.number("start", DType::f64);
  const Symbol gaps = cast(emit("Max", {step.result_shape() - 1, 1}), DType::f64);
  return to_result_dtype(
      cast(range_to(step.result_shape()), DType::f64) * (step.number("end", DType::f64) - start) / gaps + start, step);
}

Symbol drawn(std::string_view op_type, const Step& step, DType dtype) {
  return emit(op_type, {expanded(step.builder().number(0, dtype), step)});
}

Symbol translate_randint(const Step& step) {
  const Symbol low = step.number("low", DType::f64);
  return emit("Floor", {drawn("RandomUniformLike", step, DType::f64) * (step.number("high", DType::f64) - low) + low});
}

/// The axes of `longer` that `shorter` lacks, if those are all ones.
std::optional<Integers> added_ones(const std::vector<Series>& shorter, const std::vector<Series>& longer) {
  Integers axes;
  size_t next = 0;
  for (size_t axis = 0; axis < longer.size(); ++axis) {
    if (next < shorter.size() && shorter[next] == longer[axis]) {
      ++next;
    } else if (is_always(longer[axis], 1)) {
      axes.push_back(static_cast<int64_t>(axis));
    } else {
      return {};
    }
  }
  return next == shorter.size() ? std::optional(axes) : std::nullopt;
}

/// ONNX's 0 and -1 spare the graph most of its arithmetic on shapes.
Symbol translate_reshape(const Step& step) {
  std::vector<Series> from(step.rank());
  std::vector<Series> to(step.result_rank());
  for (int64_t axis = 0; axis < step.rank(); ++axis) from[axis] = step.sizes(0, axis);
  for (int64_t axis = 0; axis < step.result_rank(); ++axis) to[axis] = step.result_sizes(axis);
  if (const std::optional<Integers> axes = added_ones(from, to)) return unsqueeze(step[0], *axes);
  if (const std::optional<Integers> axes = added_ones(to, from)) return squeeze(step[0], *axes);
  // Beside a size of 0, a -1 has no meaning.
  const auto is_empty = [](const Series& sizes) { return std::ranges::min(sizes) == 0; };
  const auto is_plain = [&](const Series& sizes) { return step.rules().is_plain(sizes); };
  const bool is_one_dynamic = std::ssize(to) - std::ranges::count_if(to, is_fixed<int64_t>) <= 1;
  if (std::ranges::any_of(to, is_empty) || (!is_one_dynamic && std::ranges::all_of(to, is_plain)))
    return emit("Reshape", {step[0], step.result_shape()}, {{"allowzero", 1}});

  Series* inferred = nullptr;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (is_fixed(to[axis])) continue;
    if (axis < from.size() && to[axis] == from[axis]) {
      to[axis] = {0};
    } else if (inferred == nullptr || step.rules().is_plain(*inferred)) {
      inferred = &to[axis];
    }
  }
  if (inferred != nullptr) *inferred = {-1};
  return emit("Reshape", {step[0], step.rules().integers(to)});
}

Symbol translate_expand(const Step& step) {
  std::vector<Series> shape;
  for (int64_t axis = -step.result_rank(); axis < 0; ++axis) {
    const bool stays = axis >= -step.rank() && step.sizes(0, axis) == step.result_sizes(axis);
    shape.push_back(stays ? Series{1} : step.result_sizes(axis));
  }
  return emit("Expand", {step[0], step.rules().integers(shape)});
}

/// A bound that keeps its distance from the end counts from there.
Series bound_of(const Step& step, std::string_view name) {
  Series bounds = step.series(name);
  if (is_fixed(bounds) || std::ranges::min(bounds) < 0) return bounds;
  Series distances = step.sizes(0, step.integer("dim"));
  std::ranges::transform(bounds, distances, distances.begin(), std::minus());
  if (!is_fixed(distances) || distances[0] > 0) return bounds;
  return {distances[0] == 0 ? kToTheEnd : distances[0]};
}

Symbol sliced(const Step& step, const Symbol& x, int64_t axis) {
  const std::array bounds{bound_of(step, "start"), bound_of(step, "end"), step.series("step")};
  if (is_always(bounds[0], 0) && is_always(bounds[1], kToTheEnd) && is_always(bounds[2], 1)) return x;
  SizeRules& rules = step.rules();
  return emit("Slice", {x, rules.integer(bounds[0]), rules.integer(bounds[1]), Integers{axis},
                        is_always(bounds[2], 1) ? Symbol() : rules.integer(bounds[2])});
}

/// `x` with `values` at these positions of its last axis.
Symbol put_last(const Symbol& x, const Symbol& positions, const Symbol& values) {
  return emit("ScatterElements", {x, emit("Expand", {positions, emit("Shape", {values})}), values}, {{"axis", -1}});
}

Symbol translate_slice_scatter(const Step& step) {
  const int64_t axis = step.integer("dim");
  if (!is_always(step.series("step"), 1)) {
    const auto swapped = [&](const Symbol& x) { return transpose(x, step.rank(), axis, -1); };
    return swapped(put_last(swapped(step[0]), sliced(step, range_to(step.size(0, axis)), 0), swapped(step[1])));
  }
  Symbols parts;
  const Series start = bound_of(step, "start");
  if (!is_always(start, 0))
    parts = {emit("Slice", {step[0], Integers{0}, step.rules().integer(start), Integers{axis}})};
  parts.push_back(step[1]);
  if (is_always(bound_of(step, "end"), kToTheEnd)) return concat(parts, axis);
  const Symbol covered = parts.size() == 1 ? size_of(step[1], axis) : size_of(parts[0], axis) + size_of(step[1], axis);
  parts.push_back(emit("Slice", {step[0], covered, Integers{kToTheEnd}, Integers{axis}}));
  return concat(parts, axis);
}

/// Within the flattened matrices.
Symbol diagonal_positions(const Step& step) {
  const Symbol offset = step.number("offset", DType::i64);
  const Symbol top = emit("Max", {-offset, 0});
  const Symbol left = emit("Max", {offset, 0});
  const Symbol columns = step.size(0, -1);
  const Symbol length = emit("Max", {emit("Min", {step.size(0, -2) - top, columns - left}), 0});
  return range_to(length) * (columns + 1) + (top * columns + left);
}

Symbol translate_diagonal(const Step& step) {
  return emit("Gather", {flatten_from(step[0], step.rank() - 2), diagonal_positions(step)}, {{"axis", -1}});
}

Symbol translate_diagonal_scatter(const Step& step) {
  const Symbol flat = put_last(flatten_from(step[0], step.rank() - 2), diagonal_positions(step), step[1]);
  return emit("Reshape", {flat, emit("Shape", {step[0]})}, {{"allowzero", 1}});
}

Symbol translate_cat(const Step& step) {
  Symbols parts;
  for (size_t i = 0; i < step.node().inputs.size(); ++i) {
    if (step.rank(i) == step.result_rank()) parts.push_back(step.as_result(i));  // shape [0] joins anything
  }
  return concat(parts, step.integer("dim"));
}

Symbol translate_flip(const Step& step) {
  const Integers axes = step.integers("dims");
  return emit("Slice",
              {step[0], Integers(axes.size(), -1), Integers(axes.size(), -kToTheEnd), axes, Integers(axes.size(), -1)});
}

Symbol translate_roll(const Step& step) {
  Symbol x = step[0];
  for (size_t i = 0; const int64_t axis : step.integers("dims")) {
    const Symbol cut =
        emit("Mod", {-step.rules().integer(step.series("shifts", i++)), emit("Max", {step.size(0, axis), 1})});
    x = concat({emit("Slice", {x, cut, Integers{kToTheEnd}, Integers{axis}}),
                emit("Slice", {x, Integers{0}, cut, Integers{axis}})},
               axis);
  }
  return x;
}

Symbol cropped(const Symbol& x, const Integers& axes, const std::vector<Series>& amounts) {
  Integers starts;
  Integers ends;
  for (size_t i = 0; i < axes.size(); ++i) {
    starts.push_back(-std::min<int64_t>(amounts[i][0], 0));
    const int64_t after = amounts[axes.size() + i][0];
    ends.push_back(after < 0 ? after : kToTheEnd);
  }
  return emit("Slice", {x, starts, ends, axes});
}

Symbol translate_pad(const Step& step) {
  const size_t count = step.attribute("amounts").numbers.size() / 2;
  if (count == 0) return step[0];
  Integers axes;
  std::vector<Series> amounts(2 * count);
  for (size_t i = 0; i < count; ++i) {
    axes.push_back(step.rank() - 1 - static_cast<int64_t>(i));
    amounts[i] = step.series("amounts", 2 * i);
    amounts[count + i] = step.series("amounts", 2 * i + 1);
  }
  static const std::map<std::string, std::string_view> modes{
      {"constant", "constant"}, {"reflect", "reflect"}, {"replicate", "edge"}, {"circular", "wrap"}};
  const std::string_view mode = modes.at(step.attribute("mode").text);
  const auto padded = [&](const Symbol& x, const std::vector<Series>& pads) {
    const Symbol value = mode == "constant" ? cast(step.number("value", step.dtype()), x.dtype) : Symbol();
    return emit("Pad", {x, step.rules().integers(pads), value, axes}, {{"mode", mode}});
  };
  const auto crops = [](const Series& amount) { return std::ranges::min(amount) < 0; };
  if (mode == "constant" || std::ranges::none_of(amounts, crops)) return padded(widened(step[0]), amounts);

  // Runtimes differ in what a mirror sees of the part that is cut off.
  expect(std::ranges::all_of(amounts, is_fixed<int64_t>), "in this mode, amounts that crop must be fixed");
  std::vector<Series> added = amounts;
  for (Series& amount : added) amount = {std::max<int64_t>(amount[0], 0)};
  return mode == "wrap" ? padded(cropped(widened(step[0]), axes, amounts), added)
                        : cropped(padded(widened(step[0]), added), axes, amounts);
}

}  // namespace

Symbol flatten_from(const Symbol& x, int64_t kept) {
  Integers shape(kept + 1, 0);
  shape.back() = -1;
  return emit("Reshape", {x, shape});
}

Translators view_translators() {
  return {
      {"arange", translate_arange},
      {"cast", [](const Step& s) { return to_result_dtype(s[0], s); }},
      {"cat", translate_cat},
      {"diagonal", translate_diagonal},
      {"diagonal_scatter", translate_diagonal_scatter},
      {"expand", translate_expand},
      {"flip", translate_flip},
      {"full", translate_full},
      {"linspace", translate_linspace},
      {"pad", translate_pad},
      {"permute",
       [](const Step& s) {
         return std::ranges::is_sorted(s.integers("dims")) ? s[0]
                                                           : emit("Transpose", {s[0]}, {s.renamed("dims", "perm")});
       }},
      {"rand", [](const Step& s) { return drawn("RandomUniformLike", s, s.dtype()); }},
      {"randint", translate_randint},
      {"randn", [](const Step& s) { return drawn("RandomNormalLike", s, s.dtype()); }},
      {"reshape", translate_reshape},
      {"roll", translate_roll},
      {"slice", [](const Step& s) { return sliced(s, s[0], s.integer("dim")); }},
      {"slice_scatter", translate_slice_scatter},
  };
}

}  // namespace ebb::detail::onnx
