#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>

namespace ebb::detail::opencl {
namespace {

/// `picked` has the shape of the index, which points into `table`. The kernel walks `shape`.
void launch_indexed(Launch& launch, const auto& primitive, const Array& picked, const Array& index, const Array& table,
                    const Shape& shape) {
  const int64_t dim = primitive.dim;
  Strides beside = table.strides;
  beside[dim] = 0;
  launch.array("picked", picked)
      .array("indices", index)
      .array("table", table)
      .index("table_length", table.shape[dim])
      .index("table_stride", table.strides[dim])
      .index("wrap", primitive.wraps ? table.shape[dim] : 0)
      .walk("elements", Loop(shape, picked.order(), {picked.strides, index.strides, beside}))
      .reports({primitive.name, table.shape, dim})
      .for_each(product(shape));
}

/// Atomics pay only where whole lines would leave most of the device idle.
bool scatters_atomically(const Shape& shape, int64_t dim, DType dtype) {
  constexpr int64_t kShortLine = 32;
  const Properties& device = context().device;
  const bool has_atomics = element_size(dtype) == 4 || (element_size(dtype) == 8 && device.has_long_atomics);
  return has_atomics && !are_deterministic_algorithms_enabled() && shape[dim] > kShortLine &&
         product(shape) / shape[dim] < device.busy_groups * device.group_size / 8;
}

static_assert(ScatterOp{1} == ScatterOp::overwrite && ScatterOp{2} == ScatterOp::multiply &&
                  ScatterOp{3} == ScatterOp::max && ScatterOp{4} == ScatterOp::min,
              "kernels/scatter.cl has these numbers");

void scatter_into(const Array& totals, const Scatter& scatter, const Array& source, const Array& index) {
  const bool is_atomic = scatters_atomically(index.shape, scatter.dim, totals.dtype);
  Shape shape = index.shape;
  const int64_t steps = is_atomic ? 1 : std::exchange(shape[scatter.dim], 1);
  launch_indexed(Launch("scatter")
                     .computes_in(totals.dtype)
                     .define("ATOMIC_BYTES", is_atomic ? element_size(totals.dtype) : 0)
                     .index("op", static_cast<int>(scatter.op))
                     .index("steps", steps)
                     .index("picked_stride", source.strides[scatter.dim])
                     .index("index_stride", index.strides[scatter.dim]),
                 scatter, source, index, totals, shape);
}

}  // namespace

void run(const Gather& gather, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = operands[Gather::result];
  Launch launch("gather");
  launch_indexed(launch, gather, result, operands[Gather::index], operands[Gather::source], result.shape);
}

void run(const Scatter& scatter, const Operands& operands, Workspace& workspace) {
  const Array& result = operands[Scatter::result];
  const bool widens = is_half(result.dtype);  // so that each total is rounded once
  const Array totals = widens ? reserve_array(workspace, DType::f32, result.shape, result.order()) : result;
  const Array* base = operands[Scatter::base];
  if (base == nullptr) fill(0, totals);
  if (base != nullptr && base->address != totals.address) copy(*base, totals);
  if (operands[Scatter::index].numel() > 0)
    scatter_into(totals, scatter, operands[Scatter::source], operands[Scatter::index]);
  if (widens) copy(totals, result);
}

void run(const GatherSum& /*sum*/, const Operands& operands, Workspace& /*workspace*/) {
  const Array& source = *operands[GatherSum::source];
  const Array& result = operands[GatherSum::result];
  Launch("gather_sum")
      .computes_in(result.dtype)
      .array("bounds", operands[GatherSum::bounds])
      .array("positions", operands[GatherSum::positions])
      .array("source", source)
      .array("weights", operands[GatherSum::weights])
      .array("result", result)
      .index("outer", source.shape[1])
      .index("inputs", source.shape[2])
      .index("outputs", result.shape[2])
      .index("inner", source.shape[3])
      .index("entries", operands[GatherSum::positions].shape[1])
      .for_each(result.numel());
}

}  // namespace ebb::detail::opencl
