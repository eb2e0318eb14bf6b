#include <ebb/tensor/core/lines.hpp>
#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>
#include <ebb/tensor/primitives/reduce_plan.hpp>

namespace ebb::detail::opencl {
namespace {

using enum ReducePlan::Operand;

/// One launch of a reduction. If it has several parts, a second one goes over their results.
struct ReducePass {
  ReducePass(const Loop& results, const Loop& elements)
      : kept(results),
        reduced(elements),
        teams(kept.count(), reduced.count(),
              kept.count() == 1 || reduced.strides(0)[kSource] < kept.strides(0)[kSource] ? Teams::Lie::along
                                                                                          : Teams::Lie::across) {}

  Array reserve_parts(Workspace& workspace, DType dtype) const {
    return reserve_array(workspace, dtype, {teams.lines, teams.parts}, {0, 1});
  }
  ReducePass over_parts() const { return {Loop().nest(teams.lines, {teams.parts, 1}), Loop(teams.parts, 1)}; }
  void start(Launch& launch) const { launch.walk("kept", kept).walk("reduced", reduced).in_teams(teams); }

  Loop kept, reduced;
  Teams teams;
};

void add_up(const ReducePass& first, const Reduce& reduce, const Array& source, const Array* centres,
            const Array& result, Workspace& workspace) {
  const DType wide = is_integral(source.dtype) ? DType::i64 : context().device.widest_float();
  const auto add = [&](const ReducePass& pass, std::string_view term, const Array& from, const Array* less,
                       const Array& to) {
    pass.start(Launch("sum")
                   .computes_in(from.dtype)
                   .define("TERM", term)
                   .number("divisor", wide, reduce.averages() && &to == &result ? first.reduced.count() : 1)
                   .array("source", from)
                   .array("centres", less)
                   .array("result", to));
  };
  std::string_view term = reduce.squares() ? "x * x" : "x";
  if (reduce.op == ReduceOp::asum) term = "fabs(x)";
  if (first.teams.parts == 1) return add(first, term, source, centres, result);
  const Array parts = first.reserve_parts(workspace, wide);
  add(first, term, source, centres, parts);
  add(first.over_parts(), "x", parts, nullptr, result);
}

void find_extremes(const ReducePass& first, ReduceOp op, const Array& source, const Array& result,
                   Workspace& workspace) {
  struct Candidates {
    const Array *values, *positions;
  };
  const auto find = [&](const ReducePass& pass, Candidates from, Candidates to) {
    pass.start(Launch("extreme")
                   .computes_in(source.dtype)
                   .define("BEATS", op == ReduceOp::max || op == ReduceOp::argmax ? ">" : "<")
                   .array("source", from.values)
                   .array("source_positions", from.positions)
                   .array("values", to.values)
                   .array("positions", to.positions));
  };
  const bool gives_positions = op == ReduceOp::argmax || op == ReduceOp::argmin;
  const Candidates wanted{gives_positions ? nullptr : &result, gives_positions ? &result : nullptr};
  if (first.teams.parts == 1) return find(first, {&source, nullptr}, wanted);
  const Array values = first.reserve_parts(workspace, compute_dtype(source.dtype));
  const Array positions = first.reserve_parts(workspace, DType::i64);
  find(first, {&source, nullptr}, {&values, &positions});
  find(first.over_parts(), {&values, &positions}, wanted);
}

}  // namespace

void reduce_to(const Array& result, const Reduce& reduce, const Array& source, Workspace& workspace,
               const Array* centres) {
  const ReducePlan plan(reduce, source);
  ReducePass first(plan.kept, plan.reduced);
  first.teams.in_parts();
  reduce.adds() ? add_up(first, reduce, source, centres, result, workspace)
                : find_extremes(first, reduce.op, source, result, workspace);
}

void run(const Reduce& reduce, const Operands& operands, Workspace& workspace) {
  reduce_to(operands[Reduce::result], reduce, operands[Reduce::source], workspace);
}

void run(const Scan& scan, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kWordsOfAffine = 3;
  constexpr int64_t kMostParts = 256;  // each goes through those before it
  const Array& result = operands[Scan::result];
  const Lines lines(result.shape, scan.dim);
  Teams teams(lines.count, lines.length, lines.stride == 1 ? Teams::Lie::along : Teams::Lie::across);
  teams.parts = std::min(teams.in_parts().parts, kMostParts);
  const Array wholes =
      reserve_array(workspace, DType::i64, {teams.parts > 1 ? lines.count * teams.parts * kWordsOfAffine : 0}, {0});
  for (int measures = teams.parts > 1 ? 1 : 0; measures >= 0; --measures) {
    Launch("scan")
        .computes_in(result.dtype)
        .array("factors", operands[Scan::factors])
        .array("terms", operands[Scan::terms])
        .array("result", result)
        .array("wholes", wholes)
        .index("stride", lines.stride)
        .index("backwards", int{scan.backwards})
        .index("measures", measures)
        .in_teams(teams);
  }
}

}  // namespace ebb::detail::opencl
