#include <algorithm>
#include <array>
#include <cstdlib>
#include <ebb/nn/distributed/mpi_transport.hpp>
#include <ebb/tensor/core/check.hpp>
#include <exception>

namespace ebb::detail {
namespace {

constexpr int64_t kLeaving = -1;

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
    default: return MPI_DOUBLE;
  }
}

/// Calls `send(data, bytes)` for pieces that MPI can count.
template <class Send>
void send_in_pieces(std::string_view op, const Array& values, const Send& send) {
  constexpr int64_t kPiece = int64_t{1} << 30;
  const int64_t bytes = values.numel() * element_size(values.dtype);
  for (int64_t at = 0; at < bytes; at += kPiece)
    check_status(op, send(values.data() + at, static_cast<int>(std::min(bytes - at, kPiece))));
}

}  // namespace

MpiTransport::MpiTransport() : owns_mpi_(!ask(MPI_Initialized) && was_launched()) {
  check(!ask(MPI_Finalized), "World", "MPI has ended, and cannot start again; keep one World for the whole run");
  int provided = 0;
  if (owns_mpi_) check_status("World", MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
  if (!ask(MPI_Initialized)) return;
  check_status("World", MPI_Comm_dup(MPI_COMM_WORLD, &handle_));
  MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN);
  MPI_Comm_rank(handle_, &rank_);
  MPI_Comm_size(handle_, &size_);

  MPI_Comm machine = MPI_COMM_NULL;
  check_status("World", MPI_Comm_split_type(handle_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine));
  MPI_Comm_rank(machine, &local_rank_);
  MPI_Comm_free(&machine);
}

MpiTransport::~MpiTransport() {
  if (handle_ == MPI_COMM_NULL || is_broken_) return;
  MPI_Comm_free(&handle_);
  if (owns_mpi_) MPI_Finalize();
}

std::optional<MpiTransport::Calls> MpiTransport::compare(int64_t signature) const {
  std::array extremes{-signature, signature};
  if (MPI_Allreduce(MPI_IN_PLACE, extremes.data(), 2, MPI_INT64_T, MPI_MAX, handle_) != MPI_SUCCESS) return {};
  return Calls{-extremes[0], extremes[1]};
}

void MpiTransport::agree(std::string_view op, int64_t signature) {
  check(!ask(MPI_Finalized), op, "the program has ended MPI");
  const std::optional<Calls> calls = is_broken_ ? std::nullopt : compare(signature);
  is_broken_ = !calls || calls->least == kLeaving;
  if (is_broken_) fail(op, "another process has ended before this call");
  check(calls && calls->least == calls->most, op,
        "another process is at a different call, or has a tensor of another size, dtype or device");
}

bool MpiTransport::leave() noexcept {
  if (handle_ == MPI_COMM_NULL) return true;
  is_broken_ = is_broken_ || std::uncaught_exceptions() > 0 || ask(MPI_Finalized);
  const std::optional<Calls> calls = is_broken_ ? std::nullopt : compare(kLeaving);
  is_broken_ = !calls || calls->most != kLeaving;
  return !is_broken_;
}

void MpiTransport::all_reduce(const Array& values, Combination how) {
  const std::array<MPI_Op, 4> operations{MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
  send_in_pieces("all_reduce", values, [&](std::byte* data, int bytes) {
    const int count = bytes / static_cast<int>(element_size(values.dtype));
    return MPI_Allreduce(MPI_IN_PLACE, data, count, summed_type(values.dtype), operations.at(static_cast<size_t>(how)),
                         handle_);
  });
}

void MpiTransport::all_gather(const Array& values) {
  const auto bytes = static_cast<int>(values.numel() / size_ * element_size(values.dtype));
  check_status("all_gather",
               MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values.data(), bytes, MPI_BYTE, handle_));
}

void MpiTransport::broadcast(const Array& values, int root) {
  send_in_pieces("broadcast", values,
                 [&](std::byte* data, int bytes) { return MPI_Bcast(data, bytes, MPI_BYTE, root, handle_); });
}

}  // namespace ebb::detail
