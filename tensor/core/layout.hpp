#pragma once

// Arithmetic on shapes and strides. `op` names the caller in errors.

#include <algorithm>
#include <ebb/tensor/shape.hpp>
#include <optional>
#include <string_view>

namespace ebb::detail {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

inline int64_t product(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

/// All but the last two sizes.
inline Shape batch_of(const Shape& shape) {
  return Shape(std::span(shape.begin(), shape.end() - std::min<int64_t>(shape.size(), 2)));
}

/// Refuses negative sizes, and shapes whose size in bytes could overflow.
void check_shape(std::string_view op, const Shape& shape);

/// `dim` as a position in [0, rank). A scalar accepts 0 and -1, as in PyTorch.
int64_t wrap_dim(std::string_view op, int64_t dim, const Shape& shape);

/// Some of a tensor's dimensions.
class DimSet {
 public:
  DimSet() = default;
  /// Empty `dims` stand for all of them.
  DimSet(std::string_view op, const Dims& dims, const Shape& shape);

  bool contains(int64_t dim) const { return (bits_ & bit(dim)) != 0; }
  void insert(int64_t dim) { bits_ |= bit(dim); }
  bool operator==(const DimSet&) const = default;

 private:
  static unsigned bit(int64_t dim) { return 1U << static_cast<unsigned>(dim); }
  unsigned bits_ = 0;
};

/// That each is a dimension of `shape`, and none repeats.
inline void check_dims(std::string_view op, const Dims& dims, const Shape& shape) {
  static_cast<void>(DimSet(op, dims, shape));
}

/// The coordinates of an element from its position in row-major order.
inline IntList unravel(int64_t position, const Shape& shape) {
  IntList place = shape;
  for (int64_t dim = shape.size() - 1; dim >= 0; position /= shape[dim--]) place[dim] = position % shape[dim];
  return place;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);
/// The strides that read a tensor of `shape` and `strides` as one of the broadcast shape `to`.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& to);

/// 0, 1, ..., rank - 1.
Dims row_major_order(int64_t rank);
/// The dimensions from the largest stride to the smallest. Those of size 1 keep their place.
Dims memory_order(const Shape& shape, const Strides& strides);
/// Gapless strides in which the dimensions of `order` go from outermost to innermost.
Strides dense_strides(const Shape& shape, const Dims& order);
Strides contiguous_strides(const Shape& shape);

/// Whether two sets of strides address the same elements: those of size-1 dimensions do not matter.
bool same_layout(const Shape& shape, const Strides& a, const Strides& b);
/// Whether several positions share one element through a stride of 0.
bool is_expanded(const Shape& shape, const Strides& strides);
/// The strides that show the same elements under `new_shape`, if there are any.
std::optional<Strides> reshaped_strides(const Shape& shape, const Strides& strides, const Shape& new_shape);

}  // namespace ebb::detail
