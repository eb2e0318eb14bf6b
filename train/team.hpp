#pragma once

#include <ebb/nn/distributed.hpp>

namespace ebb::train {

/// The processes that train together: by default this one alone, or else those of a distributed::World. Only a program
/// that makes one from a World links ebb::mpi.
class Team {
 public:
  /// Takes the count that this process's loss is the mean of.
  using AverageGradients = std::function<void(const Tensor& count)>;

  Team() = default;
  Team(const distributed::World& world)
      : shard_(world.shard()),
        all_reduce_([world](const Tensor& values) { world.all_reduce(values); }),
        barrier_([world] { world.barrier(); }),
        join_([world](const nn::Module& model) -> AverageGradients {
          return [parallel = distributed::DataParallel(model, world)](const Tensor& count) {
            parallel.average_gradients(count);
          };
        }) {}

  datasets::Shard shard() const { return shard_; }
  bool is_alone() const { return shard_.count == 1; }

  /// The sums of all processes' values. It waits for them.
  std::vector<double> sum(std::vector<double> own) const;
  void barrier() const {
    if (!is_alone()) barrier_();
  }
  /// Gives every process the first one's weights. For one process alone, the result is empty.
  AverageGradients join(const nn::Module& model) const { return is_alone() ? nullptr : join_(model); }

 private:
  datasets::Shard shard_{};
  std::function<void(const Tensor&)> all_reduce_;
  std::function<void()> barrier_;
  std::function<AverageGradients(const nn::Module&)> join_;
};

}  // namespace ebb::train
