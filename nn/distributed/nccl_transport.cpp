// The collectives are queued on Ebb's stream, between a plan's graphs and never in one. NCCL would want all processes
// to capture together, and one with a shorter batch records anew while the others replay.

#include <nccl.h>

#include <ebb/nn/distributed/transport.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/cuda.hpp>

namespace ebb::detail {
namespace {

void check_status(std::string_view call, ncclResult_t status) {
  if (status != ncclSuccess) fail(call, ncclGetErrorString(status), ". ", ncclGetLastError(nullptr));
}

ncclDataType_t summed_type(DType dtype) {
  switch (dtype) {
    case DType::i32: return ncclInt32;
    case DType::i64: return ncclInt64;
    case DType::f32: return ncclFloat32;
    default: return ncclFloat64;
  }
}

/// The backend calls these with the transport's GPU as the current one.
class NcclTransport final : public Transport {
 public:
  NcclTransport(Transport& host, int rank, int size, Device gpu) : gpu_(gpu), rank_(rank), size_(size) {
    ncclUniqueId id{};
    if (rank == 0) check_status("ncclGetUniqueId", ncclGetUniqueId(&id));
    host.broadcast({&id, DType::u8, {sizeof id}, {1}}, 0);
    check_status("ncclCommInitRank", ncclCommInitRank(&handle_, size, id, rank));
  }

  ~NcclTransport() override { ncclCommDestroy(handle_); }
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  void all_reduce(const Array& values, Combination how) override {
    constexpr std::array kOperations{ncclSum, ncclProd, ncclMin, ncclMax};
    check_status("ncclAllReduce", ncclAllReduce(values.data(), values.data(), static_cast<size_t>(values.numel()),
                                                summed_type(values.dtype), kOperations.at(static_cast<size_t>(how)),
                                                handle_, ebb::cuda::current_stream(gpu_)));
  }

  void all_gather(const Array& values) override {
    const int64_t bytes = values.numel() / size_ * element_size(values.dtype);
    check_status("ncclAllGather",
                 ncclAllGather(values.data() + rank_ * bytes, values.data(), static_cast<size_t>(bytes), ncclUint8,
                               handle_, ebb::cuda::current_stream(gpu_)));
  }

  void broadcast(const Array& values, int root) override {
    const auto bytes = static_cast<size_t>(values.numel() * element_size(values.dtype));
    check_status("ncclBroadcast", ncclBroadcast(values.data(), values.data(), bytes, ncclUint8, root, handle_,
                                                ebb::cuda::current_stream(gpu_)));
  }

 private:
  Device gpu_;
  int rank_, size_;
  ncclComm_t handle_ = nullptr;
};

}  // namespace
}  // namespace ebb::detail

/// Linking ebb::nccl asks the linker for this symbol.
extern "C" [[gnu::constructor(101)]] void ebb_install_nccl() {
  using namespace ebb::detail;
  install_gpu_transport(ebb::Device::Kind::cuda,
                        [](Transport& host, int rank, int size, ebb::Device gpu) -> std::unique_ptr<Transport> {
                          return std::make_unique<NcclTransport>(host, rank, size, gpu);
                        });
}
