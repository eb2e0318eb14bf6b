#include "operations/rows.hpp"

namespace ebb::test {

// clang-format off
std::vector<Operation> subscript_rows() {
  using namespace indexing;
  return {
    {"index_basic", {real({N, 2, 5})}, "a[None, ..., -1, 1::2, None]", OP(a.index({None, Ellipsis, -1, Slice(1, None, 2), None}))},
    {"index_rows", {real({4, 2}), index({N, 2}, 8)}, "a[b - 4]", OP(a[b - 4])},
    {"index_columns", {real({N, 4}), index({5}, 4)}, "a[..., b]", OP(a.index({Ellipsis, b}))},
    {"index_pairs", {real({2, 3, 4}), index({N, 1}, 6), index({2}, 4)}, "a[:, b - 3, c]", OP(a.index({Slice(), b - 3, c}))},
    {"index_apart", {real({2, 3, 2, 4}), index({N}, 3), index({N}, 4)}, "a[:, b, :, c]", OP(a.index({Slice(), b, Slice(), c}))},
    {"index_after_integer", {real({2, 3, 4}), index({N}, 4)}, "a[1, :, b]", OP(a.index({1, Slice(), b}))},
    {"index_number_tensor", {real({2, 3, 4}), index({}, 2), index({N}, 4)}, "a[b, :, c]", OP(a.index({b, Slice(), c}))},
    {"index_mask", {real({N, 2, 3}), mask({N, 2})}, "a[b]", OP(a[b]), kAll, true},
    {"index_mask_and_rows", {real({3, 2, 4}), mask({3}), index({2, 1}, 4)}, "a[b, None, :, c]",
     OP(a.index({b, None, Slice(), c})), kAll, true},
    {"index_truth", {real({N, 2}), mask({})}, "a[:, b]", OP(a.index({Slice(), b})), kAll, true},
    {"index_copy", {real({2, 4}), real({2, 2})}, "a.index_copy(1, torch.tensor([3, 0]), b)",
     OP(index_copy(a, 1, tensor({3, 0}, {.device = a.device()}), b))},
    {"index_fill_negative", {real({4, 2}), index({N}, 4)}, "a.index_fill(0, b - 4, 1)", OP(index_fill(a, 0, b - 4, 1))},

    {"add_in_place", {real({N, 3}), real({3})}, "y += b", WRITES(y += b)},
    {"sub_in_slice", {real({N, 4}), real({2})}, "y[..., 1::2] -= b", WRITES(y.index({Ellipsis, Slice(1, None, 2)}) -= b)},
    {"mul_in_place", {real({N, 3}), real({N, 1})}, "y *= b; y *= 2", WRITES(y *= b; y *= 2), kFloats},
    {"mul_in_place_by_part", {real({2, N})}, "y *= y[0].clone()", WRITES(y *= y[0]), kFloats},
    {"div_in_row", {real({2, N}), real({N})}, "y[1] /= b", WRITES(y[1] /= b)},
    {"copy_in_place", {real({N, 3}), real({3})}, "y[...] = b", WRITES(y.index_put_({Ellipsis}, b))},
    {"fill_diagonal", {real({N, 4})}, "y.diagonal(1)[...] = 1", WRITES(diagonal(y, 1) = 1)},
    {"copy_overlapping", {real({4, N})}, "y[1:] = y[:-1].clone()", WRITES(y.slice(0, 1) = y.slice(0, 0, -1))},
    {"earlier_view", {real({2, N}), real({N})}, "v = y[None].expand(2, *y.shape); y[0] += b; y = v * 1",
     WRITES(Shape twice = y.shape(); twice.insert(0, 2); const Tensor v = y.unsqueeze(0).expand(twice); y[0] += b; y = v * 1)},
    {"fill_plain_tensor", {real({3, N}), real({N})}, "y = torch.zeros_like(a); v = y[-1]; y[0] = a[0] * b; y[-1] = y[0] + a[-1]; y = y + v",
     WRITES(y = zeros_like(a); const Tensor v = y[-1]; y[0] = a[0] * b; y[-1] = y[0] + a[-1]; y = y + v), kFloats},
    {"index_put_mask", {real({N, 2, 3}), mask({2})}, "y[:, b] = 1", WRITES(y.index_put_({Slice(), b}, 1))},
    {"index_put_mask_values", {real({N, 2}), mask({N}), real({2})}, "y[b] = c", WRITES(y[b] = c), kAll, true},
    {"index_put_rows", {real({4, N}), real({2, 1})}, "y[torch.tensor([-1, 1])] = b", WRITES(y[tensor({-1, 1})] = b)},
    {"index_put_apart", {real({3, N, 4}), real({N})}, "y[torch.tensor([0, 2]), :, torch.tensor([[1], [-1]])] = b",
     WRITES(y.index_put_({tensor({0, 2}), Slice(), tensor({{1}, {-1}})}, b))},
    {"index_put_in_slice", {real({2, 6}), real({2})}, "y[:, ::2][:, torch.tensor([2, 0])] = b",
     WRITES(y.slice(1, 0, {}, 2).index_put_({Slice(), tensor({2, 0})}, b))},
    {"index_put_accumulate", {real({2, 3}), index({N}, 2), real({N, 1})}, "a.clone().index_put_((b,), c, accumulate=True)",
     WRITES(y.index_put_({b}, c, {.accumulate = true}))},
    {"index_mul_in_place", {real({4, 2}), real({2})}, "y[torch.tensor([3, 1])] *= b", WRITES(y[tensor({3, 1})] *= b), kFloats},
    {"index_copy_in_place", {real({2, 4}), real({2, 2})}, "a.clone().index_copy_(1, torch.tensor([3, 0]), b)",
     WRITES(y.index_copy_(1, tensor({3, 0}, {.device = a.device()}), b))},
    {"index_add_in_place", {real({3, 2}), index({N}, 2), real({3, N})}, "a.clone().index_add_(1, b, c, alpha=2)",
     WRITES(y.index_add_(1, b, c, {.alpha = 2})), kFloats},
    {"index_fill_in_place", {real({2, 4, 2}), index({N}, 4)}, "y[1] = y[1].index_fill(0, b - 4, 1)", WRITES(y[1].index_fill_(0, b - 4, 1))},
    {"scatter_in_place", {real({N, 4}), index({N, 1}, 4), real({3, 2})}, "a.clone().scatter_(1, b, c[:len(b), :1])", WRITES(y.scatter_(1, b, c))},
    {"scatter_add_in_place", {real({2, 4}), index({N, 3}, 2), real({N, 3})}, "a.clone().scatter_add_(0, b, c)", WRITES(y.scatter_add_(0, b, c))},
    {"masked_fill_in_place", {real({N, 3}), mask({3})}, "a.clone().masked_fill_(b, 1.0)", WRITES(y.masked_fill_(b, 1.0))},
  };
}
// clang-format on

}  // namespace ebb::test
