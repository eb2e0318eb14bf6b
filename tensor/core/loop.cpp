#include <ebb/tensor/core/loop.hpp>

namespace ebb::detail {

Loop::Loop(const Shape& shape, const Dims& order, std::initializer_list<Strides> operands) : Loop() {
  for (int64_t i = order.size() - 1; i >= 0; --i) {
    Offsets strides{};
    std::ranges::transform(operands, strides.begin(), [&](const Strides& operand) { return operand[order[i]]; });
    nest(shape[order[i]], strides);
  }
}

Loop& Loop::nest(int64_t size, const Offsets& strides) {
  if (size == 1) return *this;
  Level& outermost = levels_[depth_ - 1];
  const auto continues = [&](int64_t inner, int64_t outer) { return outer == inner * outermost.size; };
  if (count_ == 1) {
    outermost = {size, strides};
  } else if (std::ranges::equal(outermost.strides, strides, continues)) {
    outermost.size *= size;
  } else {
    levels_.at(depth_++) = {size, strides};
  }
  count_ *= size;
  return *this;
}

Offsets Loop::seek(int64_t position, Counters& counters) const {
  Offsets offsets{};
  for (size_t level = 0; position > 0; ++level) {
    counters[level] = position % size(level);
    position /= size(level);
    advance(offsets, level, counters[level]);
  }
  return offsets;
}

Offsets Loop::at(int64_t position) const {
  Counters counters{};
  return seek(position, counters);
}

void Loop::list(Range range, int64_t* offsets) const {
  const int64_t stride = strides(0)[0];
  if (depth_ == 1) {
    for (int64_t i = range.begin; i < range.end; ++i) *offsets++ = i * stride;
    return;
  }
  for_each_run(range, [&, stride](const Offsets& first, int64_t count) {
    int64_t offset = first[0];
    for (int64_t* end = offsets + count; offsets != end; offset += stride) *offsets++ = offset;
  });
}

size_t transposed_level(const Loop& loop, int64_t shortest_side) {
  if (loop.strides(0)[0] <= 1 || loop.strides(0)[1] != 1 || loop.size(0) < shortest_side) return 0;
  for (size_t level = 1; level < loop.depth(); ++level) {
    if (loop.strides(level)[0] == 1 && loop.size(level) >= shortest_side) return level;
  }
  return 0;
}

}  // namespace ebb::detail
