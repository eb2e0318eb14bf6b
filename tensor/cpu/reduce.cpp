#include <cmath>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/folds.hpp>
#include <ebb/tensor/primitives/reduce_plan.hpp>

namespace ebb::detail::cpu {
namespace {

using enum ReducePlan::Operand;

template <class T>
using Wide = std::conditional_t<std::floating_point<T>, double, int64_t>;

/// Whether `a` displaces `b` as the extreme. NaN displaces any number.
template <Fold kFold, class T>
bool beats(T a, T b) {
  if constexpr (std::floating_point<T>) {
    if (std::isnan(a)) return !std::isnan(b);
  }
  return kFold == Fold::max ? a > b : a < b;
}

template <Fold kFold, class T>
constexpr T identity() {
  using Limits = std::numeric_limits<T>;
  if (kFold == Fold::sum) return 0;
  if (kFold == Fold::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
}

/// A running sum, maximum or minimum.
template <Fold kFold, class T>
struct Value {
  static constexpr bool kHasSimd = std::floating_point<T>;
  static constexpr Fold kOp = kFold;
  static Value empty() { return {identity<kFold, Wide<T>>()}; }

  Wide<T> value;

  void add(Wide<T> next, int64_t /*position*/ = 0) {
    if constexpr (kFold == Fold::sum) {
      value += next;
    } else if (beats<kFold>(next, value)) {
      value = next;
    }
  }
  void merge(const Value& later) { add(later.value); }
  void store(const Array& result, int64_t offset, int64_t divisor) const {
    if constexpr (kFold == Fold::sum && std::integral<T>) {
      result.as<int64_t>()[offset] = value;
    } else {
      result.as<T>()[offset] = static_cast<T>(divisor == 1 ? value : value / static_cast<Wide<T>>(divisor));
    }
  }
};

/// A running sum of squares.
struct Squares {
  static constexpr bool kHasSimd = true;
  static Squares empty() { return {0}; }

  double value;

  void add(double next, int64_t /*position*/) { value += next * next; }
  void merge(const Squares& later) { value += later.value; }
  void store(const Array& result, int64_t offset, int64_t divisor) const {
    visit_float(result.dtype,
                [&]<class T>(T) { result.as<T>()[offset] = static_cast<T>(value / static_cast<double>(divisor)); });
  }
};

/// The running position of the first extreme.
template <Fold kFold, class T>
struct Position {
  static constexpr bool kHasSimd = false;
  static Position empty() { return {identity<kFold, Wide<T>>(), 0}; }

  Wide<T> value;
  int64_t position;

  void add(Wide<T> next, int64_t next_position) {
    if (beats<kFold>(next, value)) *this = {next, next_position};
  }
  void merge(const Position& later) { add(later.value, later.position); }
  void store(const Array& result, int64_t offset, int64_t /*divisor*/) const {
    result.as<int64_t>()[offset] = position;
  }
};

constexpr int64_t kShortestRun = 8;

/// Adds what a SIMD kernel has folded of a run. The kernels add in T, so a sum that overflowed is taken again.
template <class State, class T>
void add_folded(State& state, double folded, const T* data, int64_t length, int64_t step) {
  if (State::kOp != Fold::sum || std::isfinite(folded)) return state.add(folded);
  for (int64_t i = 0; i < length; ++i) state.add(data[i * step]);
}

/// Like fold(), where either the elements of a result or the results are contiguous. False elsewhere.
template <class State, class T>
bool fold_with_simd(const ReducePlan& plan, State* states, int64_t count, const T* data, int64_t length) {
  const int64_t result_step = plan.kept.strides(0)[kSource];
  const int64_t step = plan.reduced.strides(0)[kSource];
  const FoldKernels<T>& kernels = fold_kernels<T>(State::kOp);
  if (step == 1 && plan.reduced.size(0) >= kShortestRun) {
    for (int64_t i = 0; i < count; ++i, data += result_step)
      add_folded(states[i], kernels.run(data, length), data, length, 1);
    return true;
  }
  if (result_step != 1 || plan.kept.size(0) < kShortestRun) return false;
  std::array<T, kMaxFoldColumns> columns;
  for (int64_t row = 0; row < length; row += kMaxFoldRows) {
    const int64_t rows = std::min(kMaxFoldRows, length - row);
    kernels.columns(data + row * step, step, rows, count, columns.data());
    for (int64_t i = 0; i < count; ++i)
      add_folded(states[i], columns[static_cast<size_t>(i)], data + row * step + i, rows, step);
  }
  return true;
}

template <class T>
bool fold_with_simd(const ReducePlan& plan, Squares* states, int64_t count, const T* data, int64_t length) {
  if (plan.reduced.strides(0)[kSource] != 1 || plan.reduced.size(0) < kShortestRun) return false;
  for (int64_t i = 0; i < count; ++i)
    states[i].value += sum_of_squares(data + i * plan.kept.strides(0)[kSource], length);
  return true;
}

/// Adds a run of `length` elements, the first at `position`, to each of `count` neighbouring results.
template <class State, class T>
void fold(const ReducePlan& plan, State* states, int64_t count, const T* data, int64_t length, int64_t position) {
  if constexpr (State::kHasSimd) {
    if (fold_with_simd(plan, states, count, data, length)) return;
  }
  const int64_t result_step = plan.kept.strides(0)[kSource];
  const int64_t step = plan.reduced.strides(0)[kSource];
  if (count == 1 || step <= result_step) {
    for (int64_t i = 0; i < count; ++i) {
      State state = states[i];
      for (int64_t j = 0; j < length; ++j) state.add(data[i * result_step + j * step], position + j);
      states[i] = state;
    }
  } else {
    for (int64_t j = 0; j < length; ++j) {
      for (int64_t i = 0; i < count; ++i) states[i].add(data[i * result_step + j * step], position + j);
    }
  }
}

/// Folds `elements` of each of `results`, and hands them in order to `take(state, offset in the result)`.
template <class State, class T, class Take>
void fold_results(const ReducePlan& plan, const T* source, Range results, Range elements, const Take& take) {
  const Offsets& step = plan.kept.strides(0);
  std::array<State, kMaxFoldColumns> states;
  plan.kept.for_each_run(results, [&](const Offsets& at, int64_t length) {
    for (int64_t first = 0; first < length; first += kMaxFoldColumns) {
      const int64_t count = std::min(kMaxFoldColumns, length - first);
      std::fill_n(states.begin(), count, State::empty());
      int64_t position = elements.begin;
      plan.reduced.for_each_run(elements, [&](const Offsets& inner, int64_t run) {
        fold(plan, states.data(), count, source + at[kSource] + first * step[kSource] + inner[kSource], run, position);
        position += run;
      });
      for (int64_t i = 0; i < count; ++i) {
        take(states[static_cast<size_t>(i)], at[kResult] + (first + i) * step[kResult]);
      }
    }
  });
}

/// Threads share the results where there are many. Otherwise each result is cut into parts, whose number depends on
/// the shape alone, so that the thread count cannot change the rounding.
template <class State, class T>
void reduce_with(const ReducePlan& plan, const Array& source, const Array& result, int64_t divisor,
                 Workspace& workspace) {
  constexpr int64_t kManyResults = 2048;
  constexpr int64_t kMaxParts = 64;
  constexpr int64_t kElementsPerPart = 16'384;
  const int64_t results = plan.kept.count();
  const int64_t elements = plan.reduced.count();
  const int64_t cycles = results * elements / (State::kHasSimd ? 4 : 1);
  const int64_t parts = std::min({results * elements / kElementsPerPart, elements / results, kMaxParts});

  if (results >= kManyResults || parts <= 1) {
    parallel_for(results, threads_for(cycles, results), [&](Range range, int) {
      fold_results<State>(plan, source.as<T>(), range, {0, elements},
                          [&](const State& state, int64_t offset) { state.store(result, offset, divisor); });
    });
    return;
  }
  auto* partial = workspace.reserve<State>(parts * results);
  parallel_for(parts, threads_for(cycles, parts), [&](Range range, int) {
    for (int64_t part = range.begin; part < range.end; ++part) {
      fold_results<State>(plan, source.as<T>(), {0, results}, share_of(elements, parts, part),
                          [&](const State& state, int64_t offset) { partial[part * results + offset] = state; });
    }
  });
  for (int64_t offset = 0; offset < results; ++offset) {
    for (int64_t part = 1; part < parts; ++part) partial[offset].merge(partial[part * results + offset]);
    partial[offset].store(result, offset, divisor);
  }
}

template <class T>
void reduce_as(ReduceOp op, const ReducePlan& plan, const Array& source, const Array& result, Workspace& workspace) {
  const auto with = [&]<class State>(State, int64_t divisor = 1) {
    reduce_with<State, T>(plan, source, result, divisor, workspace);
  };
  switch (op) {
    case ReduceOp::asum:
    case ReduceOp::sum: return with(Value<Fold::sum, T>{});
    case ReduceOp::mean: return with(Value<Fold::sum, T>{}, plan.reduced.count());
    case ReduceOp::sum_squares:
    case ReduceOp::mean_square:
      if constexpr (std::floating_point<T>) with(Squares{}, op == ReduceOp::mean_square ? plan.reduced.count() : 1);
      return;
    case ReduceOp::max: return with(Value<Fold::max, T>{});
    case ReduceOp::min: return with(Value<Fold::min, T>{});
    case ReduceOp::argmax: return with(Position<Fold::max, T>{});
    case ReduceOp::argmin: return with(Position<Fold::min, T>{});
  }
}

/// The gradient of a bias at a small batch, which would take longer to plan than to add up.
bool try_sum_few_rows(const Reduce& reduce, const Array& source, const Array& result) {
  constexpr int64_t kMostElements = 16'384;
  if (reduce.op != ReduceOp::sum || source.rank() != 2 || !reduce.dims.contains(0) || reduce.dims.contains(1) ||
      !is_floating_point(source.dtype))
    return false;
  const int64_t rows = source.shape[0];
  const int64_t columns = source.shape[1];
  if (source.strides[1] != 1 || rows == 0 || rows > kMaxFoldRows || rows * columns > kMostElements) return false;
  return visit_float(source.dtype, [&]<class T>(T) {
    for (int64_t first = 0; first < columns; first += kMaxFoldColumns) {
      fold_kernels<T>(Fold::sum).columns(source.as<T>() + first, source.strides[0], rows,
                                         std::min(kMaxFoldColumns, columns - first), result.as<T>() + first);
    }
    return are_finite(result.as<T>(), columns);
  });
}

}  // namespace

void run(const Reduce& reduce, const Operands& operands, Workspace& workspace) {
  Array source = operands[Reduce::source];
  const Array& result = operands[Reduce::result];
  if (result.numel() == 0 || try_sum_few_rows(reduce, source, result)) return;
  if (reduce.op == ReduceOp::asum) {
    source = reserve_array(workspace, source.dtype, source.shape, source.order());
    run(Map{MapOp::abs, source.dtype}, {operands.inputs, {&source}}, workspace);
  }
  const ReducePlan plan(reduce, source);
  visit_dtype(source.dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) reduce_as<T>(reduce.op, plan, source, result, workspace);
  });
}

}  // namespace ebb::detail::cpu
