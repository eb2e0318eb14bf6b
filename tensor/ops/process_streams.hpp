#pragma once

// Processes that train together must not draw alike, and a checkpoint that one of them saves must resume them all.

#include <ebb/tensor/state_dict.hpp>
#include <functional>

namespace ebb::detail {

/// While this lives, a random stream is its process's own: the rank is mixed into the seed. Process 0 keeps the seed.
class ProcessStreams {
 public:
  /// For the stream that this thread draws from. Those who ask while one lives share it.
  static std::shared_ptr<ProcessStreams> join(int rank, int count);
  /// That one, if it lives.
  static std::shared_ptr<ProcessStreams> current();

  ProcessStreams(Tensor state, int rank, int count);
  ~ProcessStreams();
  ProcessStreams(const ProcessStreams&) = delete;
  ProcessStreams& operator=(const ProcessStreams&) = delete;

  uint64_t own_seed(uint64_t seed) const;

  /// Learns where all the streams stand, given a way to sum a tensor over the processes. It can be captured.
  void exchange(const std::function<void(const Tensor&)>& all_reduce) const;

 private:
  friend struct RandomStreamPart;

  /// [processes, 2], without the ranks in the seeds. Since the exchange, the others are taken to have drawn as much as
  /// this one, or to have been given the same new seed.
  Tensor states() const;

  Tensor state_;
  Tensor exchanged_;
  int rank_;
};

/// This thread's random stream, as a part of a checkpoint.
struct RandomStreamPart {
  static StateDict state_dict();
  static StateProblems check_state_dict(const StateDict& state);
  static void load_state_dict(const StateDict& state);
};

}  // namespace ebb::detail
