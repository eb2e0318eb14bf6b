// NCCL with one rank, which needs neither MPI nor a second GPU. This file stands in for the rest of ebb::mpi.

#include <ebb/nn/distributed/transport.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>

#include "cuda/compare.hpp"

namespace {

ebb::detail::ConnectGpus connect_gpus = nullptr;

}  // namespace

void ebb::detail::install_gpu_transport(Device::Kind /*kind*/, ConnectGpus connect) { connect_gpus = connect; }

namespace ebb::test {
namespace {

/// One process has nobody to tell.
struct Alone final : detail::Transport {
  void all_reduce(const detail::Array& /*values*/, detail::Combination /*how*/) override {}
  void all_gather(const detail::Array& /*values*/) override {}
  void broadcast(const detail::Array& /*values*/, int /*root*/) override {}
};

TEST(Nccl, OneRanksSumAndBroadcastAreItsOwnValues) {
  ASSERT_NE(connect_gpus, nullptr);
  for (const DType dtype : {DType::i32, DType::i64, DType::f32, DType::f64}) {
    const Tensor expected = arange(100'000).to(dtype);
    const Tensor values = expected.to(kGpu);
    Alone host;
    const auto nccl = connect_gpus(host, 0, 1, values.device());
    values += 1;
    nccl->all_reduce(detail::located(values), detail::Combination::sum);
    nccl->all_gather(detail::located(values));
    nccl->broadcast(detail::located(values), 0);
    EXPECT_MATCHES((values - 1).to(Device::cpu), expected);
  }
}

}  // namespace
}  // namespace ebb::test
