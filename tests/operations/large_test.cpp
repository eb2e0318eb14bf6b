// The kernels choose their methods by size. The table's rows are too small for most of those.

#include <algorithm>
#include <ebb/ebb.hpp>
#include <numbers>

#include "operations/here.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Large, TransformsAreProductsWithTheirMatrix) {
  manual_seed(0);
  for (const int64_t n : {1, 37, 60, 77, 128, 272}) {
    const Tensor steps = arange(n, {DType::f64});
    const Tensor angles = remainder(outer(steps, steps), n) * (-2 * std::numbers::pi / static_cast<double>(n));
    for (const int64_t rows : {1, n < 100 ? 19 : 2}) {
      const Tensor z = complex(randn({rows, n}, {DType::f64}), randn({rows, n}, {DType::f64}));
      const Tensor expected = matmul(z, polar(ones_like(angles), angles));
      EXPECT_LT(max(abs(fft::fft(here(z)) - here(expected))).item<double>(), 1e-11) << n;
      EXPECT_LT(max(abs(fft::fft(here(z).to(DType::c64)) - here(expected))).item<double>(), 1e-4) << n;
      const Tensor columns = here(real(z)).transpose(0, 1).contiguous();
      EXPECT_MATCHES(fft::irfft(fft::rfft(columns, {.dim = 0}), {n, 0}), columns, 1e-12) << n;
    }
  }
}

TEST(Large, SelectionsAreThoseOfAStableSort) {
  manual_seed(0);
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::i32, DType::i64, DType::u8, DType::i8}) {
    Tensor x = round(randn({700}, {DType::f64}) * 40) / (is_floating_point(dtype) ? 8 : 1);
    if (is_floating_point(dtype)) x.slice(0, 0, 5) = tensor({-0.F, kNan, kInfinity, -kNan, -kInfinity});
    x = x.to(dtype);
    const std::vector<double> values = x.to_vector<double>();
    for (const bool descending : {false, true}) {
      std::vector<int64_t> order = arange(700).to_vector<int64_t>();
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
        const auto [low, high] = descending ? std::pair(values[b], values[a]) : std::pair(values[a], values[b]);
        return low < high || (std::isnan(high) && !std::isnan(low));
      });
      for (const int64_t k : {3, 20, 300, 700})
        EXPECT_MATCHES(topk(here(x), k, 0, {descending}).indices, tensor(order).slice(0, 0, k)) << dtype << k;
    }
    const Tensor numbers = here(x).slice(0, 5);
    EXPECT_MATCHES(median(numbers, 0).indices, argsort(numbers)[347]) << dtype;
    EXPECT_MATCHES(argmax(numbers), argsort(numbers, 0, {.descending = true})[0]) << dtype;
    const Tensor columns = numbers.slice(0, 0, 690).reshape({69, 10});
    EXPECT_MATCHES(argmin(columns, 0), argsort(columns, 0)[0]) << dtype;
  }
}

TEST(Large, NarrowDtypesGiveWhatWideOnesDo) {
  if (tested_device() != Device::cpu) GTEST_SKIP() << "the buffers and their sizes are the CPU's";
  manual_seed(0);
  const Tensor whole = randint(0, 4, {70, 2, 530}).to(DType::f64);
  for (const DType dtype : {DType::u8, DType::i8, DType::i32, DType::f16, DType::bf16}) {
    const Tensor x = whole.to(dtype);
    for (const Dims& dims : {Dims{0}, Dims{1}, Dims{2}, Dims{0, 2}}) {
      EXPECT_TRUE(equal(sum(x, dims), sum(whole, dims).to(is_floating_point(dtype) ? dtype : DType::i64))) << dtype;
      EXPECT_TRUE(equal(argmax(x, dims), argmax(whole, dims))) << dtype;
    }
    for (const Tensor& part : {x.slice(2, 0, 37), x.slice(2, 1, {}, 2), x.permute({2, 1, 0})}) {
      const Tensor other = part.slice(2, 0, 1) * 90;
      EXPECT_TRUE(
          equal(part + other, (part.to(DType::f64) + other.to(DType::f64).expand(part.shape()).contiguous()).to(dtype)))
          << dtype;
    }
  }
}

TEST(Large, ThreadsDoNotChangeScattersOrCoordinates) {
  if (tested_device() != Device::cpu) GTEST_SKIP() << "the threads are the CPU's";
  manual_seed(0);
  const Tensor source = randn({600, 130});
  const Tensor rows = randint(0, 90, {600});
  const Tensor places = randint(0, 90, {600, 130});
  const auto results = [&](int threads) {
    const Threads team(threads);
    return Tensors{index_add(zeros({90, 130}), 0, rows, source), scatter_add(zeros({90, 130}), 0, places, source),
                   nonzero(source.reshape({6, 100, 130}) > 0), nn::avg_pool2d(source.unsqueeze(0), 3)};
  };
  const Tensors alone = results(1);
  const Tensors shared = results(3);
  for (size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(equal(alone[i], shared[i])) << i;
  EXPECT_MATCHES(alone[0], matmul(nn::one_hot(rows, 90).to(DType::f32).transpose(0, 1), source), 1e-5);
  const Tensor positions = matmul(alone[2], tensor<int64_t>({13'000, 130, 1}));
  EXPECT_TRUE(equal(index_fill(zeros({78'000}, {DType::boolean}), 0, positions, true), source.flatten() > 0));
  EXPECT_TRUE(all(diff(positions) > 0).item<bool>());
}

TEST(Large, HalvesThatAreWidenedInPartsRoundOnce) {
  if (tested_device() != Device::cpu) GTEST_SKIP() << "only the CPU widens whole operands";
  manual_seed(0);
  const Tensor a = randint(-2, 3, {700, 8}).to(DType::bf16);
  const Tensor product = addmm(a.select(1, 0), a, a.transpose(0, 1));
  const Tensor wide = a.to(DType::f32);
  EXPECT_TRUE(equal(product, addmm(wide.select(1, 0), wide, wide.transpose(0, 1))));
  EXPECT_TRUE(equal(softmax(product, 1), softmax(product.to(DType::f32), 1).to(DType::bf16)));
  EXPECT_TRUE(equal(cumsum(product, 1), cumsum(product.to(DType::f32), 1).to(DType::bf16)));
}

TEST(Large, FewPicksFromDimensionsApartAreThoseOfIntegers) {
  using indexing::Slice;
  const Tensor x = leaf(arange(756, {DType::f64}).reshape({6, 7, 2, 9}));
  const Tensor first = here(tensor({5, -1, 0}));
  const Tensor second = here(tensor({8, 0, -9}));
  const auto one_by_one = [&] {
    return stack({x.select(3, 8).select(1, 5), x.select(3, 0).select(1, -1), x.select(3, -9).select(1, 0)});
  };
  const Tensor picked = x.index({Slice(), first, Slice(), second});
  EXPECT_MATCHES(picked, one_by_one());
  const Tensor y = x.clone();
  y.index_put_({Slice(), first, Slice(), second}, picked * 2, {.accumulate = true});
  EXPECT_MATCHES(grad(sum(y * y), {x})[0], grad(sum(x * x) + 8 * sum(pow(one_by_one(), 2)), {x})[0]);
}

TEST(Large, GridsAndDistancesInPartsAreThoseOfTheWhole) {
  if (tested_device() != Device::cpu) GTEST_SKIP() << "the parts are the same on every device, and slow in emulation";
  manual_seed(0);
  const Tensor images = variable(randn({2, 8, 5, 5}, {DType::f64}));
  const Tensor grid = variable(randn({2, 64, 64, 2}, {DType::f64}));
  const auto sample = [&](int64_t first, int64_t end) {
    return nn::grid_sample(images.slice(0, first, end), grid.slice(0, first, end), {nn::GridSampleMode::bicubic});
  };
  const Tensor rows = variable(randn({70, 32}, {DType::f64}));
  for (const auto& [parted, whole, inputs] :
       {std::tuple(sample(0, 2), cat({sample(0, 1), sample(1, 2)}), Tensors{images, grid}),
        {cdist(rows, rows * 2, 1), sum(abs(rows.unsqueeze(1) - rows * 2), 2), {rows}}}) {
    EXPECT_TRUE(allclose(parted, whole, {1e-10, 1e-10}));
    const Tensors found = grad(sum(sin(parted)), inputs);
    const Tensors expected = grad(sum(sin(whole)), inputs);
    for (size_t i = 0; i < inputs.size(); ++i) EXPECT_TRUE(allclose(found[i], expected[i], {1e-10, 1e-10}));
  }
}

}  // namespace
}  // namespace ebb::test
