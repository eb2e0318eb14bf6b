// NCCL between emulated GPUs, carried by MPI. Unlike other work, a collective runs at once, with all that was queued
// before it: the other processes are waiting for it.

#include <mpi.h>
#include <nccl.h>

#include <cstring>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "cuda/emulation/machine.hpp"

using namespace ebb::emulation;

struct ncclComm {
  MPI_Comm processes = MPI_COMM_NULL;
  int gpu = current_gpu();
};

namespace {

constexpr std::string_view kId = "made by ncclGetUniqueId";

MPI_Datatype mpi_type(ncclDataType_t type) {
  switch (type) {
    case ncclUint8: return MPI_UINT8_T;
    case ncclInt32: return MPI_INT32_T;
    case ncclInt64: return MPI_INT64_T;
    case ncclFloat32: return MPI_FLOAT;
    default: require(type == ncclFloat64, "the type is emulated"); return MPI_DOUBLE;
  }
}

void run_in_place(const void* source, void* result, size_t count, ncclDataType_t type, ncclComm_t comm,
                  cudaStream_t stream, std::function<void()> collective) {
  int size = 0;
  MPI_Type_size(mpi_type(type), &size);
  require(source == result, "a collective is in place");
  require_current(comm->gpu);
  require_no_capture();
  require_device(result, static_cast<int64_t>(count) * size);
  enqueue(stream, std::move(collective));
  cudaStreamSynchronize(stream);
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "emulated error"; }
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  EBB_EMULATED_CALL(ncclSystemError);
  std::memcpy(uniqueId->internal + NCCL_UNIQUE_ID_BYTES - kId.size(), kId.data(), kId.size());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  EBB_EMULATED_CALL(ncclSystemError);
  require(std::string_view(commId.internal, NCCL_UNIQUE_ID_BYTES).ends_with(kId), "each process has the whole id");
  const int own = current_gpu();
  std::vector<int> gpus(static_cast<size_t>(nranks));
  MPI_Allgather(&own, 1, MPI_INT, gpus.data(), 1, MPI_INT, MPI_COMM_WORLD);
  if (std::set(gpus.begin(), gpus.end()).size() < gpus.size()) return ncclInvalidUsage;
  *comm = new ncclComm;
  MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &(*comm)->processes);
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  MPI_Comm_free(&comm->processes);
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  EBB_EMULATED_CALL(ncclSystemError);
  const std::map<ncclRedOp_t, MPI_Op> operations{
      {ncclSum, MPI_SUM}, {ncclProd, MPI_PROD}, {ncclMin, MPI_MIN}, {ncclMax, MPI_MAX}};
  require(operations.contains(op), "the operation is emulated");
  run_in_place(sendbuff, recvbuff, count, datatype, comm, stream, [=] {
    MPI_Allreduce(MPI_IN_PLACE, recvbuff, static_cast<int>(count), mpi_type(datatype), operations.at(op),
                  comm->processes);
  });
  return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  EBB_EMULATED_CALL(ncclSystemError);
  run_in_place(sendbuff, recvbuff, count, datatype, comm, stream,
               [=] { MPI_Bcast(recvbuff, static_cast<int>(count), mpi_type(datatype), root, comm->processes); });
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  EBB_EMULATED_CALL(ncclSystemError);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm->processes, &rank);
  MPI_Comm_size(comm->processes, &size);
  require(datatype == ncclUint8, "the type is emulated");
  const void* start = static_cast<const std::byte*>(sendbuff) - static_cast<size_t>(rank) * sendcount;
  run_in_place(start, recvbuff, static_cast<size_t>(size) * sendcount, datatype, comm, stream, [=] {
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, recvbuff, static_cast<int>(sendcount), MPI_BYTE, comm->processes);
  });
  return ncclSuccess;
}
