#include <algorithm>
#include <ebb/tensor/capture/frozen/frozen_step.hpp>
#include <ebb/tensor/capture/frozen/recorder.hpp>
#include <ebb/tensor/core/trace_span.hpp>

namespace ebb::detail::planning {
namespace {

constexpr size_t kMostFrozenPlans = 1024;
constexpr size_t kMostFrozenLength = 65536;  // in primitives, past which there are only a few plans
constexpr size_t kMostLongPlans = 8;

template <class... Values>
void append(std::vector<int64_t>& signature, Values... values) {
  (signature.push_back(static_cast<int64_t>(values)), ...);
}

void sign(std::vector<int64_t>& signature, const std::type_info& argument_types, const Bundle& arguments) {
  signature.clear();
  append(signature, reinterpret_cast<intptr_t>(&argument_types), kernel_settings());
  signature.insert(signature.end(), arguments.numbers.begin(), arguments.numbers.end());
  for (const Tensor& argument : arguments.tensors) {
    append(signature, argument.defined());
    if (!argument.defined()) continue;
    const TensorImpl& tensor = impl(argument);
    const bool is_variable = argument.requires_grad() && argument.is_leaf();
    append(signature, is_variable ? reinterpret_cast<intptr_t>(&tensor) : 0, argument.requires_grad(),
           tensor.storage->is_read_only(), tensor.array.dtype, argument.device().kind(), argument.device().index(),
           tensor.array.rank());
    for (const IntList* list : {&tensor.array.shape, &tensor.array.strides})
      signature.insert(signature.end(), list->begin(), list->end());
  }
}

/// The cache would keep a recording's blocks for good, since replays use the arena.
void give_memory_back(const Tape& tape) {
  std::map<Device::Kind, int64_t> bytes;
  for (const Buffer& buffer : tape.buffers) {
    if (buffer.kind == Buffer::Kind::temporary) bytes[buffer.device.kind()] += buffer.bytes;
  }
  for (const auto& [kind, total] : bytes) {
    if (total >= kBytesWorthFreeing) platform(kind).empty_cache();
  }
}

}  // namespace

void FrozenStep::call(const std::type_info& argument_types, Bundle& arguments, Bundle& results,
                      const std::function<void()>& step, CaptureStats& stats) {
  sign(signature_, argument_types, arguments);
  FrozenPlan* plan = find_plan();
  if (is_traced() || (plan != nullptr ? !plan->accepts(arguments) : !makes_room())) {
    ++stats.eager_calls;
    step();
    for (Tensor& result : results.tensors) result = result.defined() ? exported(result) : result;
  } else if (plan != nullptr) {
    ++stats.replays;
    last_plan_ = plan;
    plan->replay(arguments, results, arenas_);
  } else {
    ++stats.recordings;
    record(arguments, results, step);
  }
}

FrozenPlan* FrozenStep::find_plan() {
  for (auto [next, end] = plans_.equal_range(signature_); next != end; ++next) {
    if (next->second.applies()) return &next->second;
  }
  return nullptr;
}

/// No plan that still holds gives way, or shapes that come in turn would be recorded on every call.
bool FrozenStep::makes_room() {
  const auto has_room = [&] {
    return plans_.size() < (total_length_ < kMostFrozenLength ? kMostFrozenPlans : kMostLongPlans);
  };
  if (!has_room() && --calls_until_search_ > 0) return false;
  calls_until_search_ = static_cast<int>(plans_.size());
  std::erase_if(plans_, [&](const auto& entry) {
    const FrozenPlan& plan = entry.second;
    if (!plan.is_obsolete()) return false;
    if (last_plan_ == &plan) last_plan_ = nullptr;
    total_length_ -= plan.length();
    return true;
  });
  return has_room();
}

void FrozenStep::record(Bundle& arguments, Bundle& results, const std::function<void()>& step) {
  std::optional<Recorder> recorder(std::in_place, arguments);
  step();
  arguments.clear();
  Recording recording = recorder->finish(results);
  const std::optional<Array> leftover = recorder->leftover();
  const bool is_sound = recorder->is_sound();
  recorder.reset();

  if (leftover) return note_leftover(*leftover);
  with_leftovers_.erase(signature_);
  // A step that has ended the life of a tensor that it uses would take another course the next time.
  if (!is_sound || !recording.surroundings.are_intact()) return;
  give_memory_back(recording.tape);
  share_gradient_pools(recording);
  const auto added = plans_.emplace(signature_, std::move(recording));
  if (!added->second.was_free_of_aliases()) {
    plans_.erase(added);
    return;
  }
  last_plan_ = &added->second;
  total_length_ += last_plan_->length();
}

/// The first leftover may be state that is made on first use. A second is an error.
void FrozenStep::note_leftover(const Array& tensor) {
  check(!with_leftovers_.contains(signature_), "capture", "the frozen step keeps a new tensor (", tensor.dtype,
        tensor.shape,
        ") outside itself on each call, which a replay would not do; return it, or copy_() it into one that exists");
  if (with_leftovers_.size() == kMostFrozenPlans) with_leftovers_.clear();
  with_leftovers_.insert(signature_);
}

/// Plans share one pool for each gradient, to save memory.
void FrozenStep::share_gradient_pools(Recording& recording) {
  std::erase_if(gradient_pools_, [](const auto& entry) { return entry.second.expired(); });
  for (Port& output : recording.outputs) {
    if (output.variable == nullptr || !output.pool) continue;
    std::weak_ptr<ResultPool>& shared = gradient_pools_[output.variable];
    if (shared.expired()) shared = output.pool;
    output.pool = shared.lock();
  }
}

}  // namespace ebb::detail::planning
