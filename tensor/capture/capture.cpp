// What the copies of a captured step share, and how its calls take turns.

#include <algorithm>
#include <ebb/tensor/capture.hpp>
#include <ebb/tensor/capture/frozen/frozen_step.hpp>
#include <ebb/tensor/capture/holding_step.hpp>

namespace ebb::detail {

struct CaptureState {
  explicit CaptureState(const CaptureOptions& options)
      : is_thread_safe(options.thread_safe),
        holding(options.frozen.value_or(!options.thread_safe) ? nullptr : std::make_shared<planning::HoldingStep>()) {
    arguments.takes_numbers = results.takes_numbers = !holding;
  }

  std::unique_lock<std::recursive_mutex> take_turn() {
    return is_thread_safe ? std::unique_lock(mutex) : std::unique_lock<std::recursive_mutex>();
  }

  bool is_thread_safe;
  std::shared_ptr<planning::HoldingStep> holding;  // null if it is frozen
  planning::FrozenStep frozen;
  std::recursive_mutex mutex;  // the step may ask for its own plan or statistics
  bool is_in_call = false;
  Bundle arguments, results;
  CaptureStats stats;
};

std::shared_ptr<CaptureState> make_capture_state(const CaptureOptions& options) {
  return std::make_shared<CaptureState>(options);
}

bool is_within_capture() { return observer != nullptr; }

CaptureCall::CaptureCall(CaptureState& state) : state_(state), lock_(state.take_turn()) {
  check(!std::exchange(state.is_in_call, true), "capture", "the step cannot call itself");
}

CaptureCall::~CaptureCall() {
  state_.is_in_call = false;
  state_.arguments.clear();
  state_.results.clear();
}

bool CaptureCall::is_frozen() const { return !state_.holding; }
Bundle& CaptureCall::arguments() { return state_.arguments; }
Bundle& CaptureCall::results() { return state_.results; }

void CaptureCall::run(const std::function<void()>& step) {
  enlist(state_.holding);
  state_.holding->call(state_.arguments, state_.results, step, state_.stats);
}

void CaptureCall::run_frozen(const std::type_info& argument_types, const std::function<void()>& step) {
  state_.frozen.call(argument_types, state_.arguments, state_.results, step, state_.stats);
}

void CaptureCall::check_unassigned(const Bundle& before, const Bundle& after) {
  check(before.numbers == after.numbers && std::ranges::equal(before.tensors, after.tensors, same_tensor), "capture",
        "the frozen step assigns to an argument, which a replay would not do; return the value, or write with copy_()");
}

void CaptureCall::refuse_frozen(std::string_view role) {
  fail("capture", "a frozen step's ", role,
       " must be made of tensors and numbers, in vectors, arrays, pairs, tuples, optionals and plain structs; for "
       "other types, pass {.frozen = false}");
}

std::string describe_last_plan(CaptureState& state) {
  const auto turn = state.take_turn();
  const std::string text = state.holding ? state.holding->describe() : state.frozen.describe();
  return text.empty() ? "no plan has been recorded\n" : text;
}

CaptureStats stats_of(CaptureState& state) {
  const auto turn = state.take_turn();
  return state.stats;
}

void forget_plans(CaptureState& state) {
  const auto turn = state.take_turn();
  check(!state.is_in_call, "reset", "the captured step is running");
  if (state.holding) state.holding->forget();
  state.frozen = {};
}

}  // namespace ebb::detail
