#include <algorithm>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/histogram.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <ebb/tensor/sets.hpp>
#include <ebb/tensor/sorting.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb {

using namespace detail;

namespace {

/// A binary search for all values at once.
Tensor search_composed(const Tensor& sorted, const Tensor& values, bool right) {
  const bool may_have_nan = is_floating_point(values.dtype());
  const Tensor is_nan = may_have_nan ? isnan(values) : Tensor();
  const auto is_passed = [&](const Tensor& probe) {
    Tensor passed = right ? probe <= values : probe < values;
    if (!may_have_nan) return passed;
    return passed | (right ? is_nan : is_nan & ~isnan(probe));
  };
  Tensor base = zeros(values.shape(), {DType::i64, values.device()});
  if (sorted.size(-1) == 0) return base;
  for (int64_t length = sorted.size(-1); length > 1; length -= length / 2)
    base = where(is_passed(gather(sorted.slice(-1, length / 2 - 1), -1, base)), base + length / 2, base);
  return base + is_passed(gather(sorted, -1, base));
}

Tensor search(const Tensor& sorted, const Tensor& values, bool right) {
  if (!is_supported(SortedSearch{right}, {sorted, values})) return search_composed(sorted, values, right);
  const auto rows = [](const Tensor& x) { return (x.dim() > 1 ? x.flatten(0, -2) : x.unsqueeze(0)).contiguous(); };
  Tensor counts = allocate(values.shape(), DType::i64, values.device());
  dispatch(SortedSearch{right}, {rows(sorted), rows(values)}, {rows(counts)});
  return counts;
}

/// The rows of a matrix in dictionary order, and whether each of those differs from the one before it.
struct SortedRows {
  explicit SortedRows(const Tensor& rows)
      : order(rows.size(1) > 0 ? argsort(rows.select(1, -1)) : arange(rows.size(0), {.device = rows.device()})) {
    for (int64_t column = rows.size(1) - 2; column >= 0; --column)
      order = index_select(order, 0, argsort(index_select(rows.select(1, column), 0, order)));
    const Tensor sorted = index_select(rows, 0, order);
    is_new = ones_like(order, {DType::boolean});
    is_new.slice(0, 1) = any(sorted.slice(0, 1) != sorted.slice(0, 0, -1), 1);
  }

  Tensor first_of_each() const { return masked_select(order, is_new); }

  Tensor order, is_new;
};

struct Slices {
  Slices(const Tensor& input, const UniqueOptions& options)
      : source(options.dim && input.dim() > 0 ? input : input.flatten()),
        dim(wrap_dim("unique", options.dim.value_or(0), source.shape())) {}

  Tensor rows() const {
    Dims order = row_major_order(source.dim());
    order.erase(dim);
    order.insert(0, dim);
    return source.dim() == 1 ? source.detach().unsqueeze(1) : source.detach().permute(order).flatten(1);
  }

  Tensor source;
  int64_t dim;
};

}  // namespace

Tensor searchsorted(const Tensor& sorted_sequence, const Operand& values, const SearchsortedOptions& options) {
  check(sorted_sequence.dim() > 0, "searchsorted", "a tensor of shape [] is no sequence");
  const Tensor& given = values.tensor();
  // Integers stay wide, so that a value past the sequence's range does not wrap around.
  DType dtype = result_dtype(std::array<Operand, 2>{sorted_sequence, values});
  check_ordered("searchsorted", dtype);
  const bool are_alike = given.defined() && given.dtype() == sorted_sequence.dtype();
  if (is_integral(sorted_sequence.dtype()) && !are_alike)
    dtype = is_integral(dtype) ? DType::i64 : widest_float(sorted_sequence.device());
  const Tensor sorted = sorted_sequence.detach().to(dtype);
  const Tensor sought =
      given.defined() ? given.detach().to(dtype) : full({}, values.number(), {dtype, sorted.device()});
  if (sorted.dim() == 1) return search(sorted, sought.flatten(), options.right).reshape(sought.shape());
  check(sorted.dim() == sought.dim() &&
            std::equal(sorted.shape().begin(), sorted.shape().end() - 1, sought.shape().begin()),
        "searchsorted", "the sequence ", sorted.shape(), " and the values ", sought.shape(),
        " may differ only in their last dimension");
  return search(sorted, sought, options.right);
}

Tensor isin(const Tensor& elements, const Tensor& test_elements) {
  if (test_elements.numel() == 0) return zeros_like(elements, {DType::boolean});
  const DType dtype = promote_types(elements.dtype(), test_elements.dtype());
  const Tensor sorted = sort(test_elements.detach().to(dtype).flatten()).values;
  const Tensor sought = elements.detach().to(dtype).flatten();
  const Tensor nearest = search(sorted.slice(0, 0, -1), sought, false);
  return (index_select(sorted, 0, nearest) == sought).reshape(elements.shape());
}

Tensor unique(const Tensor& input, const UniqueOptions& options) {
  if (!options.dim && (input.dtype() == DType::u8 || input.dtype() == DType::boolean))
    return nonzero(bincount(input.flatten())).flatten().to(input.dtype());
  const Slices slices(input, options);
  return index_select(slices.source, slices.dim, SortedRows(slices.rows()).first_of_each());
}

UniqueResult unique_all(const Tensor& input, const UniqueOptions& options) {
  const Slices slices(input, options);
  const SortedRows sorted(slices.rows());
  const Tensor indices = sorted.first_of_each();
  const Tensor groups = cumsum(sorted.is_new, 0) - 1;
  const Tensor inverse = scatter(groups, 0, sorted.order, groups);
  return {index_select(slices.source, slices.dim, indices), indices,
          options.dim ? inverse : inverse.reshape(input.shape()), scatter_add(zeros_like(indices), 0, groups, 1)};
}

Tensor union1d(const Tensor& input, const Tensor& other) { return unique(cat({input.flatten(), other.flatten()})); }

Tensor intersect1d(const Tensor& input, const Tensor& other) {
  const Tensor values = unique(input.to(promote_types(input.dtype(), other.dtype())));
  return masked_select(values, isin(values, other));
}

Tensor setdiff1d(const Tensor& input, const Tensor& other) {
  const Tensor values = unique(input);
  return masked_select(values, ~isin(values, other));
}

}  // namespace ebb
