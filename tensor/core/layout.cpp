#include <algorithm>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ranges>
#include <utility>

namespace ebb::detail {

void check_shape(std::string_view op, const Shape& shape) {
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t size : shape) {
    check(size >= 0, op, "negative size in shape ", shape);
    const bool overflows = __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count);
    check(!overflows && count <= kMaxElements, op, "shape ", shape, " is too large");
  }
}

int64_t wrap_dim(std::string_view op, int64_t dim, const Shape& shape) {
  const int64_t rank = std::max<int64_t>(shape.size(), 1);
  check(dim >= -rank && dim < rank, op, "dimension ", dim, " is out of range for shape ", shape);
  return dim < 0 ? dim + rank : dim;
}

DimSet::DimSet(std::string_view op, const Dims& dims, const Shape& shape) : bits_(dims.empty() ? ~0U : 0U) {
  for (const int64_t dim : dims) {
    const int64_t wrapped = wrap_dim(op, dim, shape);
    check(!contains(wrapped), op, "dimension ", wrapped, " appears twice in ", dims);
    insert(wrapped);
  }
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (int64_t dim = -std::min(a.size(), b.size()); dim < 0; ++dim) {
    check(a[dim] == b[dim] || a[dim] == 1 || b[dim] == 1, op, "cannot broadcast ", a, " with ", b, ": ", a[dim],
          " != ", b[dim]);
    result[dim] = a[dim] == 1 ? b[dim] : a[dim];
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](int64_t size, int64_t target) { return size == target || size == 1; });
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& to) {
  Strides result = to;
  for (int64_t dim = -to.size(); dim < 0; ++dim) {
    result[dim] = dim >= -shape.size() && shape[dim] == to[dim] ? strides[dim] : 0;
  }
  return result;
}

Dims row_major_order(int64_t rank) {
  Dims order;
  for (int64_t dim = 0; dim < rank; ++dim) order.push_back(dim);
  return order;
}

Dims memory_order(const Shape& shape, const Strides& strides) {
  Dims order = row_major_order(shape.size());
  for (int64_t outer = 0; outer < order.size(); ++outer) {
    if (shape[outer] == 1) continue;
    for (int64_t inner = outer + 1; inner < order.size(); ++inner) {
      if (shape[inner] != 1 && strides[order[inner]] > strides[order[outer]]) std::swap(order[outer], order[inner]);
    }
  }
  return order;
}

Strides dense_strides(const Shape& shape, const Dims& order) {
  Strides strides = shape;
  int64_t stride = 1;
  for (const int64_t dim : std::views::reverse(order)) {
    int64_t& own = strides.begin()[dim];
    const int64_t size = std::exchange(own, stride);
    stride *= std::max<int64_t>(size, 1);
  }
  return strides;
}

Strides contiguous_strides(const Shape& shape) { return dense_strides(shape, row_major_order(shape.size())); }

bool same_layout(const Shape& shape, const Strides& a, const Strides& b) {
  for (int64_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] != 1 && a[dim] != b[dim]) return product(shape) == 0;
  }
  return true;
}

bool is_expanded(const Shape& shape, const Strides& strides) {
  for (int64_t dim = 0; dim < shape.size(); ++dim) {
    if (strides.begin()[dim] == 0 && shape.begin()[dim] > 1) return product(shape) != 0;
  }
  return false;
}

std::optional<Strides> reshaped_strides(const Shape& shape, const Strides& strides, const Shape& new_shape) {
  if (product(shape) == 0) return contiguous_strides(new_shape);
  // From the innermost dimension out, each new one takes its elements from an evenly spaced run of old ones.
  Strides result = new_shape;
  int64_t old_dim = shape.size();
  int64_t run_size = 1;
  int64_t run_stride = 1;
  for (int64_t dim = new_shape.size() - 1; dim >= 0; --dim) {
    while (run_size % new_shape[dim] != 0) {
      if (shape[--old_dim] == 1) continue;
      if (run_size == 1) run_stride = strides[old_dim];
      if (strides[old_dim] != run_size * run_stride) return std::nullopt;
      run_size *= shape[old_dim];
    }
    result[dim] = run_stride;
    run_stride *= new_shape[dim];
    run_size /= new_shape[dim];
  }
  return result;
}

}  // namespace ebb::detail
