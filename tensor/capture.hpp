#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>
#include <mutex>
#include <string>
#include <tuple>
#include <typeinfo>

namespace ebb {

/// For capture().
struct CaptureOptions {
  /// If false, no call takes a lock, and no two threads may use the step or its copies at once.
  bool thread_safe = true;
};

/// How the calls of a captured step were served.
struct CaptureStats {
  int64_t recordings = 0;
  int64_t replays = 0;
  /// Under a TraceHook, or with a written tensor that overlaps another.
  int64_t eager_calls = 0;
};

namespace detail {

/// The tensors in a step's arguments or results, and the length of each std::vector among them.
struct Bundle {
  /// Calls `on_tensor` and `on_vector` for the parts of `value`.
  template <class T, class OnTensor, class OnVector>
  static void walk(T& value, const OnTensor& on_tensor, const OnVector& on_vector) {
    using Plain = std::remove_const_t<T>;
    if constexpr (std::same_as<Plain, Tensor>) {
      on_tensor(value);
    } else if constexpr (requires { std::tuple_size<Plain>::value; }) {
      std::apply([&](auto&... parts) { (walk(parts, on_tensor, on_vector), ...); }, value);
    } else {
      static_assert(
          requires(Plain vector) { vector.resize(0); },
          "a captured step takes and returns tensors, or vectors, arrays, pairs and tuples of them; a number "
          "that changes belongs in a tensor");
      on_vector(value);
      for (auto& part : value) walk(part, on_tensor, on_vector);
    }
  }

  template <class T>
  void add(const T& value) {
    walk(
        value, [&](const Tensor& tensor) { tensors.push_back(tensor); },
        [&](const auto& vector) { lengths.push_back(vector.size()); });
  }

  template <class T>
  T as() const {
    T value{};
    auto tensor = tensors.begin();
    auto length = lengths.begin();
    walk(value, [&](Tensor& part) { part = *tensor++; }, [&](auto& vector) { vector.resize(*length++); });
    return value;
  }

  void clear() noexcept {
    tensors.clear();
    lengths.clear();
  }

  Tensors tensors;
  std::vector<size_t> lengths;
};

class PlanCache;
std::shared_ptr<PlanCache> make_plan_cache(const CaptureOptions& options);
bool is_recording();

/// Holds a cache for one call.
class CaptureCall {
 public:
  explicit CaptureCall(PlanCache& cache);
  ~CaptureCall();
  CaptureCall(const CaptureCall&) = delete;
  CaptureCall& operator=(const CaptureCall&) = delete;

  Bundle& arguments();
  Bundle& results();
  /// Fills the results from a plan, or else by calling `step` once.
  void run(const std::type_info& argument_types, const std::function<void()>& step);

 private:
  PlanCache& cache_;
  std::unique_lock<std::recursive_mutex> lock_;
};

std::string describe_last_plan(PlanCache& cache);
CaptureStats stats_of(PlanCache& cache);
void forget_plans(PlanCache& cache);

}  // namespace detail

/// What capture() returns. Copies share the function and its plans. Calls from several threads take turns.
template <class F>
class Captured {
 public:
  explicit Captured(F function, const CaptureOptions& options = {})
      : function_(std::make_shared<F>(std::move(function))), plans_(detail::make_plan_cache(options)) {}

  /// Runs the step exactly once. The results are new tensors, which later calls leave alone.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    using Result = std::remove_cvref_t<std::invoke_result_t<F&, const Arguments&...>>;
    if (detail::is_recording()) return static_cast<Result>(std::invoke(*function_, arguments...));

    detail::CaptureCall call(*plans_);
    (call.arguments().add(arguments), ...);
    const auto step = [&] {
      const auto stand_ins = call.arguments().as<std::tuple<Arguments...>>();
      if constexpr (std::is_void_v<Result>) {
        std::apply(*function_, stand_ins);
      } else {
        call.results().add(std::apply(*function_, stand_ins));
      }
    };
    call.run(typeid(void(Arguments...)), std::cref(step));
    if constexpr (!std::is_void_v<Result>) return call.results().as<Result>();
  }

  /// The latest plan as text: its steps, their fusions and the size of its arena.
  std::string plan() const { return detail::describe_last_plan(*plans_); }
  /// The counts of this step and its copies.
  CaptureStats stats() const { return detail::stats_of(*plans_); }
  /// Frees the plans, so that the next call records anew. Call it after changing a C++ value that the step reads.
  void reset() const { detail::forget_plans(*plans_); }

 private:
  std::shared_ptr<F> function_;
  std::shared_ptr<detail::PlanCache> plans_;
};

/// A faster `step`: the first call records its operations, and later ones replay them from an optimized plan, without
/// running its C++ code. It records anew for other shapes, dtypes, strides or modes. docs/capture.md has the rules.
template <class F>
[[nodiscard]] Captured<F> capture(F step, const CaptureOptions& options = {}) {
  return Captured<F>(std::move(step), options);
}

}  // namespace ebb
