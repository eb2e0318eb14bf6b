#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/primitives/chain.hpp>

namespace ebb::detail {

bool is_dense(const Array& array) {
  return same_layout(array.shape, array.strides, dense_strides(array.shape, array.order()));
}

std::optional<Chain::Pattern> pattern_of(const Array& operand, const Array& result) {
  const Strides strides = operand.strides_for(result.shape);
  const Dims order = result.order();
  Chain::Pattern pattern{1, 1};
  bool has_ended = false;
  for (int64_t i = order.size() - 1; i >= 0; --i) {
    const int64_t size = result.shape[order[i]];
    if (size == 1) continue;
    if (strides[order[i]] == 0) {
      has_ended = pattern.period > 1;
      if (!has_ended) pattern.repeat *= size;
    } else if (strides[order[i]] == pattern.period && !has_ended) {
      pattern.period *= size;
    } else {
      return {};
    }
  }
  return pattern.period == 1 ? Chain::Pattern{1, 1} : pattern;
}

std::optional<Chain::Gaps> gaps_of(const Array& operand, const Array& result) {
  constexpr int64_t kShortestRun = 16;
  if (operand.shape != result.shape) return {};
  const Loop loop(result.shape, result.order(), {operand.strides});
  if (loop.depth() != 2 || loop.strides(0)[0] != 1 || loop.size(0) < kShortestRun || loop.strides(1)[0] < loop.size(0))
    return {};
  return Chain::Gaps{loop.size(0), loop.strides(1)[0]};
}

}  // namespace ebb::detail
