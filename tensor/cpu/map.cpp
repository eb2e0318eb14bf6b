#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <ebb/tensor/primitives/chain.hpp>

namespace ebb::detail::cpu {
namespace {

/// A chain of one link goes through many short rows at a time, where map_in() would stop at the end of each.
bool try_run_as_chain(const Map& map, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kFewestElements = 2048;
  constexpr int64_t kShortRow = 256;
  const Array& result = operands[Map::result];
  if (result.numel() < kFewestElements || !is_floating_point(map.dtype) || is_half(map.dtype) || !is_dense(result))
    return false;
  const size_t arity = info(map.op).arity;
  std::array<Chain::Pattern, kMaxArity> patterns{};
  bool has_short_rows = false;
  for (size_t i = 0; i < arity; ++i) {
    const auto pattern =
        operands[Map::argument(i)] != nullptr ? pattern_of(*operands[Map::argument(i)], result) : Chain::Pattern{1, 1};
    if (!pattern) return false;
    has_short_rows |= pattern->period > 1 && pattern->repeat * pattern->period <= kShortRow;
    patterns[i] = *pattern;
  }
  if (!has_short_rows) return false;
  Chain chain{map.dtype, result.numel()};
  for (size_t i = 0; i < arity; ++i) chain.sources.push_back({patterns[i], map.constant});
  chain.links.push_back({map.op, map.dtype, {0, std::min<size_t>(1, arity - 1), arity - 1}});
  run(chain, operands, workspace);
  return true;
}

/// Computes in T, whatever the operands' dtypes.
template <class T>
void map_in(const Map& map, const Operands& operands) {
  const Array& result = operands[Map::result];
  const size_t arity = info(map.op).arity;
  T value = scalar_as<T>(map.constant);
  const Array constant{reinterpret_cast<std::byte*>(&value), dtype_of<T>()};
  std::array<const Array*, kMaxArity> inputs{};
  std::array<Strides, kMaxArity> strides;
  for (size_t i = 0; i < kMaxArity; ++i) {
    inputs[i] = operands[Map::argument(i)] != nullptr ? operands[Map::argument(i)] : &constant;
    strides[i] = inputs[i]->strides_for(result.shape);
  }
  const Loop loop(result.shape, result.order(), {strides[0], strides[1], strides[2], result.strides});
  const MapRun<T> kernel = map_kernel<T>(map.op);
  const int64_t cycles = result.dtype == dtype_of<T>() ? cycles_for(map.op, loop.count()) : loop.count();

  parallel_for(loop.count(), threads_for(cycles, loop.count()), [&](Range range, int) {
    std::array<Stage<T>, kMaxArity + 1> stages;
    for (size_t i = 0; i < arity; ++i) stages[i].bind(*inputs[i], loop, i);
    stages.back().bind(result, loop, kMaxArity);
    for_each_chunk<T>(loop, range, stages, [&](int64_t count) {
      std::array<const T*, kMaxArity> values{};
      for (size_t i = 0; i < arity; ++i) values[i] = stages[i].read();
      kernel(values, stages.back().place(), count);
      stages.back().write();
    });
  });
}

}  // namespace

void run(const Map& map, const Operands& operands, Workspace& workspace) {
  if (try_run_as_chain(map, operands, workspace)) return;
  if (!is_floating_point(map.dtype)) {
    map_in<int64_t>(map, operands);
  } else if (map.dtype == DType::f64) {
    map_in<double>(map, operands);
  } else {
    map_in<float>(map, operands);
  }
}

}  // namespace ebb::detail::cpu
