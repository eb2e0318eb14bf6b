// Products, lookups and norms.

#include <ebb/onnx/export/translation.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::detail::onnx {
namespace {

constexpr int64_t kQuantizedBlock = 32;

/// A matrix of nn::quantize() as DequantizeLinear takes it. Four bits become bytes, which any operator can pick from.
struct Steps {
  Steps(const Step& step, size_t index, int64_t columns) {
    const auto& [dtype, shape, blocks, name, is_parameter] = step.input(index);
    expect(blocks.defined(), "its quantized weight must be a whole one, and no result of other operations");
    Symbols& made = step.parts_of(index);
    if (made.empty()) made = split(step.builder(), blocks, name, columns);
    values = made[0];
    scales = made[1];
  }

  static Symbols split(Builder& builder, const Tensor& blocks, const std::string& name, int64_t columns) {
    const Shape& shape = blocks.shape();
    const Tensor bytes = blocks.to(Device::cpu);
    const Tensor scale_bytes = bytes.slice(2, 0, 2).contiguous().clone();
    const Tensor all_scales =
        from_blob(static_cast<const Half*>(scale_bytes.data_ptr()), {shape[0], shape[1]}).to(DType::f32);
    Tensor steps = bytes.slice(2, 2);
    if (steps.size(2) < kQuantizedBlock) steps = cat({steps & 15, bitwise_right_shift(steps, 4) & 15}, 2) - 8;
    return {builder.weight({name, steps.flatten(1).slice(1, 0, columns).contiguous(), "BUFFER"}),
            builder.weight({name.empty() ? name : name + "_scale", all_scales, "BUFFER"})};
  }

  Symbol dequantized() const {
    return emit("DequantizeLinear", {values, scales}, {{"axis", -1}, {"block_size", kQuantizedBlock}}, {DType::f32})[0];
  }

  Symbol values, scales;
};

bool is_quantized(const TracedValue& weight) { return weight.dtype == DType::i8 && weight.shape.size() == 3; }

Symbol translate_linear(const Step& step) {
  const Symbol x = widened(step.as_result(0));
  const Symbol weight =
      cast(is_quantized(step.input(1)) ? Steps(step, 1, step.fixed_size(0, -1)).dequantized() : step[1], x.dtype);
  const Symbol bias = cast(step[2], x.dtype);
  if (step.rank() == 2 && is_floating_point(x.dtype)) return emit("Gemm", {x, weight, bias}, {{"transB", 1}});
  const Symbol product = emit("MatMul", {x, transpose(weight, 2, 0, 1)});
  return bias.exists() ? product + bias : product;
}

Symbol translate_embedding(const Step& step) {
  if (!is_quantized(step.input(1))) return emit("Gather", {step[1], step[0]});
  Steps rows(step, 1, step.result().shape[-1]);
  for (Symbol* table : {&rows.values, &rows.scales}) *table = emit("Gather", {*table, step[0]});
  return rows.dequantized();
}

Symbol translate_matmul(const Step& step) {
  const Symbol a = widened(step.as_result(0));
  const Symbol b = cast(step[1], a.dtype);
  const std::optional<Scalar> alpha = step.if_fixed("alpha");
  const std::optional<Scalar> beta = step.if_fixed("beta");
  const Symbol addend = beta.value_or(1).real() == 0 ? Symbol() : cast(step[2], a.dtype);
  if (step.result_rank() == 2 && a.dtype == DType::f32 && alpha && beta && addend.exists()) {
    return emit("Gemm", {a, b, addend},
                {{"alpha", alpha->real()},
                 {"beta", beta->real()},
                 step.renamed("transposes_a", "transA"),
                 step.renamed("transposes_b", "transB")});
  }
  const auto times = [&](const Symbol& x, std::string_view factor) {
    return step.if_fixed(factor).value_or(0).real() == 1 ? x : x * step.number(factor, x.dtype);
  };
  const Symbol product = emit("MatMul", {step.flag("transposes_a") ? transpose(a, step.rank(0), -2, -1) : a,
                                         step.flag("transposes_b") ? transpose(b, step.rank(1), -2, -1) : b});
  return addend.exists() ? times(product, "alpha") + times(addend, "beta") : times(product, "alpha");
}

/// A norm's weight or bias, or else what changes nothing, with the input's sizes from `first` to `last`.
Symbol affine_part(const Step& step, size_t index, int64_t otherwise, int64_t first, int64_t last) {
  if (step.has(index)) return step.as_result(index);
  std::vector<Series> shape;
  for (int64_t axis = first; axis <= last; ++axis) shape.push_back(step.sizes(0, axis));
  return emit("Expand", {step.builder().number(otherwise, step.dtype()), step.rules().integers(shape)});
}

Symbol translate_batch_norm(const Step& step) {
  return emit("BatchNormalization",
              {step.as_result(0), affine_part(step, 3, 1, 1, 1), affine_part(step, 4, 0, 1, 1),
               affine_part(step, 1, 0, 1, 1), affine_part(step, 2, 1, 1, 1)},
              {step.renamed("eps", "epsilon")});
}

Symbol translate_layer_norm(const Step& step) {
  const int64_t first = -step.integer("rank");
  return emit("LayerNormalization", {step.as_result(0), affine_part(step, 1, 1, first, -1), step.as_result(2)},
              {{"axis", first}, step.renamed("eps", "epsilon")});
}

Symbol translate_rms_norm(const Step& step) {
  const int64_t first = -step.integer("rank");
  if (step.builder().opset() >= 23) {
    return emit("RMSNormalization", {step.as_result(0), affine_part(step, 1, 1, first, -1)},
                {{"axis", first}, step.renamed("eps", "epsilon")});
  }
  Integers axes;
  for (int64_t axis = first; axis < 0; ++axis) axes.push_back(axis);
  const Symbol x = cast(step[0], promote_types(step.dtype(), DType::f32));
  const Symbol y = x / emit("Sqrt", {emit("ReduceMean", {x * x, axes}) + step.fixed("eps")});
  return step.has(1) ? y * cast(step[1], y.dtype) : y;
}

Symbol translate_group_norm(const Step& step) {
  const Integers added(step.rank() == 2 ? 1 : 0, 2);
  const Arguments operands{unsqueeze(step.as_result(0), added), affine_part(step, 1, 1, 1, 1),
                           affine_part(step, 2, 0, 1, 1)};
  const TracedAttribute epsilon = step.renamed("eps", "epsilon");
  return squeeze(step.series("groups") == step.sizes(0, 1)
                     ? emit("InstanceNormalization", operands, {epsilon})
                     : emit("GroupNormalization", operands, {epsilon, step.renamed("groups", "num_groups")}),
                 added);
}

}  // namespace

Translators layer_translators() {
  return {
      {"batch_norm", translate_batch_norm},
      {"dequantize", [](const Step& s) { return Steps(s, 0, s.result().shape[1]).dequantized(); }},
      {"dropout", [](const Step&) -> Symbol { refuse("the model is in training mode; call eval() first"); }},
      {"embedding", translate_embedding},
      {"group_norm", translate_group_norm},
      {"layer_norm", translate_layer_norm},
      {"linear", translate_linear},
      {"matmul", translate_matmul},
      {"rms_norm", translate_rms_norm},
  };
}

}  // namespace ebb::detail::onnx
