#pragma once

#include <ebb/tensor/bundle.hpp>
#include <functional>
#include <mutex>
#include <string>
#include <typeinfo>

namespace ebb {

/// For capture().
struct CaptureOptions {
  /// If false, calls do not take turns, and no two threads may use the step or its copies at once.
  bool thread_safe = true;
  /// If true, a replay skips the function's C++ code. You promise that between calls with the same shapes, nothing
  /// changes but the values in tensors. The default is false, unless thread_safe is false.
  std::optional<bool> frozen{};
};

/// How the calls of a captured step were served.
struct CaptureStats {
  /// These made a new plan.
  int64_t recordings = 0;
  /// These found their plans ready.
  int64_t replays = 0;
  /// These ran without a plan, as under a TraceHook, or where making one would have cost too much.
  int64_t eager_calls = 0;
};

namespace detail {

struct CaptureState;
std::shared_ptr<CaptureState> make_capture_state(const CaptureOptions& options);
bool is_within_capture();

/// Holds a step's state for one call.
class CaptureCall {
 public:
  explicit CaptureCall(CaptureState& state);
  ~CaptureCall();
  CaptureCall(const CaptureCall&) = delete;
  CaptureCall& operator=(const CaptureCall&) = delete;

  template <class Result, class F, class... Arguments>
  Result invoke(F& function, Arguments&&... given) {
    (arguments().add(given), ...);
    if (is_frozen()) return invoke_frozen<Result, F, Arguments...>(function);
    if constexpr (std::is_void_v<Result>) {
      const auto step = [&] { std::invoke(function, std::forward<Arguments>(given)...); };
      run(std::cref(step));
    } else {
      std::optional<Result> result;
      const auto step = [&] {
        results().add(result.emplace(std::invoke(function, std::forward<Arguments>(given)...)));
      };
      run(std::cref(step));
      return *std::move(result);  // NOLINT(bugprone-unchecked-optional-access): run() has called the step
    }
  }

 private:
  template <class Result, class F, class... Arguments>
  Result invoke_frozen(F& function) {
    using Values = std::tuple<std::remove_cvref_t<Arguments>...>;
    if constexpr (!(Bundled<std::remove_cvref_t<Arguments>> && ...)) {
      refuse_frozen("arguments");
    } else if constexpr (!std::is_void_v<Result> && !Bundled<Result>) {
      refuse_frozen("result");
    } else {
      const auto step_on = [&](std::remove_cvref_t<Arguments>&... stand_ins) {
        const auto lvalues = [&] {
          Bundle bundle;
          ((std::is_lvalue_reference_v<Arguments> ? bundle.add(stand_ins) : void()), ...);
          return bundle;
        };
        const Bundle before = lvalues();
        if constexpr (std::is_void_v<Result>) {
          std::invoke(function, static_cast<Arguments&&>(stand_ins)...);
        } else {
          results().add(std::invoke(function, static_cast<Arguments&&>(stand_ins)...));
        }
        check_unassigned(before, lvalues());
      };
      const auto step = [&] {
        auto stand_ins = arguments().as<Values>();
        std::apply(step_on, stand_ins);
      };
      run_frozen(typeid(Values), std::cref(step));
      if constexpr (!std::is_void_v<Result>) return results().as<Result>();
    }
  }

  bool is_frozen() const;
  Bundle& arguments();
  Bundle& results();
  void run(const std::function<void()>& step);
  /// Fills the results from a plan, or else by calling `step` once.
  void run_frozen(const std::type_info& argument_types, const std::function<void()>& step);
  static void check_unassigned(const Bundle& before, const Bundle& after);
  [[noreturn]] static void refuse_frozen(std::string_view role);

  CaptureState& state_;
  std::unique_lock<std::recursive_mutex> lock_;
};

std::string describe_last_plan(CaptureState& state);
CaptureStats stats_of(CaptureState& state);
void forget_plans(CaptureState& state);

}  // namespace detail

/// What capture() returns. Copies share the function and its plans. Calls from several threads take turns.
template <class F>
class Captured {
 public:
  explicit Captured(F function, const CaptureOptions& options = {})
      : function_(std::make_shared<F>(std::move(function))), state_(detail::make_capture_state(options)) {}

  /// Takes exactly one step, and returns what the function does.
  template <class... Arguments>
  auto operator()(Arguments&&... arguments) const {
    if constexpr (!std::is_invocable_v<F&, Arguments...>) {
      static_assert(sizeof(F) == 0, "the captured function cannot be called with these arguments");
      return Tensor();  // which spares most callers a second error
    } else {
      using Returned = std::invoke_result_t<F&, Arguments...>;
      using Result = std::remove_cvref_t<Returned>;
      if constexpr (!std::is_void_v<Result> && !std::is_constructible_v<Result, Returned>) {
        static_assert(sizeof(F) == 0,
                      "a captured step returns its result by value, and this one cannot be moved or copied");
      } else {
        if (detail::is_within_capture())
          return static_cast<Result>(std::invoke(*function_, std::forward<Arguments>(arguments)...));
        return detail::CaptureCall(*state_).invoke<Result>(*function_, std::forward<Arguments>(arguments)...);
      }
    }
  }

  /// The latest call's plans as text: their steps, their fusions and the size of their arena.
  std::string plan() const { return detail::describe_last_plan(*state_); }
  /// The counts of this step and its copies.
  CaptureStats stats() const { return detail::stats_of(*state_); }
  /// Frees the plans and their memory. A frozen step then records anew, and so sees what has changed.
  void reset() const { detail::forget_plans(*state_); }

 private:
  std::shared_ptr<F> function_;
  std::shared_ptr<detail::CaptureState> state_;
};

/// A faster `step`, with the same results. Each call runs its C++ code with the kernels held back, and then runs those
/// from an optimized plan. See docs/capture.md.
template <class F>
[[nodiscard]] Captured<F> capture(F step, const CaptureOptions& options = {}) {
  return Captured<F>(std::move(step), options);
}

}  // namespace ebb
