#include <ebb/tensor/linalg.hpp>

#include "gpu/compare.hpp"

namespace ebb::test {
namespace {

using namespace linalg;

/// Well conditioned, but in need of pivoting.
Tensor regular(const Shape& shape, DType dtype) {
  const int64_t n = shape[-1];
  return (rand(shape) + roll(eye(n), 1, 0) * (n + 1)).to(dtype);
}

TEST(GpuLinalg, SolvesAsTheCpuDoes) {
  manual_seed(0);
  for (const auto& [dtype, tolerance] : {std::pair(DType::f32, 1e-4), {DType::f64, 1e-11}}) {
    for (const Shape& shape : std::vector<Shape>{{1, 1}, {5, 5}, {2, 1, 4, 4}, {0, 3, 3}, {2, 0, 0}}) {
      SCOPED_TRACE(to_string(shape));
      const Tensors x{variable(regular(shape, dtype)), variable(randn({shape[0] == 0 ? 1 : 3, shape[-1], 2}, {dtype}))};
      const auto expect = [&, allowed = tolerance](Tensor (*f)(const Tensors&), size_t arity) {
        expect_as_on_cpu(f, Tensors(x.begin(), x.begin() + static_cast<ptrdiff_t>(arity)), allowed);
      };
      expect([](const Tensors& t) { return solve(t[0].unsqueeze(-3), t[1]); }, 2);
      expect([](const Tensors& t) { return solve(t[0].unsqueeze(-3), t[1].transpose(1, 2), {.left = false}); }, 2);
      expect([](const Tensors& t) { return inv(t[0].transpose(-2, -1)); }, 1);
      expect([](const Tensors& t) { return det(t[0] / 4) + slogdet(t[0]).logabsdet; }, 1);
      expect([](const Tensors& t) { return lu_factor(t[0].detach()).pivots; }, 1);
      expect([](const Tensors& t) { return stack({lu(t[0].detach()).P, lu(t[0].detach()).L, lu(t[0].detach()).U}); },
             1);
    }
  }
}

TEST(GpuLinalg, SolvesRightAfterADotProduct) {
  // A dot product leaves its result on the GPU, and has to tell cuBLAS that its scalars are there too.
  const Tensor a = regular({2, 3, 3}, DType::f64);
  const Tensor on_gpu = a.to(gpu());
  const Tensor product = dot(on_gpu[0][0], on_gpu[0][1]);
  EXPECT_MATCHES(inv(on_gpu).to(Device::cpu), inv(a), 1e-11);
  EXPECT_MATCHES(product.to(Device::cpu), dot(a[0][0], a[0][1]), 1e-11);
}

TEST(GpuLinalg, ABatchGoesInPieces) {
  const Tensor a = regular({70'000, 2, 2}, DType::f64);
  EXPECT_MATCHES(inv(a.to(gpu())).to(Device::cpu), inv(a), 1e-11);
}

TEST(GpuLinalg, FactorsServeAgainAndInAReplay) {
  const Tensor a = regular({2, 3, 3}, DType::f64).to(gpu());
  const auto step = capture([](const Tensor& matrices, const Tensor& b) {
    const auto [LU, pivots, info] = lu_factor(matrices);
    return lu_solve(LU, pivots, b);
  });
  for (int i = 1; i < 5; ++i) {
    const Tensor b = randn({3, 2}, {DType::f64, gpu()});
    EXPECT_MATCHES(matmul(a * i, step(a * i, b)), b.expand({2, 3, 2}), 1e-11);
  }
  EXPECT_EQ(step.stats().replays, 3);
  a[1] = 0;
  EXPECT_REFUSED(step(a, ones({3, 2}, {DType::f64, gpu()})), "the matrix at [1] is singular");
  EXPECT_MATCHES(lu_factor(a).info.to(Device::cpu), tensor({0, 1}));
}

TEST(GpuLinalg, TheRestSaysWhatToDo) {
  const Tensor a = eye(2, {.device = gpu()});
  const std::string advice = "call to(Device::cpu)";
  EXPECT_REFUSED(svd(a), advice);
  EXPECT_REFUSED(qr(a), advice);
  EXPECT_REFUSED(eigh(a), advice);
  EXPECT_REFUSED(cholesky(a), advice);
  EXPECT_REFUSED(lstsq(a, a), advice);
  EXPECT_REFUSED(solve_triangular(a, a, {.upper = true}), advice);
  EXPECT_REFUSED(lu_factor(a.slice(0, 1)), advice);
}

}  // namespace
}  // namespace ebb::test
