// What the backend asks of CUDA, which only the emulation can tell.

#include <dlpack/dlpack.h>

#include <ebb/tensor/dlpack.hpp>

#include "cuda/compare.hpp"
#include "cuda/emulation/emulation.hpp"

namespace ebb::test {
namespace {

using Calls = std::map<std::string, int>;

/// The calls of `action` that queue work, wait or allocate.
Calls work_of(const std::function<void()>& action) {
  emulation::take_calls();
  action();
  Calls calls = emulation::take_calls();
  std::erase_if(calls, [](const auto& call) {
    return call.first.find("Set") != std::string::npos || call.first == "cudaGetDevice";
  });
  return calls;
}

/// The same for a second run, when all is set up.
Calls steady_work_of(const std::function<void()>& action) {
  action();
  return work_of(action);
}

Tensor on_gpu(const Shape& shape, DType dtype = DType::f32) { return ones(shape, {dtype, kGpu}); }

Calls product_of(const Tensor& a, const Tensor& b) {
  return steady_work_of([&] { matmul(a, b); });
}

TEST(Calls, TransposedAndBroadcastFactorsNeedNoCopy) {
  const Calls gemm{{"cublasGemmEx_64", 1}};
  const Calls batched{{"cublasGemmStridedBatchedEx_64", 1}};
  EXPECT_EQ(product_of(on_gpu({3, 2}).transpose(0, 1), on_gpu({4, 9}).slice(1, 1, 4).transpose(0, 1)), gemm);
  EXPECT_EQ(product_of(on_gpu({1, 1, 2, 3}), on_gpu({1, 3, 4})), gemm);
  EXPECT_EQ(product_of(on_gpu({2, 3}), on_gpu({5, 1, 6, 4, 3}).transpose(-2, -1)), batched);
  EXPECT_EQ(product_of(on_gpu({2, 3}, DType::bf16).expand({5, 2, 3}), on_gpu({5, 3, 4}, DType::bf16)), batched);
  EXPECT_EQ(product_of(on_gpu({7, 1, 2, 3}), on_gpu({3, 3, 4})), (Calls{{"cublasGemmStridedBatchedEx_64", 3}}));
}

TEST(Calls, OnlySmallFactorsAreCopiedToSpareManyCalls) {
  EXPECT_EQ(product_of(on_gpu({40, 1, 2, 3}), on_gpu({41, 3, 2})),
            (Calls{{"cublasGemmStridedBatchedEx_64", 1}, {"cudaLaunchKernelEx", 2}}));
  EXPECT_EQ(product_of(on_gpu({40, 1, 80, 80}), on_gpu({41, 80, 1})), (Calls{{"cublasSgemvStridedBatched_64", 40}}));
}

TEST(Calls, BorrowedMemoryGoesBackOnlyAfterTheKernelsThatReadIt) {
  DLManagedTensor* lent = to_dlpack(on_gpu({3}));
  int64_t pending = -1;
  DLManagedTensor watched{lent->dl_tensor, &pending, [](DLManagedTensor* self) {
                            *static_cast<int64_t*>(self->manager_ctx) = emulation::pending_work();
                          }};
  const Tensor doubled = from_dlpack(&watched) * 2;
  EXPECT_EQ(pending, 0);
  lent->deleter(lent);
  EXPECT_MATCHES(doubled.to(Device::cpu), full({3}, 2.0));
}

TEST(Calls, VectorsGoToTheirOwnRoutines) {
  EXPECT_EQ(product_of(on_gpu({2, 3}), on_gpu({6}).slice(0, 0, 6, 2)), (Calls{{"cublasSgemv_64", 1}}));
  EXPECT_EQ(product_of(on_gpu({2}, DType::f64), on_gpu({2, 3}, DType::f64)), (Calls{{"cublasDgemv_64", 1}}));
  EXPECT_EQ(product_of(on_gpu({4, 2, 3}), on_gpu({4, 3, 1})), (Calls{{"cublasSgemvStridedBatched_64", 1}}));
  EXPECT_EQ(product_of(on_gpu({4, 2, 1}), on_gpu({4, 1, 3})), (Calls{{"cublasGemmStridedBatchedEx_64", 1}}));
  const Tensor x = on_gpu({3});
  EXPECT_EQ(product_of(x, x), (Calls{{"cublasSdot_64", 1}}));
  EXPECT_EQ(steady_work_of([&] { asum(x); }), (Calls{{"cublasSasum_64", 1}}));
  EXPECT_EQ(steady_work_of([&] { addr(x, x, x); }), (Calls{{"cublasSger_64", 1}, {"cudaLaunchKernelEx", 1}}));
}

TEST(Calls, ATrainingStepNeitherWaitsNorAllocatesNorSearches) {
  nn::Sequential model(nn::Conv2d(1, 2, 3), nn::ReLU(), nn::Conv2d(2, 2, 1), nn::MaxPool2d(2), nn::Flatten(),
                       nn::Linear(8, 3));
  model.to(kGpu);
  optim::Adam optimizer(model.parameters());
  empty_cache();
  const auto step = [&] {
    optimizer.zero_grad();
    const Tensor x = rand({4, 1, 6, 6}).to(kGpu) + randn({}, {.device = kGpu}) * tensor(0.1F);
    nn::cross_entropy(model(x), randint(0, 3, {4}).to(kGpu)).backward();
    optimizer.step();
    optimizer.set_lr(0.9 * optimizer.lr());
  };
  step();
  Calls calls = steady_work_of(step);
  calls.erase("cudaLaunchKernelEx");
  EXPECT_EQ(calls, (Calls{{"cublasGemmEx_64", 2},
                          {"cublasLtMatmul", 1},
                          {"cudaMemcpyAsync", 3},
                          {"cudnnBackendExecute", 5},
                          {"cudnnBackendFinalize", 5}}));  // of each run's addresses
  EXPECT_GT(emulation::pending_work(), 0);
  EXPECT_EQ(work_of([&] { optimizer.step(); }), (Calls{{"cudaLaunchKernelEx", 1}}));
  EXPECT_EQ(work_of([&] { model.parameters()[1][0].item<float>(); }).at("cudaStreamSynchronize"), 1);
}

TEST(Calls, Tf32IsOptInForBothLibraries) {
  const Tensor factor = full({1, 1, 2, 2}, 1 + 0x1p-13, {.device = kGpu});
  const auto largest = [&] {
    return std::pair(max(matmul(factor, ones_like(factor))).item<double>(),
                     nn::conv2d(factor, ones_like(factor)).item<double>());
  };
  EXPECT_EQ(largest(), std::pair(2 + 0x1p-12, 4 + 0x1p-11));
  const AllowTf32 allowed;
  EXPECT_EQ(largest(), std::pair(2.0, 4.0));
}

TEST(Calls, OnlyTheDeterministicModeFixesTheOrderOfSums) {
  manual_seed(1);
  const Tensor weight = variable(randn({2, 2, 3, 3}, {.device = kGpu}));
  const Tensor images = randn({4, 2, 9, 9}, {.device = kGpu});
  const Tensor index = randint(0, 2, {500}, {.device = kGpu});
  const Tensor scales = randn({500, 1, 1, 1}, {.device = kGpu});
  const auto repeats = [&](const std::function<Tensor()>& f) {
    return equal(grad(sum(f()), {weight})[0], grad(sum(f()), {weight})[0]);
  };
  const auto both = [&] {
    return std::pair(repeats([&] { return nn::conv2d(images, weight); }),
                     repeats([&] { return index_select(weight, 0, index) * scales; }));
  };
  EXPECT_EQ(both(), std::pair(false, false));
  const Deterministic deterministic;
  EXPECT_EQ(both(), std::pair(true, true));
}

}  // namespace
}  // namespace ebb::test
