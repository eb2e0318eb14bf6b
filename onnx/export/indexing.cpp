#include <ebb/onnx/export/translation.hpp>

namespace ebb::detail::onnx {
namespace {

Symbol translate_scatter(const Step& step) {
  const Symbol source = widened(step[0]);
  const Symbol base =
      step.has(2) ? widened(step[2]) : emit("Expand", {step.builder().number(0, source.dtype), step.result_shape()});
  return emit("ScatterElements", {base, step[1], source},
              {step.renamed("dim", "axis"), step.renamed("reduce", "reduction")});
}

Symbol translate_nonzero(const Step& step) {
  expect(step.rank() > 0, "ONNX's needs a tensor with dimensions");
  return transpose(emit("NonZero", {cast(step[0], DType::boolean)}), 2, 0, 1);
}

/// Of rows. Among equals, ONNX's too puts the first one first.
Symbol translate_argsort(const Step& step) {
  const Symbol rows = widened(step[0]);
  return emit("TopK", {rows, step.result_shape(1)}, {{"largest", step.flag("descending")}},
              {rows.dtype, DType::i64})[1];
}

/// It compares all pairs.
Symbol translate_searchsorted(const Step& step) {
  const Symbol sorted = unsqueeze(widened(step[0]), {1});
  const Symbol values = unsqueeze(widened(step[1]), {2});
  return emit("ReduceSum", {cast(step.flag("right") ? sorted <= values : sorted < values, DType::i64), Integers{2}},
              {{"keepdims", 0}});
}

template <bool kIsUpper>
Symbol translate_triangle(const Step& step) {
  const Symbol x =
      step.dtype() == DType::boolean || is_floating_point(step.dtype()) ? step[0] : cast(step[0], DType::i64);
  return emit("Trilu", {x, step.number("diagonal", DType::i64)}, {{"upper", kIsUpper}});
}

}  // namespace

Translators indexing_translators() {
  return {
      {"argsort", translate_argsort},
      {"gather", [](const Step& s) { return emit("GatherElements", {s[0], s[1]}, {s.renamed("dim", "axis")}); }},
      {"index_select", [](const Step& s) { return emit("Gather", {s[0], s[1]}, {s.renamed("dim", "axis")}); }},
      {"nonzero", translate_nonzero},
      {"scatter", translate_scatter},
      {"searchsorted", translate_searchsorted},
      {"tril", translate_triangle<false>},
      {"triu", translate_triangle<true>},
  };
}

}  // namespace ebb::detail::onnx
