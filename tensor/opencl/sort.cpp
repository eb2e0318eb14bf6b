#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>

namespace ebb::detail::opencl {

void run(const Sort& sort, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kFirstRun = 32;
  struct Runs {
    Array values, positions;
  };
  const Array& source = operands[Sort::source];
  const Array& result = operands[Sort::positions];
  const int64_t columns = source.shape[1];
  std::array<Runs, 2> turns;
  const Runs* from = nullptr;
  for (int64_t sorted = kFirstRun, pass = 0; from == nullptr || sorted < 2 * columns; sorted *= 2, ++pass) {
    const bool is_last = sorted >= columns;
    Runs& to = turns.at(static_cast<size_t>(pass % 2));
    if (!is_last && pass < 2) {
      to = {reserve_array(workspace, source.dtype, source.shape, {0, 1}),
            reserve_array(workspace, columns <= INT32_MAX ? DType::i32 : DType::i64, source.shape, {0, 1})};
    }
    Launch("sort")
        .computes_in(source.dtype)
        .array("source", from != nullptr ? from->values : source)
        .array("source_positions", from != nullptr ? &from->positions : nullptr)
        .array("values", is_last ? nullptr : &to.values)
        .array("positions", is_last ? result : to.positions)
        .index("descending", int{sort.descending})
        .index("columns", columns)
        .index("run", from != nullptr ? sorted / 2 : sorted)
        .index("first", is_last ? sort.first : 0)
        .index("kept", is_last ? result.shape[1] : columns)
        .for_each(source.numel());
    from = &to;
  }
}

}  // namespace ebb::detail::opencl
