#include <ebb/tensor/opencl/contraction.hpp>
#include <ebb/tensor/opencl/launch.hpp>

namespace ebb::detail::opencl {
namespace {

constexpr int64_t kTileGroup = 64;

int64_t results_of(const Contraction& work) { return work.rows.count() * work.batch.size * work.columns.size; }

Launch contraction_launch(std::string_view name, const Contraction& work, const Array* parts) {
  Launch launch(name);
  launch.computes_in(work.result.dtype)
      .helpers([] { return std::string(kernel_file("contraction_parts")); })
      .define("IS_PADDED", int{work.is_padded})
      .array("a", work.a)
      .array("b", work.b)
      .array("result", work.result)
      .array("bias", work.bias)
      .array("parts", parts)
      .number("alpha", work.result.dtype, work.alpha)
      .number("beta", work.result.dtype, work.beta)
      .walk("rows", work.rows)
      .walk("depth", work.depth)
      .index("row_count", work.rows.count())
      .index("columns", work.columns.size)
      .index("b_column", work.columns.b)
      .index("result_column", work.columns.result)
      .index("batches", work.batch.size)
      .index("a_batch", work.batch.a)
      .index("b_batch", work.batch.b)
      .index("result_batch", work.batch.result)
      .index("bias_stride", work.bias != nullptr ? work.bias->strides[0] : 0)
      .index("height", work.image.height)
      .index("width", work.image.width)
      .index("top", work.corner.height)
      .index("left", work.corner.width)
      .index("first", work.first);
  return launch;
}

/// The way that the larger factor lies.
Teams teams_for(const Contraction& work) {
  const bool is_b_larger = work.columns.size > work.rows.count();
  const int64_t in_a = work.batch.size > 1 ? work.batch.a : work.rows.strides(0)[0];
  const int64_t to_next_line = is_b_larger ? work.columns.b : in_a;
  const bool lie_across = results_of(work) > 1 && to_next_line < std::abs(work.depth.strides(0)[is_b_larger ? 1 : 0]);
  return Teams(results_of(work), work.depth.count(), lie_across ? Teams::Lie::across : Teams::Lie::along).in_parts();
}

int64_t count_tiles(const Contraction& work, int64_t group) {
  const int64_t across = std::min<int64_t>(group, 4);
  return work.batch.size * ceil_div(work.rows.count(), 4 * group / across) * ceil_div(work.columns.size, 8 * across);
}

/// A weight's gradient has few tiles and a great depth.
int64_t parts_for_tiles(const Contraction& work) {
  constexpr int64_t kLeastDepth = 256;
  const int64_t wanted = context().device.busy_groups / count_tiles(work, kTileGroup);
  return std::max<int64_t>(1, std::min(wanted, work.depth.count() / kLeastDepth));
}

void contract_in_tiles(const Contraction& work, int64_t part_count, const Array* parts) {
  contraction_launch("contract_tiles", work, parts)
      .define("A_LIES_DEEP", int{std::abs(work.depth.strides(0)[0]) <= work.rows.strides(0)[0]})
      .define("B_LIES_DEEP", int{work.depth.strides(0)[1] < work.columns.b})
      .index("depth_count", work.depth.count())
      .index("part_count", part_count)
      .in_groups([&](int64_t group) { return part_count * count_tiles(work, group); }, kTileGroup);
}

}  // namespace

void contract(const Contraction& work, Workspace& workspace) {
  constexpr int64_t kNarrowest = 4;  // of a side that is worth tiles
  if (results_of(work) == 0) return;
  const bool takes_tiles = std::min(work.rows.count(), work.columns.size) >= kNarrowest;
  const Teams teams = teams_for(work);
  const int64_t part_count = takes_tiles ? parts_for_tiles(work) : teams.parts;
  Workspace own(workspace.owner());  // a convolution may come here many times
  std::optional<Array> sums;
  if (part_count > 1)
    sums = reserve_array(own, compute_dtype(work.result.dtype), {part_count, results_of(work)}, {0, 1});
  const Array* parts = sums ? &*sums : nullptr;
  takes_tiles ? contract_in_tiles(work, part_count, parts)
              : contraction_launch("contract_lines", work, parts).in_teams(teams);
  if (parts == nullptr) return;
  contraction_launch("contract_lines", work, nullptr)
      .array("earlier_parts", parts)
      .in_teams({results_of(work), part_count, Teams::Lie::across});
}

}  // namespace ebb::detail::opencl
