#pragma once

#include <mpi.h>

#include <ebb/nn/distributed/transport.hpp>
#include <optional>
#include <string_view>

namespace ebb::detail {

/// A copy of MPI's world, so that neither the messages nor the handling of errors mix with the program's own.
/// Without a launcher it stands for this process alone, and MPI is not started.
class MpiTransport final : public Transport {
 public:
  MpiTransport();
  ~MpiTransport() override;
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  int rank() const { return rank_; }
  int local_rank() const { return local_rank_; }
  int size() const { return size_; }

  /// Throws, on every process, unless all are about to make the same call. Otherwise some would wait for good.
  void agree(std::string_view op, int64_t signature);
  /// Tells whether the others are leaving too. If not, MPI stays open, so that mpirun ends them.
  bool leave() noexcept;

  void all_reduce(const Array& values, Combination how) override;
  void all_gather(const Array& values) override;
  void broadcast(const Array& values, int root) override;

 private:
  struct Calls {
    int64_t least, most;
  };
  std::optional<Calls> compare(int64_t signature) const;

  MPI_Comm handle_ = MPI_COMM_NULL;
  int rank_ = 0;
  int local_rank_ = 0;
  int size_ = 1;
  bool owns_mpi_;
  bool is_broken_ = false;  // a process has left before the others
};

}  // namespace ebb::detail
