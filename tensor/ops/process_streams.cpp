#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/process_streams.hpp>
#include <ebb/tensor/ops/random_stream.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <utility>

namespace ebb::detail {
namespace {

/// Far apart, so that `seed + rank` does not lead two processes to one stream.
uint64_t salt_for(int64_t rank) { return static_cast<uint64_t>(rank) * 0x9e3779b97f4a7c15; }

/// Mixes a rank into a state's seed, or takes it out again.
Tensor salted(const Tensor& state, int64_t rank) {
  return state ^ tensor({static_cast<int64_t>(salt_for(rank)), int64_t{0}});
}

/// Where a stream that stood at `then` is now, if another has gone from `before` to `after` in that time.
Tensor in_step(const Tensor& then, const Tensor& before, const Tensor& after) {
  return equal(before[0], after[0]) ? then + (after - before) : after;
}

/// Moves a stream from the saver's place in a checkpoint to its own process's. A new process stays at the saver's.
void take_own_place(RandomStream& stream, int rank) {
  const Tensor loaded = std::exchange(stream.loaded, {});
  if (loaded.defined() && rank + 1 < loaded.size(0))
    stream.state.copy_(in_step(loaded[rank + 1], loaded[0], stream.state));
  stream.state.copy_(salted(stream.state, rank));
}

}  // namespace

std::shared_ptr<ProcessStreams> ProcessStreams::join(int rank, int count) {
  const auto lock = lock_if_shared();
  RandomStream& stream = current_stream();
  if (auto existing = stream.processes.lock()) return existing;
  auto streams = std::make_shared<ProcessStreams>(stream.state, rank, count);
  take_own_place(stream, rank);
  stream.processes = streams;
  return streams;
}

std::shared_ptr<ProcessStreams> ProcessStreams::current() {
  const auto lock = lock_if_shared();
  return current_stream().processes.lock();
}

ProcessStreams::ProcessStreams(Tensor state, int rank, int count)
    : state_(std::move(state)), exchanged_(zeros({count, 2}, {DType::i64})), rank_(rank) {}

// NOLINTNEXTLINE(bugprone-exception-escape)
ProcessStreams::~ProcessStreams() { state_.copy_(salted(state_, rank_)); }

uint64_t ProcessStreams::own_seed(uint64_t seed) const { return seed ^ salt_for(rank_); }

void ProcessStreams::exchange(const std::function<void(const Tensor&)>& all_reduce) const {
  exchanged_.fill_(0);
  exchanged_[rank_] = state_;
  all_reduce(exchanged_);
}

Tensor ProcessStreams::states() const {
  const Tensor before = salted(exchanged_[rank_], rank_);
  const Tensor after = salted(state_, rank_);
  Tensors rows;
  for (int64_t rank = 0; rank < exchanged_.size(0); ++rank)
    rows.push_back(in_step(salted(exchanged_[rank], rank), before, after));
  return stack(rows);
}

StateDict RandomStreamPart::state_dict() {
  const auto lock = lock_if_shared();
  const RandomStream& stream = current_stream();
  const std::shared_ptr<ProcessStreams> streams = stream.processes.lock();
  if (!streams) return {{"state", stream.state.clone()}};
  return {{"state", salted(stream.state, streams->rank_)}, {"processes", streams->states()}};
}

StateProblems RandomStreamPart::check_state_dict(const StateDict& state) {
  StateCheck checker(state);
  checker.expect("state", {2});
  if (checker.has("processes")) checker.expect("processes", {state.at("processes").numel() / 2, 2});
  return checker.finish();
}

void RandomStreamPart::load_state_dict(const StateDict& state) {
  const auto lock = lock_if_shared();
  RandomStream& stream = current_stream();
  stream.state.copy_(state.at("state"));
  stream.loaded = stream.state.unsqueeze(0).clone();
  if (state.contains("processes")) stream.loaded = cat({stream.loaded, state.at("processes").to(DType::i64)});
  const std::shared_ptr<ProcessStreams> streams = stream.processes.lock();
  if (!streams) return;
  for (int rank = 0; rank < streams->exchanged_.size(0); ++rank)
    streams->exchanged_[rank] = salted(stream.loaded[rank + 1 < stream.loaded.size(0) ? rank + 1 : 0], rank);
  take_own_place(stream, streams->rank_);
}

}  // namespace ebb::detail
