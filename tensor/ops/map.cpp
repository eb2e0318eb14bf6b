#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/core/meta_tensors.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <utility>

namespace ebb::detail {
namespace {

using OperandList = std::span<const Operand>;

/// 0 for bool, 1 for integers, 2 for floating point, 3 for complex numbers.
int category(DType dtype) {
  if (is_complex(dtype)) return 3;
  if (is_floating_point(dtype)) return 2;
  return dtype == DType::boolean ? 0 : 1;
}

DType compute_dtype(const MapInfo& op, OperandList values) {
  DType dtype = result_dtype(values);
  for (const Operand& value : values) {
    const bool is_number = !value.tensor().defined();
    // As in PyTorch, since `1 - mask` is more often meant as a logical not.
    if (op.op == MapOp::sub && !is_number) check_not_bool(op.name, value.tensor().dtype());
    // So that `bytes < 300` is not `bytes < 44`.
    if (op.kind == MapKind::predicate && is_number && !fits_in(value.number(), dtype)) dtype = DType::i64;
  }
  // `mask == 0` needs no copy of the mask as integers.
  const auto is_truth_value = [](const Operand& x) {
    return x.tensor().defined() ? x.tensor().dtype() == DType::boolean
                                : x.number().real() == 0 || x.number().real() == 1;
  };
  if (op.kind == MapKind::predicate && std::ranges::all_of(values, is_truth_value)) return DType::boolean;
  if (op.kind == MapKind::numeric) check_not_bool(op.name, dtype);
  check(op.kind != MapKind::integral || !is_floating_point(dtype), op.name, "expected integers or bool, got ", dtype);
  return op.kind == MapKind::real && is_integral(dtype) ? DType::f32 : dtype;
}

/// The layout of the first operand that spans the whole result.
Dims result_order(TensorList inputs, const Shape& shape) {
  for (const Tensor& input : inputs) {
    if (input.defined() && input.shape() == shape && !is_expanded(shape, input.strides())) return array(input).order();
  }
  return row_major_order(shape.size());
}

/// A Map with its operands promoted.
struct Prepared {
  Prepared(MapOp op, OperandList operands, bool widens = false)
      : primitive{op, compute_dtype(info(op), operands.subspan(conditions(op)))} {
    if (widens) primitive.dtype = widened(primitive.dtype);
    bool has_tensor = false;
    for (const Operand& operand : operands) {
      const Tensor& tensor = operand.tensor();
      if (!tensor.defined()) continue;
      shape = std::exchange(has_tensor, true) ? broadcast_shapes(info(op).name, shape, tensor.shape()) : tensor.shape();
      if (tensor.device() != Device::cpu) device = tensor.device();
      requires_grad = requires_grad || slot_of(tensor) != nullptr;
    }
    if (!has_tensor) fail(info(op).name, "one operand must be a tensor");

    bool has_constant = false;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (const Tensor& tensor = operands[i].tensor(); tensor.defined()) {
        tensors[i] = i < conditions(op) ? tensor : tensor.to(dtype_for(tensor));
        // As in PyTorch, a CPU tensor without dimensions may meet tensors on another device.
        if (device != Device::cpu && tensor.dim() == 0) tensors[i] = tensors[i].to(device);
      } else if (std::exchange(has_constant, true)) {
        tensors[i] = full({}, constant_for(operands[i].number()), {primitive.dtype, device});
      } else {
        primitive.constant = constant_for(operands[i].number());
      }
    }
  }

  static size_t conditions(MapOp op) { return op == MapOp::where ? 1 : 0; }

  bool mixes_halves() const { return primitive.dtype == DType::f32 && backend(device).takes_halves(primitive); }

  /// For the backward pass, whose rules count on arguments of one dtype.
  bool saves_nothing() const {
    return primitive.op == MapOp::add || primitive.op == MapOp::sub || !requires_grad || !is_grad_enabled();
  }

  DType dtype_for(const Tensor& tensor) const {
    if (tensor.dtype() == primitive.dtype) return primitive.dtype;
    if (is_half(tensor.dtype()) && saves_nothing() && mixes_halves()) return tensor.dtype();
    // A factor without dimensions, such as a loss scale or a count, may be past the range of a half.
    const bool is_factor = (primitive.op == MapOp::mul || primitive.op == MapOp::div) && tensor.dim() == 0;
    return is_factor && is_half(primitive.dtype) ? DType::f32 : primitive.dtype;
  }

  /// Arithmetic keeps a number's precision, but a comparison meets it as the tensor would store it.
  Scalar constant_for(Scalar number) const {
    const bool may_be_result = primitive.op == MapOp::where || primitive.op == MapOp::clamp ||
                               primitive.op == MapOp::minimum || primitive.op == MapOp::maximum;
    if (may_be_result) check_fits(info(primitive.op).name, number, primitive.dtype);
    if (info(primitive.op).kind != MapKind::predicate || !is_half(primitive.dtype)) return number;
    return visit_dtype(primitive.dtype, [&]<class T>(T) { return convert<double>(scalar_as<T>(number)); });
  }

  TensorList inputs() const { return std::span<const Tensor>(tensors).first(info(primitive.op).arity); }

  DType result_dtype() const {
    return info(primitive.op).kind == MapKind::predicate ? DType::boolean : primitive.dtype;
  }

  Tensor run() const {
    Tensor result = allocate(shape, result_order(inputs(), shape), result_dtype(), device);
    for (const Tensor& input : inputs()) inherit_reordering(input, result);
    dispatch(primitive, inputs(), {result});
    return result;
  }

  Map primitive;
  std::array<Tensor, kMaxArity> tensors;
  Shape shape;
  Device device = Device::cpu;
  bool requires_grad = false;
};

}  // namespace

/// PyTorch's rule: tensors with dimensions outrank those without, which outrank numbers. An operand of a lower rank
/// has a say only if its category is higher.
DType result_dtype(OperandList operands) {
  std::array by_rank{DType::boolean, DType::boolean, DType::boolean};
  for (const Operand& operand : operands) {
    if (const Tensor& tensor = operand.tensor(); tensor.defined()) {
      DType& dtype = by_rank[tensor.dim() > 0 ? 0 : 1];
      dtype = promote_types(dtype, tensor.dtype());
    } else {
      by_rank[2] =
          promote_types(by_rank[2], operand.number().dtype() == DType::f64 ? DType::f32 : operand.number().dtype());
    }
  }
  DType result = DType::boolean;
  for (const DType dtype : by_rank) {
    if (category(dtype) <= category(result)) continue;
    result = is_floating_point(result) ? promote_types(result, DType::c64) : dtype;
  }
  return result;
}

Tensor map(MapOp op, std::initializer_list<Operand> operands) { return Prepared(op, operands).run(); }

Tensor map_as(DType dtype, MapOp op, std::initializer_list<Operand> operands) {
  Prepared prepared(op, operands, true);
  if (is_half(dtype) && prepared.mixes_halves() && !is_recorded(prepared.inputs())) prepared.primitive.dtype = dtype;
  return prepared.run().to(dtype);
}

Tensor map_onto(MapOp op, const Tensor& own, std::initializer_list<Operand> others) {
  std::array<Operand, kMaxArity> operands{own, 0, 0};
  std::ranges::copy(others, operands.begin() + 1);
  const Prepared prepared(op, std::span(operands).first(1 + others.size()));
  if (is_recorded(prepared.inputs()) || prepared.shape != own.shape() || prepared.result_dtype() != own.dtype())
    return prepared.run();
  dispatch(prepared.primitive, prepared.inputs(), {own}, Write::in_place);
  return own;
}

const Tensor& map_in_place(MapOp op, const Tensor& target, const Operand& other) {
  const std::string_view name = info(op).name;
  Prepared prepared(op, std::array<Operand, 2>{target, other});
  check(prepared.shape == target.shape(), name, "cannot write a result of shape ", prepared.shape, " into ",
        target.shape());
  const bool is_skipped = prepared.device == Device::meta && skips_draws();
  check(prepared.device == target.device() || is_skipped, name, "cannot write a result on ", prepared.device,
        " into a tensor on ", target.device());
  const DType dtype = prepared.primitive.dtype;
  check(category(dtype) == category(target.dtype()), name, "cannot write a result of ", dtype, " into ",
        target.dtype());
  if (dtype != target.dtype()) return target.copy_(map(op, {target, other}));
  if (Tensor& source = prepared.tensors[1]; source.defined()) {
    const bool is_product = op == MapOp::mul || op == MapOp::div;  // whose derivatives read the operands
    const bool is_shared = impl(source).storage == impl(target).storage;
    if (is_product && (is_recorded({source}) || (is_shared && is_recorded({target}))))
      return target.copy_(map(op, {target.clone(), is_shared ? source.clone() : source}));
    source = safe_from_writes(source, target);
  }
  dispatch(prepared.primitive, prepared.inputs(), {target}, Write::in_place);
  return target;
}

}  // namespace ebb::detail
