#pragma once

// Data-parallel training over MPI: the target ebb::mpi.
// Every process must make the same calls in the same order, from one thread at a time.

#include <ebb/datasets/loader.hpp>
#include <ebb/nn/module.hpp>
#include <ebb/tensor/elementwise.hpp>

namespace ebb::detail {
class ProcessStreams;
class Transports;
}  // namespace ebb::detail

namespace ebb::distributed {

/// How all_reduce() combines the processes' values. `avg` is for f32 and f64.
enum class ReduceOp : uint8_t { sum, avg, product, min, max };

/// The processes that mpirun has started, or else this one alone. All Worlds are handles to one.
///
/// It starts MPI unless the program has, and then ends it with the last handle. If that happens during an exception, or
/// while another process is at a call, MPI is left open, so that mpirun ends them all and none waits for good.
class World {
 public:
  World();

  /// This process's number, from 0.
  int rank() const;
  /// Its number among those on its own machine, which is the GPU to give it with cuda::set_device().
  int local_rank() const;
  /// The number of processes.
  int size() const;
  /// For LoaderOptions.
  datasets::Shard shard() const { return {rank(), size()}; }

  // These can be captured, and the first two work in place. A CUDA tensor goes through the host, unless the program
  // links ebb::nccl.

  /// Gives each process the sum, or another reduction, of all their tensors, which are i32, i64, f32 or f64.
  void all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::sum) const;
  /// Gives each process the values of `root`'s.
  void broadcast(const Tensor& tensor, int root = 0) const;
  /// The tensors of all processes, which have one shape and at most 2 GB, stacked in the order of their ranks. It has
  /// no gradient.
  [[nodiscard]] Tensor all_gather(const Tensor& tensor) const;

  /// Waits for all processes. Each also learns where the others' random streams stand, for a checkpoint.
  void barrier() const;

 private:
  std::shared_ptr<detail::Transports> transports_;
};

/// For DataParallel.
struct DataParallelOptions {
  /// Gradients travel together up to about this size.
  int64_t bucket_bytes = int64_t{25} << 20;
  /// False leaves each process its own buffers, as for a state that belongs to its samples.
  bool broadcast_buffers = true;
};

/// Keeps the processes' copies of a model alike.
class DataParallel {
 public:
  /// Gives every process the parameters and buffers of process 0, and for its life a random stream of its own.
  /// The model must outlive its use.
  DataParallel(const nn::Module& model, World world, const DataParallelOptions& options = {});

  /// Call it between backward() and the optimizer's step. Each gradient becomes the mean of all processes', weighted by
  /// the `samples` that each one's loss is the mean of. One that only some processes have counts as zeros in the
  /// others, and one that none has stays undefined. Every process also gets the buffers of process 0. In a frozen
  /// step, a count that does not follow from the shapes must be a tensor without dimensions.
  void average_gradients(const Operand& samples) const;

 private:
  void average(const Tensors& bucket, const Operand& samples) const;
  void share_buffers() const;

  Tensors parameters_;
  std::vector<const Tensor*> buffers_;
  std::shared_ptr<detail::ProcessStreams> streams_;
  World world_;
  DataParallelOptions options_;
};

}  // namespace ebb::distributed
