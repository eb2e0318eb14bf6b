#include <algorithm>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb {

using namespace detail;

namespace {

void check_mask(std::string_view op, const Tensor& mask) {
  check(mask.dtype() == DType::boolean, op, "the mask must be bool, got ", mask.dtype());
}

Tensor triangle(std::string_view op, const Tensor& input, int64_t diagonal, bool is_lower) {
  check(input.dim() >= 2, op, "expected matrices, got shape ", input.shape());
  if (is_tracing_graph())
    return trace_as(op, {input}, {{"diagonal", diagonal}}, [&] { return triangle(op, input, diagonal, is_lower); });
  const TensorOptions options{DType::i64, input.device()};
  const Tensor edge =
      arange(input.size(-2), options).unsqueeze(1) + std::clamp(diagonal, -input.size(-2), input.size(-1));
  const Tensor columns = arange(input.size(-1), options);
  return where(is_lower ? columns <= edge : columns >= edge, input, false);
}

/// Each true position goes to its rank, and all others to a spare slot in front.
Tensor coordinates_composed(const Tensor& mask, int64_t count) {
  const TensorOptions options{DType::i64, mask.device()};
  const Tensor flat = mask.flatten();
  const Tensor positions =
      scatter(zeros({count + 1}, options), 0, cumsum(flat, 0) * flat, arange(flat.numel(), options)).slice(0, 1);
  if (mask.dim() == 1) return positions.unsqueeze(1);
  const Strides strides = contiguous_strides(mask.shape());
  Tensors coordinates;
  for (int64_t dim = 0; dim < mask.dim(); ++dim)
    coordinates.push_back(remainder(floor_divide(positions, strides[dim]), mask.size(dim)));
  return stack(coordinates, 1);
}

}  // namespace

Tensor detail::true_positions(const Tensor& mask) { return nonzero(mask.flatten()).squeeze(1); }

const Tensor& Tensor::masked_fill_(const Tensor& mask, Scalar value) const& {
  check(broadcasts_to(mask.shape(), shape()), "masked_fill", "a mask of shape ", mask.shape(), " does not fit shape ",
        shape());
  return copy_(masked_fill(*this, mask, value));
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, Scalar value) {
  check_mask("masked_fill", mask);
  broadcast_shapes("masked_fill", input.shape(), mask.shape());
  check_fits("masked_fill", value, input.dtype());
  // The value must not promote the result.
  if (input.dtype() == DType::boolean) value = value.real() != 0;
  if (is_integral(input.dtype()) && value.dtype() == DType::f64) value = scalar_as<int64_t>(value);
  return where(mask, value, input);
}

Tensor masked_select(const Tensor& input, const Tensor& mask) {
  check_mask("masked_select", mask);
  const Shape shape = broadcast_shapes("masked_select", input.shape(), mask.shape());
  const Tensor positions = true_positions(mask.expand(shape));
  return noted_as_copy("masked_select", input, index_select(input.expand(shape).flatten(), 0, positions));
}

Tensor nonzero(const Tensor& input) {
  if (is_tracing_graph()) return trace_as("nonzero", {input}, {}, [&] { return nonzero(input); });
  const Tensor mask = input.to(DType::boolean).contiguous();
  const auto count = sum(mask).item<int64_t>();
  if (mask.dim() == 0) return empty({count, 0}, {DType::i64, mask.device()});
  if (!is_supported(Nonzero{}, {mask})) return coordinates_composed(mask, count);
  Tensor coordinates = allocate({count, mask.dim()}, DType::i64, mask.device());
  dispatch(Nonzero{}, {mask}, {coordinates});
  return coordinates;
}

Tensor tril(const Tensor& input, int64_t diagonal) { return triangle("tril", input, diagonal, true); }
Tensor triu(const Tensor& input, int64_t diagonal) { return triangle("triu", input, diagonal, false); }

}  // namespace ebb
