#include <ebb/tensor/primitives/dequantized_product.hpp>
#include <ebb/tensor/primitives/quantized_blocks.hpp>

namespace ebb::detail {
namespace {

Array narrowed(Array array, int64_t dim, int64_t first, int64_t count) {
  array.address = array.address_at(first * array.strides[dim]);
  array.shape[dim] = count;
  return array;
}

}  // namespace

void multiply_dequantized(const QuantizedLinear& linear, const Operands& operands, Workspace& workspace,
                          void (*dequantize)(const Dequantize&, const Operands&, Workspace&),
                          void (*gemm)(const Gemm&, const Operands&, Workspace&), int64_t part_size) {
  constexpr int64_t kColumnStep = 4 * kBlockValues;
  const Array& source = operands[QuantizedLinear::source];
  const Array& weight = operands[QuantizedLinear::weight];
  const Array& result = operands[QuantizedLinear::result];
  const int64_t depth = source.shape[1];
  const int64_t columns = result.shape[1];
  if (result.numel() == 0) return;
  // Each part gives whole columns of the result, so no sum is rounded twice.
  const int64_t width = std::min(round_up(ceil_div(part_size, depth), kColumnStep), columns);
  const Address room = workspace.reserve_bytes(width * depth * element_size(result.dtype));
  for (int64_t first = 0; first < columns; first += width) {
    const int64_t count = std::min(width, columns - first);
    const Array blocks = linear.is_transposed ? narrowed(weight, 1, first / kBlockValues, ceil_div(count, kBlockValues))
                                              : narrowed(weight, 0, first, count);
    const Shape shape = linear.is_transposed ? Shape{depth, count} : Shape{count, depth};
    const Array values{room, result.dtype, shape, {shape[1], 1}};
    const Array* bias = operands[QuantizedLinear::bias];
    const Array addend = bias != nullptr ? narrowed(*bias, 0, first, count) : Array();
    const Array part = narrowed(result, 1, first, count);
    Workspace scratch(workspace.owner());
    dequantize({}, {{&blocks}, {&values}}, scratch);
    gemm({.transposes_b = !linear.is_transposed}, {{&source, &values, bias != nullptr ? &addend : nullptr}, {&part}},
         scratch);
  }
}

}  // namespace ebb::detail
