#include <atomic>
#include <cmath>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/folds.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <ebb/tensor/primitives/reduce_plan.hpp>

namespace ebb::detail::cpu {
namespace {

using enum ReducePlan::Operand;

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
  if (kFold == Fold::sum || kFold == Fold::product) return kFold == Fold::sum ? 0 : 1;
  if (kFold == Fold::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
}

/// Stores a floating-point result.
void store_real(const Array& result, int64_t offset, double value) {
  visit_dtype(result.dtype, [&]<class T>(T) { result.as<T>()[offset] = convert<T>(value); });
}

/// The elements of one result that a SIMD kernel has folded.
template <class T>
struct Folded {
  Wide<T> value;
  const T* data;
  int64_t length, step, position;
};

/// A running sum, product, maximum or minimum.
template <Fold kFold, class T>
struct Value {
  static constexpr Fold kOp = kFold;
  static Value empty() { return {identity<kFold, Wide<T>>()}; }

  Wide<T> value;

  void add(Wide<T> next, int64_t /*position*/ = 0) {
    if constexpr (kFold == Fold::sum) {
      value += next;
    } else if constexpr (kFold == Fold::product) {
      value *= next;
    } else {
      value = beats<kFold>(next, value) ? next : value;
    }
  }
  /// The kernels add in T, so a sum that overflowed is taken again.
  void add(const Folded<T>& run) {
    if (kFold != Fold::sum || std::integral<T> || std::isfinite(run.value)) return add(run.value);
    for (int64_t i = 0; i < run.length; ++i) add(run.data[i * run.step]);
  }
  void merge(const Value& later) { add(later.value); }
  void store(const Array& result, int64_t offset, int64_t divisor) const {
    if constexpr (std::integral<T>) {
      using Result = std::conditional_t<kFold == Fold::sum || kFold == Fold::product, int64_t, T>;
      if (result.dtype == DType::i8) return void(result.as<int8_t>()[offset] = static_cast<int8_t>(value));
      result.as<Result>()[offset] = static_cast<Result>(value);
    } else {
      const double quotient = divisor == 1 ? value : value / static_cast<double>(divisor);
      if (result.dtype != dtype_of<T>()) return store_real(result, offset, quotient);
      result.as<T>()[offset] = static_cast<T>(quotient);
    }
  }
};

/// A running sum of squares.
struct Squares {
  static Squares empty() { return {0}; }

  double value;

  void add(double next, int64_t /*position*/) { value += next * next; }
  void merge(const Squares& later) { value += later.value; }
  void store(const Array& result, int64_t offset, int64_t divisor) const {
    store_real(result, offset, value / static_cast<double>(divisor));
  }
};

/// The running position of the first extreme.
template <Fold kFold, class T>
struct Position {
  static constexpr Fold kOp = kFold;
  static Position empty() { return {identity<kFold, Wide<T>>(), 0}; }

  Wide<T> value;
  int64_t position;

  void add(Wide<T> next, int64_t next_position) {
    if (beats<kFold>(next, value)) *this = {next, next_position};
  }
  /// Few runs have a new extreme, and only those are searched.
  void add(const Folded<T>& run) {
    if (!beats<kFold>(run.value, value)) return;
    int64_t i = 0;
    while (beats<kFold, T>(static_cast<T>(run.value), run.data[i * run.step])) ++i;
    *this = {run.value, run.position + i};
  }
  void merge(const Position& later) { add(later.value, later.position); }
  void store(const Array& result, int64_t offset, int64_t /*divisor*/) const {
    result.as<int64_t>()[offset] = position;
  }
};

/// A run of `length` elements, the first at `position`, for each of `count` neighbouring results.
template <class T>
struct Tile {
  const T* data;
  int64_t count, result_step;
  int64_t length, step;
  int64_t position;
};

constexpr int64_t kShortestRun = 8;

/// Whether the elements of a result lie side by side, and are enough for a SIMD kernel.
bool has_long_runs(const ReducePlan& plan) {
  return plan.reduced.strides(0)[kSource] == 1 && plan.reduced.size(0) >= kShortestRun;
}

/// Like fold(), where either the elements of a result or the results are contiguous. False elsewhere.
template <class State, class T>
bool fold_with_simd(const ReducePlan& plan, State* states, const Tile<T>& tile) {
  using Kernels = FoldKernels<State::kOp, T>;
  const Kernels& kernels = Kernels::current();
  const auto [data, count, result_step, length, step, position] = tile;
  if (has_long_runs(plan)) {
    for (int64_t i = 0; i < count; ++i) {
      const T* run = data + i * result_step;
      states[i].add(Folded<T>{kernels.run(run, length), run, length, 1, position});
    }
    return true;
  }
  if (plan.kept.strides(0)[kSource] != 1 || plan.kept.size(0) < kShortestRun) return false;
  std::array<typename Kernels::Partial, kMaxFoldColumns> columns;
  for (int64_t row = 0; row < length; row += kMaxFoldRows) {
    const int64_t rows = std::min(kMaxFoldRows, length - row);
    kernels.columns(data + row * step, step, rows, count, columns.data());
    for (int64_t i = 0; i < count; ++i)
      states[i].add(Folded<T>{columns[static_cast<size_t>(i)], data + row * step + i, rows, step, position + row});
  }
  return true;
}

template <class T>
bool fold_with_simd(const ReducePlan& plan, Squares* states, const Tile<T>& tile) {
  if (!has_long_runs(plan)) return false;
  for (int64_t i = 0; i < tile.count; ++i)
    states[i].value += sum_of_squares(tile.data + i * tile.result_step, tile.length);
  return true;
}

template <class State, class T>
void fold(const ReducePlan& plan, State* states, const Tile<T>& tile) {
  if (fold_with_simd(plan, states, tile)) return;
  const auto [data, count, result_step, length, step, position] = tile;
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

/// The same for halves and i8, which are widened to T a part at a time.
template <class T, class State>
void fold_widened(const ReducePlan& plan, State* states, const Tile<std::byte>& tile, DType dtype) {
  constexpr int64_t kRows = 16;
  alignas(64) std::array<T, kRows * kMaxFoldColumns> values;
  const bool is_by_rows = plan.kept.strides(0)[kSource] == 1 && !has_long_runs(plan);
  const int64_t longest = is_by_rows ? kRows : std::min(std::ssize(values), tile.length);
  const int64_t most = std::ssize(values) / longest;
  for (int64_t first = 0; first < tile.count; first += most) {
    for (int64_t done = 0; done < tile.length; done += longest) {
      const int64_t count = std::min(most, tile.count - first);
      const int64_t length = std::min(longest, tile.length - done);
      const Elements data =
          Elements(const_cast<std::byte*>(tile.data), dtype) + (first * tile.result_step + done * tile.step);
      read_block(is_by_rows ? Block{data, length, count, tile.step, 1}
                            : Block{data, count, length, tile.result_step, tile.step},
                 values.data(), dtype_of<T>());
      fold(
          plan, states + first,
          Tile<T>{values.data(), count, is_by_rows ? 1 : length, length, is_by_rows ? count : 1, tile.position + done});
    }
  }
}

/// Folds `elements` of each of `results`, and hands them in order to `take(states, count, the first offset in the
/// result)`.
template <class State, class T>
void fold_results(const ReducePlan& plan, const Array& source, Range results, Range elements,
                  const std::function<void(const State*, int64_t, int64_t)>& take) {
  const Offsets& step = plan.kept.strides(0);
  std::array<State, kMaxFoldColumns> states;
  plan.kept.for_each_run(results, [&](const Offsets& at, int64_t length) {
    for (int64_t first = 0; first < length; first += kMaxFoldColumns) {
      const int64_t count = std::min(kMaxFoldColumns, length - first);
      std::fill_n(states.begin(), count, State::empty());
      int64_t position = elements.begin;
      plan.reduced.for_each_run(elements, [&](const Offsets& inner, int64_t run) {
        const std::byte* data = source.at(at[kSource] + first * step[kSource] + inner[kSource]);
        const auto tile = [&]<class Element>(const Element* elements) {
          return Tile<Element>{elements, count, step[kSource], run, plan.reduced.strides(0)[kSource], position};
        };
        const bool is_narrow = element_size(source.dtype) < int64_t{sizeof(T)};
        if (!is_narrow) fold(plan, states.data(), tile(reinterpret_cast<const T*>(data)));
        if constexpr (sizeof(T) == 4) {
          if (is_narrow) fold_widened<T>(plan, states.data(), tile(data), source.dtype);
        }
        position += run;
      });
      take(states.data(), count, at[kResult] + first * step[kResult]);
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
  const int64_t step = plan.kept.strides(0)[kResult];
  const int64_t cycles = results * elements / 4;
  const int64_t parts = std::min({results * elements / kElementsPerPart, elements / results, kMaxParts});

  if (results >= kManyResults || parts <= 1) {
    parallel_for(results, threads_for(cycles, results), [&](Range range, int) {
      const auto store = [&](const State* states, int64_t count, int64_t offset) {
        for (int64_t i = 0; i < count; ++i) states[i].store(result, offset + i * step, divisor);
      };
      fold_results<State, T>(plan, source, range, {0, elements}, std::cref(store));
    });
    return;
  }
  auto* partial = workspace.reserve<State>(parts * results);
  parallel_for(parts, threads_for(cycles, parts), [&](Range range, int) {
    for (int64_t part = range.begin; part < range.end; ++part) {
      const auto keep = [&](const State* states, int64_t count, int64_t offset) {
        for (int64_t i = 0; i < count; ++i) partial[part * results + offset + i * step] = states[i];
      };
      fold_results<State, T>(plan, source, {0, results}, share_of(elements, parts, part), std::cref(keep));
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
    case ReduceOp::prod: return with(Value<Fold::product, T>{});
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
      !is_floating_point(source.dtype) || is_half(source.dtype))
    return false;
  const int64_t rows = source.shape[0];
  const int64_t columns = source.shape[1];
  if (source.strides[1] != 1 || rows == 0 || rows > kMaxFoldRows || rows * columns > kMostElements) return false;
  return visit_float(source.dtype, [&]<class T>(T) {
    for (int64_t first = 0; first < columns; first += kMaxFoldColumns) {
      FoldKernels<Fold::sum, T>::current().columns(source.as<T>() + first, source.strides[0], rows,
                                                   std::min(kMaxFoldColumns, columns - first), result.as<T>() + first);
    }
    return are_finite(result.as<T>(), columns);
  });
}

/// Sums of few rows each need no wider totals, so the kernel writes them in place. False if one is not finite.
template <class T>
bool try_sum_in_place(const ReducePlan& plan, const Array& source, const Array& result) {
  const Offsets& step = plan.kept.strides(0);
  const int64_t rows = plan.reduced.count();
  if (plan.reduced.depth() > 1 || rows == 0 || rows > kMaxFoldRows || has_long_runs(plan) || step[kSource] != 1 ||
      step[kResult] != 1 || plan.kept.size(0) < kShortestRun) {
    return false;
  }
  const auto add_columns = FoldKernels<Fold::sum, T>::current().columns;
  std::atomic<bool> is_finite = true;
  parallel_for(result.numel(), threads_for(result.numel() * rows / 4, result.numel()), [&](Range range, int) {
    plan.kept.for_each_run(range, [&](const Offsets& at, int64_t length) {
      T* sums = result.as<T>() + at[kResult];
      for (int64_t first = 0; first < length; first += kMaxFoldColumns) {
        add_columns(source.as<T>() + at[kSource] + first, plan.reduced.strides(0)[kSource], rows,
                    std::min(kMaxFoldColumns, length - first), sums + first);
      }
      if (!are_finite(sums, length)) is_finite = false;
    });
  });
  return is_finite;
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
  if (reduce.op == ReduceOp::sum && source.dtype == DType::f32 && try_sum_in_place<float>(plan, source, result)) return;
  const DType dtype = source.dtype == DType::i8 ? DType::i32 : widened(source.dtype);
  visit_dtype(dtype == DType::boolean ? DType::u8 : dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T> && !std::same_as<T, bool> && !std::same_as<T, int8_t>)
      reduce_as<T>(reduce.op, plan, source, result, workspace);
  });
}

}  // namespace ebb::detail::cpu
