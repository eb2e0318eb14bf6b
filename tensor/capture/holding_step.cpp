#include <algorithm>
#include <ebb/tensor/capture/holding_step.hpp>
#include <ebb/tensor/core/trace_span.hpp>
#include <ebb/tensor/primitives/index_range.hpp>

namespace ebb::detail::planning {
namespace {

bool is_ready(const Tensor& operand, Access access) {
  if (!operand.defined()) return true;
  Storage& storage = *impl(operand).storage;
  return !storage.holds().delay(access) && (access == Access::write || storage.has_memory());
}

/// False also if the index has no values yet.
bool is_known_in_range(const Tensor& index, IndexRange range, std::optional<int64_t> exception = {}) {
  return is_ready(index, Access::read) && !range.first_outside(located(index), exception);
}

/// A kernel on the CPU reports bad values at once, and the function may count on that. A GPU's does so later anyway.
bool may_throw_on_cpu(const Call& call) {
  if (const auto* gather = std::get_if<Gather>(&call.primitive))
    return !gather->trusts_index &&
           !is_known_in_range(call[Gather::index], {call[Gather::source].size(gather->dim), gather->wraps});
  if (const auto* scatter = std::get_if<Scatter>(&call.primitive))
    return !scatter->trusts_index &&
           !is_known_in_range(call[Scatter::index], {call[Scatter::result].size(scatter->dim), scatter->wraps});
  if (const auto* loss = std::get_if<MeanCrossEntropy>(&call.primitive))
    return may_throw_on_cpu({CrossEntropy{loss->ignore_index}, call.inputs, call.outputs});
  if (const auto* loss = std::get_if<CrossEntropy>(&call.primitive))
    return !is_known_in_range(call[CrossEntropy::labels], {call[CrossEntropy::logits].size(1), false},
                              loss->ignore_index);
  return std::holds_alternative<Linalg>(call.primitive);
}

/// A plan would not make it faster, and its result can be checked later without running all that is held.
bool is_ready_index_arithmetic(const Call& call) {
  const DType dtype = call.outputs[0].dtype();
  return (dtype == DType::i64 || dtype == DType::i32) &&
         std::ranges::all_of(call.inputs, [](const Tensor& input) { return is_ready(input, Access::read); }) &&
         std::ranges::all_of(call.outputs, [](const Tensor& output) { return is_ready(output, Access::write); });
}

void pass_on_literals(const Call& call) {
  const auto is_literal = [](const Tensor& input) {
    return !input.defined() || impl(input).storage->history().is_literal;
  };
  Storage& result = *impl(call.outputs[0]).storage;
  if (!result.has_memory() && call.outputs.size() == 1 && std::ranges::all_of(call.inputs, is_literal))
    result.history().is_literal = true;
}

/// Whether the function could not tell if the kernel ran later.
bool can_wait(const Call& call, Device device) {
  const auto* transfer = std::get_if<Transfer>(&call.primitive);
  if (transfer != nullptr && transfer->to == Device::cpu) return false;  // which is where a GPU reports its errors
  return !std::holds_alternative<HostCode>(call.primitive) && !is_traced() &&
         (device != Device::cpu || !(is_ready_index_arithmetic(call) || may_throw_on_cpu(call)));
}

/// As HeldWork counts them.
int64_t touched_bytes_of(const Call& call) {
  int64_t bytes = impl(call.outputs[0]).storage->owned_bytes();
  for (const Tensor& input : call.inputs) {
    if (input.defined() && impl(input).storage->is_weight()) bytes += impl(input).storage->owned_bytes();
  }
  return bytes;
}

uint64_t hash_of_shapes(const Tensors& arguments, std::vector<int64_t>& words) {
  words.clear();
  for (const Tensor& argument : arguments) {
    if (argument.defined()) words.insert(words.end(), argument.shape().begin(), argument.shape().end());
    words.push_back(-1);
  }
  return hash_of(words);
}

}  // namespace

/// A fiftieth of the least time that the primitives take eagerly. On a GPU, a graph also saves their launches.
void CompileBudget::earn(size_t primitives, int64_t touched_bytes, bool is_on_gpu) {
  constexpr int64_t kShare = 50;
  constexpr int64_t kBytesInANanosecond = 8;
  constexpr int64_t kMostSavings = 1'000'000'000;
  const int64_t each = is_on_gpu ? 1000 : 500 / kShare;
  nanoseconds_ += each * static_cast<int64_t>(primitives) + touched_bytes / (kBytesInANanosecond * kShare);
  nanoseconds_ = std::min(nanoseconds_, kMostSavings);
}

void CompileBudget::spend(size_t primitives) {
  constexpr int64_t kNanosecondsEach = 8000;
  constexpr size_t kUpkeep = 40;  // as so many more primitives: a plan also pushes another out, and starts cold
  if (free_plans_ > 0) {
    --free_plans_;
  } else {
    nanoseconds_ -= kNanosecondsEach * static_cast<int64_t>(primitives + kUpkeep);
  }
}

void ArenaWatch::note(Footprint plan) {
  largest_ = {std::max(largest_.arena, plan.arena), std::max(largest_.results, plan.results)};
  most_at_once_ = std::max(most_at_once_, plan.arena + plan.results);
}

void HoldingStep::call(Bundle& arguments, Bundle& results, const std::function<void()>& step, CaptureStats& stats) {
  constexpr size_t kMostSignatures = 8192;
  const uint64_t signature = hash_of_shapes(arguments.tensors, signature_);
  const bool was_planned = planned_signatures_.contains(signature);
  if (!was_planned && !budget_.allows_compiling() && memory_ == Program::Memory::arena && watch_.is_large()) {
    const std::scoped_lock lock(mutex_);
    start_anew(Program::Memory::loans);
  }
  holds_back_ = !is_traced() && (was_planned || budget_.allows_compiling());
  course_ = Course::none;
  work_.set_arguments(arguments.tensors);
  arguments.clear();

  const auto finish = [&] {
    if (holds_back_) run_rest(results.tensors);
    if (!holds_back_ || course_ == Course::one_by_one) {
      ++stats.eager_calls;
      if (holds_back_) planned_signatures_.erase(signature);
      return;
    }
    ++(course_ == Course::compiled ? stats.recordings : stats.replays);
    if (planned_signatures_.size() == kMostSignatures) planned_signatures_.clear();
    if (!was_planned) planned_signatures_.insert(signature);
  };
  try {
    const ObserverScope observed(this);
    step();
  } catch (...) {
    finish();  // an eager call would have run the kernels up to here
    throw;
  }
  finish();
}

void HoldingStep::run_rest(const Tensors& results) {
  const std::scoped_lock lock(mutex_);
  if (work_.primitives().empty() && course_ != Course::none) return work_.clear();
  work_.set_results(results);
  run_work();
}

bool HoldingStep::hold(const Call& call, Device device) {
  std::unique_lock lock(mutex_);
  for (size_t tries = call.inputs.size() + call.outputs.size() + 1; tries > 0; --tries) {
    const auto [storage, delayed] = work_.add(call, device);
    if (storage == nullptr) {
      if (work_.is_full()) run_work();
      return true;
    }
    if (!delayed) break;
    lock.unlock();  // the other thread may be waiting for it
    release_held_kernels(*storage, *delayed, this);
    lock.lock();
  }
  return false;
}

bool HoldingStep::on_dispatch(const Call& call, Device device) {
  if (!holds_back_) {
    budget_.earn(1, touched_bytes_of(call), device != Device::cpu);
    return false;
  }
  if (can_wait(call, device) && hold(call, device)) return true;
  pass_on_literals(call);
  return false;
}

void HoldingStep::release_for(Storage& storage, Access access) {
  const std::scoped_lock lock(mutex_);
  const HeldWork::Slot* slot = work_.find(storage);
  if (slot != nullptr && (slot->is_written || access == Access::write)) run_work();
}

void HoldingStep::release_all() {
  const std::scoped_lock lock(mutex_);
  if (!work_.primitives().empty()) run_work();
}

void HoldingStep::start_anew(Program::Memory memory) {
  memory_ = memory;
  plans_ = {};
  arenas_ = {};
  watch_ = {};
  budget_ = {};
  if (memory == Program::Memory::loans) cpu_platform().empty_cache();  // where the arena has just gone
}

/// Null if the work has to run without one.
std::shared_ptr<Plan> HoldingStep::plan_for_work() {
  std::shared_ptr<Plan> plan = plans_.find(work_);
  if (!plan || !plan->is_compiled()) {
    if (!budget_.allows_compiling()) return nullptr;
    budget_.spend(work_.primitives().size());
    if (!plan) plan = plans_.add(work_);
    plan->compile(work_, memory_);
    watch_.note(plan->footprint());
    if (memory_ == Program::Memory::arena && watch_.is_wasteful()) {
      start_anew(Program::Memory::loans);
      plan = plans_.add(work_);
      plan->compile(work_, memory_);
    }
    course_ = std::max(course_, Course::compiled);
  }
  try {
    plan->bind(work_, arenas_);
  } catch (const OutOfMemoryError&) {  // an eager call may need less at a time
    arenas_ = {};
    return nullptr;
  }
  return plan;
}

void HoldingStep::run_work() {
  constexpr size_t kMostDescribed = 16;
  const bool is_first = course_ == Course::none;
  try {
    work_.close();
    budget_.earn(work_.primitives().size(), work_.touched_bytes(), work_.leaves_cpu());
    if (const std::shared_ptr<Plan> plan = plan_for_work()) {
      course_ = std::max(course_, Course::replayed);
      if (is_first) last_plans_.clear();
      if (last_plans_.size() < kMostDescribed) last_plans_.push_back(plan);
      plan->run(work_, arenas_);
    } else {
      course_ = Course::one_by_one;
      work_.run_one_by_one();
    }
  } catch (...) {
    work_.mark_results_lost();
    work_.clear();
    throw;
  }
  work_.clear();
}

std::string HoldingStep::describe() {
  const std::scoped_lock lock(mutex_);
  std::string text;
  for (const std::shared_ptr<Plan>& plan : last_plans_) text += plan->describe();
  return text;
}

void HoldingStep::forget() {
  const std::scoped_lock lock(mutex_);
  planned_signatures_.clear();
  last_plans_.clear();
  start_anew(Program::Memory::arena);
}

}  // namespace ebb::detail::planning
