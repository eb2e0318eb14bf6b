#include "benchmarks/operation_cases.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <sstream>

#include "operations/rows.hpp"

namespace benchmarks {
namespace {

using namespace ebb;
using namespace ebb::test;

constexpr int64_t kElements = 1'000'000;

Tensor sum_of_lookups(const Tensor& table, const Tensor& ids) {
  Tensor total = nn::embedding(ids[0], table);
  for (int64_t i = 1; i < ids.size(0); ++i) total = total + nn::embedding(ids[i], table);
  return total;
}

// clang-format off

/// For the rows whose sizes cannot all grow alike, because their code or their meaning fixes some.
std::map<std::string, std::vector<Input>> given_sizes() {
  const Input images = real({16, 64, 32, 32}), volumes = real({2, 32, 24, 24, 24}), signals = real({16, 64, 1000});
  const Input matrix = real({1000, 1000});
  const std::vector<std::pair<std::string, std::vector<Input>>> groups{
    {"reshape reshape_transposed unflatten glu", {matrix}},
    {"pad_reflect pad_replicate pad_circular", {real({64, 128, 128})}},
    {"one_hot", {index({500, 500}, 3)}},
    {"interleave_counts", {matrix, index({1000}, 3)}},
    {"bitwise_and bitwise_or bitwise_xor bitwise_not left_shift right_shift", {index({1000, 1000}, 200), index({1000}, 9)}},
    {"split_sizes", {real({200'000, 5})}},
    {"scatter scatter_in_place", {matrix, index({1000, 1}, 1000), matrix}},
    {"index_rows", {real({10'000, 256}), index({64, 64}, 10'000)}},
    {"index_pairs", {real({100, 100, 100}), index({100, 1}, 100), index({100}, 100)}},
    {"index_mask_and_rows", {real({100, 100, 100}), mask({100}), index({2, 1}, 100)}},
    {"index_copy index_copy_in_place", {matrix, real({1000, 2})}},
    {"index_put_rows", {matrix, real({2, 1})}},
    {"index_put_apart", {real({100, 100, 100}), real({100})}},
    {"index_put_in_slice", {matrix, real({2})}},
    {"conv2d conv2d_same", {images, real({64, 64, 3, 3}), real({64})}},
    {"conv2d_strided", {images, real({64, 64, 3, 3})}},
    {"conv2d_grouped", {images, real({64, 32, 3, 3}), real({64})}},
    {"conv2d_one_image", {real({64, 128, 128}), real({64, 64, 1, 1}), real({64})}},
    {"conv1d", {signals, real({64, 32, 5}), real({64})}},
    {"conv_transpose1d", {signals, real({64, 32, 4}), real({64})}},
    {"conv_transpose2d", {images, real({64, 32, 4, 4}), real({32})}},
    {"conv_transpose2d_grouped", {images, real({64, 32, 3, 3})}},
    {"conv3d", {volumes, real({32, 16, 3, 3, 3}), real({32})}},
    {"conv3d_unbatched", {real({32, 32, 32, 32}), real({32, 32, 3, 3, 3})}},
    {"conv_transpose3d", {real({2, 32, 16, 16, 16}), real({32, 16, 3, 3, 3}), real({32})}},
    {"conv_transpose3d_doubling", {real({64, 16, 16, 16}), real({64, 32, 2, 2, 2})}},
    {"max_pool2d max_pool2d_overlapping max_pool2d_ceil max_pool2d_dilated avg_pool2d avg_pool2d_ceil "
     "adaptive_avg_pool2d adaptive_max_pool2d upsample_nearest upsample_bilinear pixel_shuffle pixel_unshuffle unfold", {images}},
    {"max_pool1d avg_pool1d adaptive_avg_pool1d adaptive_max_pool1d", {signals}},
    {"max_pool3d avg_pool3d adaptive_avg_pool3d adaptive_max_pool3d", {volumes}},
    {"batch_norm group_norm instance_norm", {images, real({64}), real({64})}},
    {"batch_norm_running", {images, index({64}, 3), real({64})}},
    {"linear_quantized", {real({250'000, 4}), real({2})}},
    {"prelu", {images, real({64})}},
    {"embedding", {real({30'000, 256}), index({32, 128}, 30'000)}},
    {"embedding_bag", {real({30'000, 128}), index({256, 32}, 30'000)}},
    {"attention attention_causal", {real({32, 256, 64}), real({32, 256, 64}), real({32, 256, 64})}},
    {"attention_after_cache", {real({32, 64, 64}), real({32, 512, 64}), real({32, 512, 64})}},
    {"attention_grouped", {real({4, 8, 256, 64}), real({4, 2, 256, 64}), real({4, 2, 256, 64})}},
    {"attention_masked", {real({4, 8, 256, 64}), real({4, 8, 256, 64}), mask({256, 256})}},
    {"attention_biased", {real({4, 8, 256, 64}), real({4, 8, 256, 64}), real({256, 256})}},
    {"rotary", {real({32, 512, 64})}},
    {"rotary_interleaved", {real({32, 512, 64}), index({512}, 2000)}},
    {"grid_sample grid_sample_nearest grid_sample_bicubic", {real({16, 16, 64, 64}), real({16, 64, 64, 2})}},
    {"grid_sample_volume", {real({2, 8, 32, 32, 32}), real({2, 32, 32, 32, 3})}},
    {"cross_entropy_ignore", {matrix, index({1000}, 1000)}},
    {"cross_entropy_image", {real({8, 21, 80, 80}), index({8, 80, 80}, 21)}},
    {"cross_entropy_weighted", {matrix, index({1000}, 1000), index({1000}, 5)}},
    {"linear_cross_entropy linear_cross_entropy_rows linear_cross_entropy_sum", {real({256, 256}), real({4000, 256}), index({256}, 4000)}},
    {"nll_loss_weighted", {real({8, 21, 6400}), index({8, 6400}, 21), index({21}, 5)}},
    {"cosine_embedding_loss", {matrix, matrix, index({1000}, 2)}},
    {"cosine_similarity", {real({1000, 1, 128}), real({10, 128})}},
    {"categorical_log_prob", {matrix, index({2, 1000}, 1000)}},
    {"cdist", {real({2, 500, 64}), real({500, 64})}},
    {"cdist_many", {real({1000, 64}), positive({1000, 64})}},
    {"quantile_of_tensor", {matrix, positive({3})}},
    {"convolve correlate", {real({kElements}), real({63})}},
    {"fft irfft", {real({1024, 1024}), real({1024, 1024})}},
  };
  std::map<std::string, std::vector<Input>> sizes;
  for (const auto& [names, inputs] : groups) {
    std::istringstream words(names);
    for (std::string name; words >> name;) sizes[name] = inputs;
  }
  return sizes;
}

/// These take the place of the row of their name, whose code has a size in it or whose expression is not PyTorch's
/// quickest. The rest are further cases.
std::vector<Operation> written_cases() {
  using namespace nn;
  const Input images = real({16, 64, 32, 32}), matrix = real({1000, 1000});
  const Input table = real({30'000, 128}), bagged = index({8192}, 30'000);
  return {
    {"argmax", {matrix}, "a.argmax()", OP(argmax(a))},
    {"argmax_dims", {real({100, 100, 100})}, "a.flatten(1, 2).argmax(1)", OP(argmax(a, {1, 2}))},
    {"argmin", {matrix}, "a.argmin(-1, keepdim=True)", OP(argmin(a, -1, {.keepdim = true}))},
    {"topk", {matrix}, "a.topk(10).values", OP(topk(a, 10).values)},
    {"topk_smallest", {matrix}, "a.topk(100, 0, False).values", OP(topk(a, 100, 0, {.largest = false}).values)},
    {"median_indices", {matrix}, "a.median(0).values", OP(median(a, 0).values)},
    {"unique", {matrix}, "a.detach().unique()", OP(unique(a.detach()))},
    {"searchsorted", {real({10'000}), matrix}, "torch.searchsorted(a.sort().values, b)", OP(searchsorted(sort(a).values, b))},
    {"searchsorted_right", {matrix, matrix}, "torch.searchsorted(a.sort().values, b, right=True)",
     OP(searchsorted(sort(a).values, b, {.right = true}))},
    {"isin", {matrix, real({1000})}, "torch.isin(a, b)", OP(isin(a, b))},
    {"bincount", {index({kElements}, 1000), real({kElements})}, "torch.bincount(a, b.detach())", OP(bincount(a, {b.detach()})), kFloats},
    {"hardsigmoid", {matrix}, "F.hardsigmoid(a)", OP(hardsigmoid(a)), kFloats},
    {"nan_to_num", {matrix}, "a.nan_to_num()", OP(nan_to_num(a)), kFloats},
    {"einsum_three", {real({256, 64}), real({64, 64, 64}), real({256, 64})}, "torch.einsum('bi,oij,bj->bo', a, b, c)",
     OP(einsum("bi,oij,bj->bo", {a, b, c})), kFloats},
    {"einsum_outer", {matrix, real(Shape{}), real({1000})}, "torch.einsum('ij,,k->ki', a, b, c)", OP(einsum("ij,,k->ki", {a, b, c})), kFloats},
    {"index_mul_in_place", {matrix, real({1000})}, "y[torch.arange(0, 1000, 2)] *= b", WRITES(y[arange(0, 1000, 2)] *= b), kFloats},
    {"layer_norm", {matrix, real({1000}), real({1000})}, "F.layer_norm(a, (1000,), b, c)", OP(layer_norm(a, 1000, b, c)), kFloats},
    {"rms_norm", {matrix, real({1000})}, "F.rms_norm(a, (1000,), b)", OP(rms_norm(a, 1000, b)), kFloats},
    {"upsample_linear", {real({16, 64, 500})}, "F.interpolate(a, 1000, mode='linear', align_corners=True)",
     OP(interpolate(a, {1000, {}, InterpolateMode::linear, true})), kFloats},
    {"upsample_bicubic", {real({16, 3, 100, 100})}, "F.interpolate(a, (160, 160), mode='bicubic')",
     OP(interpolate(a, {{160, 160}, {}, InterpolateMode::bicubic})), kFloats},
    {"upsample_trilinear", {real({2, 16, 16, 16, 16})}, "F.interpolate(a, (32, 32, 32), mode='trilinear', align_corners=True)",
     OP(interpolate(a, {{32, 32, 32}, {}, InterpolateMode::trilinear, true})), kFloats},
    {"affine_grid", {real({32, 2, 3})}, "F.affine_grid(a, (32, 1, 128, 128), False)", OP(affine_grid(a, {32, 1, 128, 128})), kFloats},
    {"affine_grid_volume", {real({4, 3, 4})}, "F.affine_grid(a, (4, 1, 40, 40, 40), True)",
     OP(affine_grid(a, {4, 1, 40, 40, 40}, {true})), kFloats},
    {"fold", {real({16, 144, 1024})}, "F.fold(a, (32, 32), 3, padding=1)", OP(fold(a, {32, 32}, 3, {.padding = 1})), kFloats},
    {"embedding_bag_weighted", {table, bagged, real({8192})}, "F.embedding_bag(b, a, torch.arange(0, 8192, 32), mode='sum', per_sample_weights=c)",
     OP(embedding_bag(b, a, arange(0, 8192, 32), {EmbeddingBagMode::sum, c})), kFloats},
    {"embedding_bag_max", {table, bagged}, "F.embedding_bag(b, a, torch.arange(0, 8192, 32), mode='max')",
     OP(embedding_bag(b, a, arange(0, 8192, 32), {EmbeddingBagMode::max})), kFloats},
    {"ctc_loss", {real({200, 32, 40}), index({32, 50}, 39), index({32}, 20)}, "F.ctc_loss(a.log_softmax(-1), b + 1, c + 180, c + 30)",
     OP(ctc_loss(log_softmax(a, -1), b + 1, c + 180, c + 30)), kFloats},
    {"ctc_loss_joined", {real({100, 16, 1000}), index({320}, 999)},
     "F.ctc_loss(a.log_softmax(-1), b + 1, torch.full((16,), 100), torch.full((16,), 20))",
     OP(ctc_loss(log_softmax(a, -1), b + 1, full({16}, 100), full({16}, 20))), kFloats},
    {"ifft", {real({1000, 1000})}, "torch.fft.ifft(a, dim=0).real", OP(ebb::real(fft::ifft(a, {.dim = 0}))), kFloats},
    {"rfft", {real({64, 16'000})}, "torch.fft.rfft(a).abs()", OP(abs(fft::rfft(a))), kFloats},
    {"filter_by_fft", {real({256, 4096}), real({4096})}, "torch.fft.irfft(torch.fft.rfft(a) * torch.fft.rfft(b).conj())",
     OP(fft::irfft(fft::rfft(a) * conj(fft::rfft(b)))), kFloats},
    {"stft", {real({16, 32'000}), positive({400})}, "torch.stft(a, 400, 160, window=b, return_complex=True).abs()",
     OP(abs(stft(a, 400, {.hop_length = 160, .window = b}))), kFloats},
    {"stft_of_zeros_around", {real({256'000})}, "torch.stft(a, 1024, pad_mode='constant', onesided=False, return_complex=True).real",
     OP(ebb::real(stft(a, 1024, {.pad_mode = StftOptions::PadMode::constant, .onesided = false}))), kFloats},
    {"windows", {matrix}, "a * torch.hann_window(1000)", OP(a * hann_window(1000)), kFloats},

    {"to_f32", {matrix}, "a.to(torch.float32, copy=True)", OP(a.dtype() == DType::f32 ? a.clone() : a.to(DType::f32))},
    {"to_f16", {matrix}, "a.to(torch.float16, copy=True)", OP(a.dtype() == DType::f16 ? a.clone() : a.to(DType::f16))},
    {"to_bf16", {matrix}, "a.bfloat16()", OP(a.to(DType::bf16))},
    {"and_same_dtype", {matrix, matrix}, "a & b", OP(a & b)},
    {"sort_long", {real({kElements})}, "a.sort().values", OP(sort(a).values)},
    {"topk_long", {real({8, 128'000})}, "a.topk(50).values", OP(topk(a, 50).values)},
    {"cumsum_long", {real({kElements})}, "a.cumsum(0)", OP(cumsum(a, 0))},
    {"bincount_plain", {positive({kElements})}, "torch.bincount(a)", OP(bincount(a))},
    {"histogram", {matrix}, "torch.histogram(a.detach(), 100).hist", OP(histogram(a, 100).hist), kFloats},
    {"matmul_3x3", {real({100'000, 3, 3}), real({100'000, 3, 3})}, "a @ b", OP(matmul(a, b)), kFloats},
    {"global_avg_pool", {images}, "F.adaptive_avg_pool2d(a, 1)", OP(adaptive_avg_pool2d(a, 1)), kFloats},
    {"adaptive_avg_pool_7", {images}, "F.adaptive_avg_pool2d(a, 7)", OP(adaptive_avg_pool2d(a, 7)), kFloats},
    {"embedding_lookups", {real({100'000, 32}), index({8, 512}, 100'000)}, "sum(F.embedding(ids, a) for ids in b)",
     OP(sum_of_lookups(a, b)), kFloats},
  };
}

// clang-format on

/// With all sizes above 1 multiplied by `factor`.
Operation scaled(Operation row, int64_t factor) {
  for (Input& input : row.inputs) {
    for (int64_t& size : input.shape) size = size == N ? 3 * factor : size * (size > 1 ? factor : 1);
    input.limit *= factor;
  }
  return row;
}

/// Scaled so that the largest of the arguments and the result has about kElements.
std::vector<Input> grown(const Operation& row, Values& values) {
  const auto largest_at = [&](int64_t factor) {
    Tensors tensors = values.arguments_for(scaled(row, factor), DType::f32);
    tensors.push_back(row(tensors));
    return static_cast<double>(std::ranges::max(tensors, {}, &Tensor::numel).numel());
  };
  const double largest = largest_at(8);
  const double power = std::round(std::log2(largest / largest_at(4)));
  return scaled(row, power < 1 ? 1 : std::llround(8 * std::pow(kElements / largest, 1 / power))).inputs;
}

}  // namespace

Tensors Values::arguments_for(const Operation& operation, DType dtype) {
  Tensors arguments;
  int64_t used = 0;
  for (const Input& input : operation.inputs) {
    const int64_t count = std::reduce(input.shape.begin(), input.shape.end(), int64_t{1}, std::multiplies());
    const auto part_of = [&](const Tensor& all) { return all.slice(0, used, used + count).reshape(input.shape); };
    const DType own = input.kind == Input::Kind::mask ? DType::boolean : dtype;
    arguments.push_back(input.kind == Input::Kind::index
                            ? (part_of(uniform_) * input.limit).to(DType::i64)
                            : part_of(pool(own, input.kind == Input::Kind::real && dtype != DType::u8)).clone());
    used += count;
  }
  return arguments;
}

const Tensor& Values::pool(DType dtype, bool has_signs) {
  Tensor& values = pools_[{dtype, has_signs}];
  if (values.defined()) return values;
  const Tensor distance = abs(uniform_ - 0.5);
  const Tensor magnitude = is_floating_point(dtype) ? distance * 3.6 + 0.2 : floor(distance * 200) + 1;
  const Tensor is_low = uniform_ < 0.5;
  return values = dtype == DType::boolean ? is_low : where(is_low & has_signs, -magnitude, magnitude).to(dtype);
}

std::vector<Operation> operation_cases(const std::regex& names, Values& values) {
  const auto sizes = given_sizes();
  std::vector<Operation> cases = written_cases();
  std::erase_if(cases, [&](const Operation& written) { return !std::regex_match(written.name, names); });
  for (Operation row : operations()) {
    if (!std::regex_match(row.name, names) || std::ranges::count(cases, row.name, &Operation::name) > 0) continue;
    try {
      row.inputs = sizes.contains(row.name) ? sizes.at(row.name) : grown(row, values);
    } catch (const Error& error) {
      throw Error("the row " + row.name + " needs sizes in operation_cases.cpp: " + error.what());
    }
    cases.push_back(row);
  }
  return cases;
}

}  // namespace benchmarks
