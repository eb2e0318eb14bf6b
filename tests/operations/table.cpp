#include "operations/table.hpp"

#include <ebb/ebb.hpp>

namespace ebb::test {
namespace {

Input real(const Shape& shape) { return {shape}; }
Input positive(const Shape& shape) { return {shape, Input::Kind::positive}; }
Input index(const Shape& shape, int64_t limit) { return {shape, Input::Kind::index, limit}; }
Input mask(const Shape& shape) { return {shape, Input::Kind::mask}; }

constexpr auto kFloats = Operation::Dtypes::floats;

#define OP(...)                                                                                       \
  [](const Tensor& a, [[maybe_unused]] const Tensor& b, [[maybe_unused]] const Tensor& c) -> Tensor { \
    return __VA_ARGS__;                                                                               \
  }

// clang-format off
std::vector<Operation> views() {
  return {
    {"reshape", {real({N, 4})}, "a.reshape(2, -1, 2)", OP(a.reshape({2, -1, 2}))},
    {"reshape_transposed", {real({N, 4})}, "a.T.reshape(2, 2 * len(a))", OP(a.transpose(0, 1).reshape({2, 2 * a.size(0)}))},
    {"flatten", {real({2, N, 2})}, "a.flatten(1)", OP(a.flatten(1))},
    {"flatten_scalar", {real({})}, "a.flatten()", OP(a.flatten())},
    {"squeeze", {real({1, N, 1, 2})}, "a.squeeze()", OP(a.squeeze())},
    {"squeeze_dims", {real({1, N, 1})}, "a.squeeze((1, -1))", OP(a.squeeze({1, -1}))},
    {"unsqueeze", {real({N, 2})}, "a.unsqueeze(-2)", OP(a.unsqueeze(-2))},
    {"transpose", {real({2, N, 4})}, "a.transpose(0, -1)", OP(a.transpose(0, -1))},
    {"permute", {real({2, N, 4})}, "a.permute(1, -1, 0)", OP(a.permute({1, -1, 0}))},
    {"expand", {real({N, 1})}, "a.expand(2, -1, 2)", OP(a.expand({2, -1, 2}))},
    {"slice", {real({N, 7})}, "a[:, -6:-1:2]", OP(a.slice(1, -6, -1, 2))},
    {"slice_clamped", {real({N, 2})}, "a[1:100]", OP(a.slice(0, 1, 100))},
    {"slice_backwards", {real({4})}, "a[3:1]", OP(a.slice(0, 3, 1))},
    {"select", {real({2, N})}, "a[:, -1]", OP(a.select(1, -1))},
    {"subscript", {real({N, 2})}, "a[0][1]", OP(a[0][1])},
    {"clone", {real({N, 2})}, "a.clone()", OP(a.clone())},
    {"contiguous", {real({N, 2})}, "a.T.contiguous()", OP(a.transpose(0, 1).contiguous())},
    {"cat", {real({N, 2}), real({2, 2})}, "torch.cat([a, b, a])", OP(cat({a, b, a}))},
    {"cat_last", {real({2, N}), real({2, 1})}, "torch.cat([a, b], -1)", OP(cat({a, b}, -1))},
    {"cat_empty_vector", {real({0}), real({2, 2})}, "torch.cat([a, b], 1)", OP(cat({a, b}, 1))},
    {"stack", {real({N, 2}), real({N, 2})}, "torch.stack([a, b], -2)", OP(stack({a, b}, -2))},
    {"stack_scalars", {real({}), real({})}, "torch.stack([a, b])", OP(stack({a, b}))},
    {"gather", {real({4, 3}), index({N, 5}, 3)}, "torch.gather(a, 1, b)", OP(gather(a, 1, b))},
    {"gather_first", {real({3, 2, 3}), index({N, 2, 2}, 3)}, "torch.gather(a, 0, b)", OP(gather(a, 0, b))},
    {"index_select", {real({2, 4}), index({N}, 2)}, "torch.index_select(a, 0, b)", OP(index_select(a, 0, b))},
    {"index_select_last", {real({N, 3}), index({5}, 3)}, "torch.index_select(a, -1, b)", OP(index_select(a, -1, b))},
  };
}

std::vector<Operation> elementwise() {
  return {
    {"neg", {real({N, 3})}, "-a", OP(-a)},
    {"abs", {real({N, 3})}, "a.abs()", OP(abs(a))},
    {"sign", {real({N, 3})}, "a.sign()", OP(sign(a))},
    {"relu", {real({N, 3})}, "a.relu()", OP(relu(a))},
    {"exp", {real({N, 3})}, "a.exp()", OP(exp(a))},
    {"log", {positive({N, 3})}, "a.log()", OP(log(a))},
    {"sqrt", {positive({N, 3})}, "a.sqrt()", OP(sqrt(a))},
    {"tanh", {real({N, 3})}, "a.tanh()", OP(tanh(a))},
    {"sigmoid", {real({N, 3})}, "a.sigmoid()", OP(sigmoid(a))},
    {"add", {real({N, 3}), real({N, 3})}, "a + b", OP(a + b)},
    {"add_broadcast", {real({N, 1}), real({2})}, "a + b", OP(a + b)},
    {"add_number", {real({N})}, "a + 1.5", OP(a + 1.5)},
    {"sub", {real({N, 3}), real({3})}, "a - b", OP(a - b)},
    {"sub_from_number", {real({N})}, "2 - a", OP(2 - a)},
    {"mul", {real({2, 1, 2}), real({N, 1})}, "a * b", OP(a * b)},
    {"mul_scalar_tensor", {real({N, 2}), real({})}, "a * b", OP(a * b)},
    {"mul_number", {real({N})}, "3 * a", OP(3 * a)},
    {"mul_itself", {real({N})}, "a * a", OP(a * a)},
    {"div", {real({N, 1}), real({2})}, "a / b", OP(a / b)},
    {"div_by_number", {real({N})}, "a / 4", OP(a / 4)},
    {"div_number", {real({N})}, "4 / a", OP(4 / a)},
    {"pow", {positive({N, 2}), real({2})}, "a ** b", OP(pow(a, b)), kFloats},
    {"pow_whole", {real({N, 2})}, "a ** 3", OP(pow(a, 3))},
    {"pow_square", {real({N, 2})}, "a ** 2", OP(pow(a, 2))},
    {"pow_zero", {real({N, 2})}, "a ** 0", OP(pow(a, 0))},
    {"pow_root", {positive({N, 2})}, "a ** 0.5", OP(pow(a, 0.5))},
    {"pow_negative", {real({N, 2})}, "a ** -1", OP(pow(a, -1))},
    {"pow_of_number", {real({N, 2})}, "2 ** a", OP(pow(2, a))},
    {"eq", {real({N, 1}), real({4})}, "a == b", OP(a == b)},
    {"ne", {real({N, 1}), real({4})}, "a != b", OP(a != b)},
    {"lt", {real({N, 1}), real({4})}, "a < b", OP(a < b)},
    {"le", {real({N, 1}), real({4})}, "a <= b", OP(a <= b)},
    {"gt", {real({N, 4})}, "a > 1", OP(a > 1)},
    {"ge", {real({N, 4})}, "1 >= a", OP(1 >= a)},
    {"where", {mask({N, 2}), real({N, 1}), real({2})}, "torch.where(a, b, c)", OP(where(a, b, c))},
    {"where_number", {mask({N, 2}), real({2})}, "torch.where(a, 2, b)", OP(where(a, 2, b))},
  };
}

std::vector<Operation> reductions() {
  return {
    {"sum", {real({N, 4})}, "a.sum()", OP(sum(a))},
    {"sum_dim", {real({N, 9})}, "a.sum(0)", OP(sum(a, 0))},
    {"sum_dims", {real({2, N, 4})}, "a.sum((0, -1), keepdim=True)", OP(sum(a, {0, -1}, {.keepdim = true}))},
    {"sum_scalar", {real({})}, "a.sum(0)", OP(sum(a, 0))},
    {"mean", {real({N, 4})}, "a.mean()", OP(mean(a))},
    {"mean_dims", {real({2, N, 4})}, "a.mean((1, 2))", OP(mean(a, {1, 2}))},
    {"max", {real({N, 4})}, "a.max()", OP(max(a))},
    {"min", {real({N, 4})}, "a.min()", OP(min(a))},
    {"max_values", {real({N, 4})}, "a.max(1).values", OP(max(a, 1).values)},
    {"max_indices", {real({N, 4})}, "a.max(0).indices", OP(max(a, 0).indices)},
    {"min_values", {real({N, 4})}, "a.min(0, keepdim=True).values", OP(min(a, 0, {.keepdim = true}).values)},
    {"amax", {real({2, N, 4})}, "a.amax((0, 2))", OP(amax(a, {0, 2}))},
    {"amin", {real({2, N, 4})}, "a.amin(1, keepdim=True)", OP(amin(a, 1, {.keepdim = true}))},
    {"argmax", {real({N, 4})}, "a.double().argmax()", OP(argmax(a))},
    {"argmax_dims", {real({2, N, 4})}, "a.double().flatten(1).argmax(1)", OP(argmax(a, {1, 2}))},
    {"argmin", {real({N, 4})}, "a.double().argmin(-1, keepdim=True)", OP(argmin(a, -1, {.keepdim = true}))},
    {"asum", {real({N})}, "a.abs().sum()", OP(asum(a))},
    {"softmax", {real({N, 5})}, "a.softmax(-1)", OP(softmax(a, -1))},
    {"softmax_inner", {real({2, N, 2})}, "a.softmax(1)", OP(softmax(a, 1)), kFloats},
    {"softmax_scalar", {real({})}, "a.softmax(0)", OP(softmax(a, 0))},
    {"log_softmax", {real({N, 9})}, "a.log_softmax(1)", OP(log_softmax(a, 1))},
    {"log_softmax_first", {real({N, 2})}, "a.log_softmax(0)", OP(log_softmax(a, 0))},
  };
}

std::vector<Operation> products() {
  return {
    {"matmul", {real({N, 4}), real({4, 2})}, "a @ b", OP(matmul(a, b))},
    {"matmul_depth", {real({2, N}), real({N, 4})}, "a @ b", OP(matmul(a, b))},
    {"matmul_vectors", {real({N}), real({N})}, "a @ b", OP(matmul(a, b))},
    {"matmul_matrix_vector", {real({2, N}), real({N})}, "a @ b", OP(matmul(a, b))},
    {"matmul_vector_matrix", {real({2}), real({2, N})}, "a @ b", OP(matmul(a, b))},
    {"matmul_batch_matrix", {real({N, 2, 3}), real({3, 2})}, "a @ b", OP(matmul(a, b))},
    {"matmul_matrix_batch", {real({2, 3}), real({N, 3, 2})}, "a @ b", OP(matmul(a, b))},
    {"matmul_batch_vector", {real({N, 2, 3}), real({3})}, "a @ b", OP(matmul(a, b))},
    {"matmul_vector_batch", {real({3}), real({N, 3, 2})}, "a @ b", OP(matmul(a, b))},
    {"matmul_broadcast", {real({2, 1, 2, 3}), real({N, 3, 2})}, "a @ b", OP(matmul(a, b))},
    {"dot", {real({N}), real({N})}, "torch.dot(a, b)", OP(dot(a, b))},
    {"outer", {real({N}), real({2})}, "torch.outer(a, b)", OP(outer(a, b))},
    {"addmm", {real({4}), real({2, N}), real({N, 4})}, "torch.addmm(a, b, c, beta=2, alpha=3)",
     OP(addmm(a, b, c, {.beta = 2, .alpha = 3}))},
    {"addmm_column", {real({N, 1}), real({N, 2}), real({2, 9})}, "torch.addmm(a, b, c, beta=-0.5, alpha=0.25)",
     OP(addmm(a, b, c, {.beta = -0.5, .alpha = 0.25})), kFloats},
    {"addmm_no_beta", {real({}), real({2, N}), real({N, 2})}, "torch.addmm(a, b, c, beta=0)", OP(addmm(a, b, c, {.beta = 0}))},
    {"addmv", {real({2}), real({2, N}), real({N})}, "torch.addmv(a, b, c, beta=2, alpha=3)",
     OP(addmv(a, b, c, {.beta = 2, .alpha = 3}))},
    {"addr", {real({2}), real({N}), real({2})}, "torch.addr(a, b, c, beta=2, alpha=-0.5)",
     OP(addr(a, b, c, {.beta = 2, .alpha = -0.5})), kFloats},
    {"baddbmm", {real({2, 1}), real({N, 2, 3}), real({N, 3, 2})}, "torch.baddbmm(a, b, c, beta=2, alpha=3)",
     OP(baddbmm(a, b, c, {.beta = 2, .alpha = 3}))},
    {"addbmm", {real({2}), real({N, 2, 3}), real({N, 3, 2})}, "torch.addbmm(a, b, c, beta=2, alpha=3)",
     OP(addbmm(a, b, c, {.beta = 2, .alpha = 3}))},
  };
}

std::vector<Operation> layers() {
  using namespace nn;
  return {
    {"linear", {real({N, 4}), real({2, 4}), real({2})}, "F.linear(a, b, c)", OP(linear(a, b, c))},
    {"linear_sequence", {real({2, N, 3}), real({2, 3})}, "F.linear(a, b)", OP(linear(a, b))},
    {"linear_vector", {real({N}), real({2, N}), real({2})}, "F.linear(a, b, c)", OP(linear(a, b, c))},
    {"conv2d", {real({N, 2, 4, 3}), real({3, 2, 2, 2}), real({3})}, "F.conv2d(a, b, c)", OP(conv2d(a, b, c)), kFloats},
    {"conv2d_strided", {real({2, 1, 5, 6}), real({2, 1, 3, 2})}, "F.conv2d(a, b, stride=(2, 3), padding=(1, 2))",
     OP(conv2d(a, b, {}, {.stride = {2, 3}, .padding = {1, 2}})), kFloats},
    {"conv2d_grouped", {real({1, 4, 4, 4}), real({6, 2, 2, 2}), real({6})}, "F.conv2d(a, b, c, dilation=2, groups=2)",
     OP(conv2d(a, b, c, {.dilation = 2, .groups = 2})), kFloats},
    {"conv2d_one_image", {real({2, 3, 3}), real({2, 2, 1, 1}), real({2})}, "F.conv2d(a, b, c, padding=1)",
     OP(conv2d(a, b, c, {.padding = 1})), kFloats},
    {"max_pool2d", {real({N, 2, 4, 5})}, "F.max_pool2d(a, 2)", OP(max_pool2d(a, 2)), kFloats},
    {"max_pool2d_overlapping", {real({1, 9, 2, 4})}, "F.max_pool2d(a, (1, 3), stride=1)",
     OP(max_pool2d(a, {1, 3}, {.stride = 1})), kFloats},
    {"max_pool2d_ceil", {real({2, 4, 5})}, "F.max_pool2d(a, (3, 2), stride=2, padding=1, ceil_mode=True)",
     OP(max_pool2d(a, {3, 2}, {.stride = 2, .padding = 1, .ceil_mode = true})), kFloats},
    {"max_pool2d_dilated", {real({1, 1, 5, 6})}, "F.max_pool2d(a, 2, stride=1, padding=1, dilation=(2, 3))",
     OP(max_pool2d(a, 2, {.stride = 1, .padding = 1, .dilation = {2, 3}})), kFloats},
    {"cross_entropy", {real({N, 5}), index({N}, 5)}, "F.cross_entropy(a, b)", OP(cross_entropy(a, b))},
    {"cross_entropy_ignore", {real({6, 3}), index({6}, 4)}, "F.cross_entropy(a, b, ignore_index=3)",
     OP(cross_entropy(a, b, {.ignore_index = 3}))},
    {"cross_entropy_sum", {real({N, 9}), index({N}, 9)}, "F.cross_entropy(a, b, reduction='sum')",
     OP(cross_entropy(a, b, {.reduction = Reduction::sum}))},
    {"cross_entropy_image", {real({N, 3, 2, 2}), index({N, 2, 2}, 3)}, "F.cross_entropy(a, b, reduction='none')",
     OP(cross_entropy(a, b, {.reduction = Reduction::none}))},
    {"cross_entropy_one_sample", {real({4}), index({}, 4)}, "F.cross_entropy(a, b)", OP(cross_entropy(a, b))},
    {"mse_loss", {real({N, 2}), real({N, 2})}, "F.mse_loss(a, b)", OP(mse_loss(a, b))},
    {"mse_loss_sum", {real({N}), real({N})}, "F.mse_loss(a, b, reduction='sum')", OP(mse_loss(a, b, {Reduction::sum}))},
    {"mse_loss_none", {real({N}), real({N})}, "F.mse_loss(a, b, reduction='none')", OP(mse_loss(a, b, {Reduction::none}))},
  };
}
// clang-format on

}  // namespace

const std::vector<Operation>& operations() {
  static const std::vector<Operation> table = [] {
    std::vector<Operation> rows;
    for (const auto& group : {views(), elementwise(), reductions(), products(), layers()}) {
      rows.insert(rows.end(), group.begin(), group.end());
    }
    return rows;
  }();
  return table;
}

}  // namespace ebb::test
