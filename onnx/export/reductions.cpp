#include <ebb/onnx/export/translation.hpp>

namespace ebb::detail::onnx {
namespace {

bool keeps_axes(const Step& step) { return step.result_rank() == step.rank(); }

Symbol reduced(std::string_view op_type, const Step& step, const Symbol& x) {
  const Integers axes = step.integers("dims");
  return emit(op_type, {x, axes.empty() ? Argument(Symbol()) : axes}, {{"keepdims", keeps_axes(step)}});
}

/// Sums of integers are in i64, and of squares in f64.
Translator reduction(std::string_view op_type) {
  return [=](const Step& step) { return reduced(op_type, step, widened(step.as_result(0))); };
}

Symbol translate_mean_square(const Step& step) {
  const Symbol x = cast(step[0], DType::f64);
  return reduced("ReduceMean", step, x * x);
}

/// ONNX's take one axis, so several become one.
Translator position_of_extreme(std::string_view op_type) {
  return [=](const Step& step) {
    const Integers axes = step.integers("dims");
    Symbol x = widened(step[0]);
    if (axes.size() == 1) return emit(op_type, {x}, {{"axis", axes[0]}, {"keepdims", keeps_axes(step)}});
    Integers order;
    for (int64_t axis = 0; axis < step.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
    }
    const int64_t kept = std::ssize(order);
    order.insert(order.end(), axes.begin(), axes.end());
    if (!std::ranges::is_sorted(order)) x = emit("Transpose", {x}, {{"perm", order}});
    return unsqueeze(emit(op_type, {flatten_from(x, kept)}, {{"axis", -1}, {"keepdims", 0}}),
                     keeps_axes(step) ? axes : Integers());
  };
}

Translator softmax_as(std::string_view op_type) {
  return [=](const Step& step) {
    const Symbol x = step.as_result(0);
    return step.rank() == 0 ? squeeze(emit(op_type, {unsqueeze(x, {0})}), {0})
                            : emit(op_type, {x}, {step.renamed("dim", "axis")});
  };
}

Symbol translate_cumsum(const Step& step) {
  return emit("CumSum", {step[1], step.number("dim", DType::i64)}, {step.renamed("reverse", "reverse")});
}

/// ONNX has none before opset 26. This takes memory for all pairs.
Symbol translate_cumprod(const Step& step) {
  expect(!step.flag("reverse"), "it must run forwards");
  const int64_t axis = step.integer("dim");
  const Symbol positions = range_to(step.size(0, axis));
  const Symbol factors =
      spread_over_stretches(transpose(step[0], step.rank(), axis, -1), positions * 0, positions + 1, 1);
  return transpose(emit("ReduceProd", {factors, Integers{-1}}, {{"keepdims", 0}}), step.rank(), axis, -1);
}

Symbol translate_cross_entropy(const Step& step) {
  return emit("SoftmaxCrossEntropyLoss", {step.as_result(0), step[1]},
              {step.renamed("ignore_index", "ignore_index"), {"reduction", step.result_rank() == 0 ? "mean" : "none"}});
}

}  // namespace

Symbol spread_over_stretches(const Symbol& x, const Symbol& starts, const Symbol& ends, Scalar filler) {
  const Symbol positions = range_to(size_of(x, -1));
  return where((unsqueeze(starts, {1}) <= positions) & (positions < unsqueeze(ends, {1})), unsqueeze(x, {-2}), filler);
}

Translators reduction_translators() {
  return {
      {"amax", reduction("ReduceMax")},
      {"amin", reduction("ReduceMin")},
      {"argmax", position_of_extreme("ArgMax")},
      {"argmin", position_of_extreme("ArgMin")},
      {"asum", reduction("ReduceL1")},
      {"cross_entropy", translate_cross_entropy},
      {"cumprod", translate_cumprod},
      {"cumsum", translate_cumsum},
      {"log_softmax", softmax_as("LogSoftmax")},
      {"mean", reduction("ReduceMean")},
      {"mean_square", translate_mean_square},
      {"prod", reduction("ReduceProd")},
      {"softmax", softmax_as("Softmax")},
      {"sum", reduction("ReduceSum")},
      {"sum_squares", reduction("ReduceSumSquare")},
  };
}

}  // namespace ebb::detail::onnx
