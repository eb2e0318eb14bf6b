#include <mpi.h>

#include <algorithm>
#include <cstdlib>
#include <ebb/nn/distributed.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/detail/operands.hpp>
#include <exception>

namespace ebb::detail {
namespace {

void check_status(std::string_view op, int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail(op, text.data());
}

bool ask(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

/// Without a launcher, MPI would take a third of a second to start a daemon for this one process.
bool was_launched() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): Ebb never changes the environment
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"}, is_set);
}

MPI_Datatype summed_type(DType dtype) {
  switch (dtype) {
    case DType::i32: return MPI_INT32_T;
    case DType::i64: return MPI_INT64_T;
    case DType::f32: return MPI_FLOAT;
    case DType::f64: return MPI_DOUBLE;
    default: fail("all_reduce", "expected i32, i64, f32 or f64, got ", dtype);
  }
}

/// Calls `send(data, bytes)` for pieces that MPI can count, of a contiguous copy on the CPU if `tensor` is not one.
void exchange(std::string_view op, const Tensor& tensor, std::function<int(std::byte*, int)> send) {
  check(!is_recorded({tensor}), op, "cannot write in place to a tensor that requires a gradient; detach() it");
  check(!is_complex(tensor.dtype()), op, "send real() and imag() apart");
  const auto run = [op, send = std::move(send)](const Operands& operands) {
    constexpr int64_t kPiece = int64_t{1} << 30;
    const Array& values = *operands.out[0];
    const int64_t bytes = values.numel() * element_size(values.dtype);
    for (int64_t at = 0; at < bytes; at += kPiece)
      check_status(op, send(values.data + at, static_cast<int>(std::min(bytes - at, kPiece))));
  };
  const Tensor staged = tensor.contiguous().to(Device::cpu);
  dispatch(HostCode{op, run}, {}, {staged}, Write::in_place);
  if (!same_tensor(staged, tensor)) tensor.copy_(staged);
}

}  // namespace

/// A copy of MPI's world, so that neither the messages nor the handling of errors mix with the program's own.
class Communicator {
 public:
  Communicator() : owns_mpi_(!ask(MPI_Initialized) && was_launched()) {
    check(!ask(MPI_Finalized), "World", "MPI has ended, and cannot start again; keep one World for the whole run");
    int provided = 0;
    if (owns_mpi_) check_status("World", MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    if (!ask(MPI_Initialized)) return;
    check_status("World", MPI_Comm_dup(MPI_COMM_WORLD, &handle));
    MPI_Comm_set_errhandler(handle, MPI_ERRORS_RETURN);
    MPI_Comm_rank(handle, &rank);
    MPI_Comm_size(handle, &size);
  }

  ~Communicator() {
    if (handle == MPI_COMM_NULL || std::uncaught_exceptions() > 0 || ask(MPI_Finalized)) return;
    MPI_Comm_free(&handle);
    if (owns_mpi_) MPI_Finalize();
  }

  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  int size = 1;

 private:
  bool owns_mpi_;
};

}  // namespace ebb::detail

namespace ebb::distributed {

using namespace detail;

World::World() : communicator_(std::make_shared<Communicator>()) {}

int World::rank() const { return communicator_->rank; }
int World::size() const { return communicator_->size; }

void World::all_reduce(const Tensor& tensor) const {
  MPI_Datatype type = summed_type(tensor.dtype());
  if (size() == 1) return;
  exchange(
      "all_reduce", tensor,
      [all = communicator_, type, each = static_cast<int>(element_size(tensor.dtype()))](std::byte* data, int bytes) {
        return MPI_Allreduce(MPI_IN_PLACE, data, bytes / each, type, MPI_SUM, all->handle);
      });
}

void World::broadcast(const Tensor& tensor, int root) const {
  check(root >= 0 && root < size(), "broadcast", "there is no process ", root, " among ", size());
  if (size() == 1) return;
  exchange("broadcast", tensor, [all = communicator_, root](std::byte* data, int bytes) {
    return MPI_Bcast(data, bytes, MPI_BYTE, root, all->handle);
  });
}

void World::barrier() const { all_reduce(zeros({1})); }

}  // namespace ebb::distributed
