// Finds the plan for a call, or records one.

#include <algorithm>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/capture.hpp>
#include <ebb/tensor/capture/recorder.hpp>
#include <ebb/tensor/core/trace_span.hpp>
#include <ebb/tensor/cpu_settings.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/ops/random_stream.hpp>
#include <list>
#include <map>

namespace ebb::detail {

using namespace planning;

namespace {

constexpr size_t kMaxPlans = 32;

/// All that a plan depends on and that is known before the call.
using Signature = std::vector<int64_t>;

template <class... Values>
void append(Signature& signature, Values... values) {
  (signature.push_back(static_cast<int64_t>(values)), ...);
}

void sign(Signature& signature, const std::type_info& argument_types, const Bundle& arguments) {
  signature.clear();
  append(signature, reinterpret_cast<intptr_t>(&argument_types), is_grad_enabled(), is_autocast_enabled(),
         get_autocast_dtype(), get_num_threads(), are_deterministic_algorithms_enabled(), random_stream_id());
  for (const DeviceKindInfo& kind : kDeviceKinds) {
    if (const Platform* own = find_platform(kind.current.kind())) append(signature, own->settings());
  }
  for (const size_t length : arguments.lengths) append(signature, length);
  for (const Tensor& argument : arguments.tensors) {
    append(signature, argument.defined());
    if (!argument.defined()) continue;
    const TensorImpl& tensor = impl(argument);
    const bool is_variable = tensor.grad_slot && tensor.grad_slot->is_leaf();
    append(signature, is_variable ? reinterpret_cast<intptr_t>(&tensor) : 0, tensor.grad_slot != nullptr,
           tensor.array.dtype, argument.device().kind(), argument.device().index(), tensor.array.rank());
    for (const IntList* list : {&tensor.array.shape, &tensor.array.strides})
      signature.insert(signature.end(), list->begin(), list->end());
  }
}

}  // namespace

class PlanCache {
 public:
  explicit PlanCache(const CaptureOptions& options) : options_(options) {}

  std::unique_lock<std::recursive_mutex> take_turn() {
    return options_.thread_safe ? std::unique_lock(mutex_) : std::unique_lock<std::recursive_mutex>();
  }

  void run(const std::type_info& argument_types, const std::function<void()>& step) {
    sign(signature_, argument_types, arguments);
    const auto found = std::ranges::find_if(
        plans_, [&](const Entry& entry) { return entry.signature == signature_ && entry.plan.applies(); });
    if (is_traced() || (found != plans_.end() && !found->plan.accepts(arguments))) {
      ++stats.eager_calls;
      step();
      for (Tensor& result : results.tensors) result = result.defined() ? exported(result) : result;
    } else if (found != plans_.end()) {
      ++stats.replays;
      plans_.splice(plans_.begin(), plans_, found);
      found->plan.replay(arguments, results, arenas_);
    } else {
      ++stats.recordings;
      record(step);
    }
  }

  std::string describe() const {
    return plans_.empty() ? "no plan has been recorded\n" : plans_.front().plan.describe();
  }

  void forget() {
    plans_.clear();
    gradient_pools_.clear();
    with_leftovers_.clear();
    arenas_ = {};
  }

  bool is_in_call = false;
  Bundle arguments, results;
  CaptureStats stats;

 private:
  struct Entry {
    Entry(Signature key, Recording recording) : signature(std::move(key)), plan(std::move(recording)) {}

    Signature signature;
    Plan plan;
  };

  void record(const std::function<void()>& step) {
    plans_.remove_if([](const Entry& entry) { return entry.plan.is_obsolete(); });
    std::optional<Recorder> recorder(std::in_place, arguments);
    step();
    arguments.clear();
    Recording recording = recorder->finish(results);
    const std::optional<Array> leftover = recorder->leftover();
    const bool is_sound = recorder->is_sound();
    recorder.reset();

    if (leftover) return note_leftover(*leftover);
    std::erase(with_leftovers_, signature_);
    // A step that has changed what it depends on would take another course the next time.
    if (!is_sound || !recording.assumptions.hold()) return;
    share_gradient_pools(recording);
    if (!plans_.emplace_front(signature_, std::move(recording)).plan.was_free_of_aliases()) plans_.pop_front();
    if (plans_.size() > kMaxPlans) plans_.pop_back();
  }

  /// The first leftover may be state that is made on first use. A second is an error.
  void note_leftover(const Array& tensor) {
    check(std::ranges::find(with_leftovers_, signature_) == with_leftovers_.end(), "capture",
          "the step keeps a new tensor (", tensor.dtype, tensor.shape,
          ") outside itself on each call, which a replay would not do; return it, or copy_() it into one that exists");
    if (with_leftovers_.size() == kMaxPlans) with_leftovers_.erase(with_leftovers_.begin());
    with_leftovers_.push_back(signature_);
  }

  /// Plans share one pool for each gradient, to save memory.
  void share_gradient_pools(Recording& recording) {
    std::erase_if(gradient_pools_, [](const auto& entry) { return entry.second.expired(); });
    for (Port& output : recording.outputs) {
      if (output.variable == nullptr || !output.pool) continue;
      std::weak_ptr<ResultPool>& shared = gradient_pools_[output.variable];
      if (shared.expired()) shared = output.pool;
      output.pool = shared.lock();
    }
  }

  CaptureOptions options_;
  std::recursive_mutex mutex_;  // the step may ask for its own plan or statistics
  Signature signature_;
  std::list<Entry> plans_;  // the latest used first
  std::vector<Signature> with_leftovers_;
  std::map<const TensorImpl*, std::weak_ptr<ResultPool>> gradient_pools_;
  Arenas arenas_;
};

std::shared_ptr<PlanCache> make_plan_cache(const CaptureOptions& options) {
  return std::make_shared<PlanCache>(options);
}
bool is_recording() { return observer != nullptr; }

CaptureCall::CaptureCall(PlanCache& cache) : cache_(cache), lock_(cache.take_turn()) {
  check(!std::exchange(cache.is_in_call, true), "capture", "the step cannot call itself");
}

CaptureCall::~CaptureCall() {
  cache_.is_in_call = false;
  cache_.arguments.clear();
  cache_.results.clear();
}

Bundle& CaptureCall::arguments() { return cache_.arguments; }
Bundle& CaptureCall::results() { return cache_.results; }

void CaptureCall::run(const std::type_info& argument_types, const std::function<void()>& step) {
  cache_.run(argument_types, step);
}

std::string describe_last_plan(PlanCache& cache) {
  const auto turn = cache.take_turn();
  return cache.describe();
}

CaptureStats stats_of(PlanCache& cache) {
  const auto turn = cache.take_turn();
  return cache.stats;
}

void forget_plans(PlanCache& cache) {
  const auto turn = cache.take_turn();
  check(!cache.is_in_call, "reset", "the captured step is running");
  cache.forget();
}

}  // namespace ebb::detail
