#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>

namespace ebb::detail::opencl {
namespace {

bool is_by_rows(const Norm& norm) { return norm.dim == 1; }

Teams column_teams(const Array& source) {
  return Teams(source.shape[1], source.shape[0], Teams::Lie::across).in_parts();
}

Teams teams_for(const Norm& norm, const Array& source) {
  return is_by_rows(norm) ? Teams(source.shape[0], source.shape[1], Teams::Lie::along) : column_teams(source);
}

Launch norm_launch(std::string_view name, const Norm& norm, const Array& source, const Array& statistics) {
  Launch launch(name);
  launch.computes_in(source.dtype)
      .define("BY_ROWS", int{is_by_rows(norm)})
      .helpers([] { return std::string(kernel_file("norm_parts")); })
      .index("centers", int{norm.centers})
      .number("eps", statistics.dtype, norm.eps)
      .array("source", source)
      .array("statistics", statistics);
  return launch;
}

Reduce along(ReduceOp op, int64_t dim) {
  Reduce reduce{op, {}};
  reduce.dims.insert(dim);
  return reduce;
}

/// Row 0 has the means, and row 1 the variances.
Array statistic(const Array& statistics, int64_t row) {
  return {statistics.address_at(row * statistics.shape[1]), statistics.dtype, {statistics.shape[1]}, {1}};
}

void differentiate_columns(const Norm& norm, const Operands& operands, Workspace& workspace) {
  const Array& source = operands[NormGrad::source];
  const Array& statistics = operands[NormGrad::statistics];
  const Array variances = statistic(statistics, 1);
  const Array scales = reserve_array(workspace, statistics.dtype, variances.shape, {0});
  run(Map{MapOp::add, scales.dtype, norm.eps}, {{&variances}, {&scales}}, workspace);
  run(Map{MapOp::rsqrt, scales.dtype}, {{&scales}, {&scales}}, workspace);
  const Teams teams = column_teams(source);
  const Array plain = reserve_array(workspace, statistics.dtype, {teams.lines, teams.parts}, {0, 1});
  const Array weighted = reserve_array(workspace, statistics.dtype, plain.shape, {0, 1});
  norm_launch("norm_columns", norm, source, statistics)
      .array("upstream", operands[NormGrad::upstream])
      .array("scales", scales)
      .array("plain_sums", plain)
      .array("weighted_sums", weighted)
      .in_teams(teams);
  reduce_to(operands[NormGrad::bias_grad], along(ReduceOp::sum, 1), plain, workspace);
  reduce_to(operands[NormGrad::weight_grad], along(ReduceOp::sum, 1), weighted, workspace);
}

}  // namespace

void run(const Norm& norm, const Operands& operands, Workspace& workspace) {
  const Array& source = operands[Norm::source];
  const Array& statistics = operands[Norm::statistics];
  if (!is_by_rows(norm)) {
    const Array means = statistic(statistics, 0);
    reduce_to(means, along(ReduceOp::mean, 0), source, workspace);
    reduce_to(statistic(statistics, 1), along(ReduceOp::mean_square, 0), source, workspace, &means);
  }
  norm_launch("norm", norm, source, statistics)
      .array("weight", operands[Norm::weight])
      .array("bias", operands[Norm::bias])
      .array("result", operands[Norm::result])
      .in_teams(teams_for(norm, source));
}

void run(const NormGrad& grad, const Operands& operands, Workspace& workspace) {
  const Array& source = operands[NormGrad::source];
  if (grad.needs_columns || !is_by_rows(grad.norm)) differentiate_columns(grad.norm, operands, workspace);
  norm_launch("norm_grad", grad.norm, source, operands[NormGrad::statistics])
      .array("upstream", operands[NormGrad::upstream])
      .array("weight", operands[NormGrad::weight])
      .array("weight_grad", operands[NormGrad::weight_grad])
      .array("bias_grad", operands[NormGrad::bias_grad])
      .array("result", operands[NormGrad::source_grad])
      .in_teams(teams_for(grad.norm, source));
}

}  // namespace ebb::detail::opencl
