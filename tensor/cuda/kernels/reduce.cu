// The order of a sum depends on the shapes alone, so it is the same on every run and GPU.

#include <cmath>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/team.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>
#include <ebb/tensor/primitives/reduce_plan.hpp>

namespace ebb::detail::cuda {
namespace {

using enum ReducePlan::Operand;

template <class V>
struct Sum {
  struct State {
    V total;
  };

  __device__ State identity() const { return {0}; }
  template <class T>
  __device__ State state_of(T value, int64_t /*position*/) const {
    const V term = convert<V>(value);
    return {squares ? term * term : term};
  }
  __device__ State merge(State a, State b) const { return {a.total + b.total}; }

  V divisor;
  bool squares;
};

/// The first extreme and its position. NaN displaces any number.
template <class V>
struct Extreme {
  struct State {
    V value;
    int64_t position;
  };

  __device__ State identity() const {
    using Limits = std::numeric_limits<V>;
    const V highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    const V lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return {seeks_largest ? lowest : highest, std::numeric_limits<int64_t>::max()};
  }
  template <class T>
  __device__ State state_of(T value, int64_t position) const {
    return {convert<V>(value), position};
  }
  __device__ State merge(State a, State b) const {
    return beats(b.value, a.value) || (!beats(a.value, b.value) && b.position < a.position) ? b : a;
  }
  __device__ bool beats(V a, V b) const {
    if constexpr (std::floating_point<V>) {
      if (std::isnan(a)) return !std::isnan(b);
    }
    return seeks_largest ? a > b : a < b;
  }

  bool seeks_largest;
  bool gives_position;
};

template <class V>
__device__ void store(const Sum<V>& sum, typename Sum<V>::State state, const Elements& result, int64_t offset) {
  result.store(offset, state.total / sum.divisor);
}

template <class V>
__device__ void store(const Extreme<V>& extreme, typename Extreme<V>::State state, const Elements& result,
                      int64_t offset) {
  extreme.gives_position ? result.store(offset, state.position) : result.store(offset, state.value);
}

/// T is an element, or in a second pass the State of a part.
template <class Fold, class T>
struct ReduceArguments {
  Fold fold;
  const T* source;
  Elements result;
  Walk<2> kept;
  Walk<1> reduced;
  Teams teams;
  int64_t parts = 1;                         // that the elements of each result are dealt into
  typename Fold::State* partials = nullptr;  // [result][part], where there are several
};

/// Folds the elements `first`, `first + step`, ... of one result.
template <class Fold, class T>
__device__ typename Fold::State fold_share(const ReduceArguments<Fold, T>& task, const T* source, int64_t first,
                                           int64_t step) {
  constexpr int kLoadsInFlight = 4;
  const int64_t count = task.reduced.count();
  typename Fold::State state = task.fold.identity();
  for (int64_t start = first; start < count; start += kLoadsInFlight * step) {
    std::array<T, kLoadsInFlight> values{};
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (start + i * step < count) values[i] = source[task.reduced.at(start + i * step)[0]];
    }
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (start + i * step >= count) continue;
      if constexpr (std::same_as<T, typename Fold::State>) {
        state = task.fold.merge(state, values[i]);
      } else {
        state = task.fold.merge(state, task.fold.state_of(values[i], start + i * step));
      }
    }
  }
  return state;
}

template <class Fold, class T>
EBB_KERNEL reduce_in_teams(const __grid_constant__ ReduceArguments<Fold, T> task) {
  using State = typename Fold::State;
  const Teams& teams = task.teams;
  const int64_t rounds = ceil_div(task.kept.count(), teams.count) * task.parts;
  for (int64_t round = blockIdx.x; round < rounds; round += gridDim.x) {
    const int64_t part = round % task.parts;
    const int64_t position = round / task.parts * teams.count + teams.index();
    const bool has_result = position < task.kept.count();
    const auto offsets = task.kept.at(has_result ? position : 0);
    const int64_t first = has_result ? part * teams.size + teams.member() : task.reduced.count();
    const State own = fold_share(task, task.source + offsets[kSource], first, task.parts * teams.size);
    const State all = merge_in_team(teams, own, [&](State a, State b) { return task.fold.merge(a, b); });
    if (!has_result || teams.member() != 0) continue;
    if (task.parts == 1) {
      store(task.fold, all, task.result, offsets[kResult]);
    } else {
      task.partials[offsets[kResult] * task.parts + part] = all;
    }
  }
}

template <class Fold, class T>
void queue(const ReduceArguments<Fold, T>& task) {
  const int64_t rounds = ceil_div(task.kept.count(), task.teams.count) * task.parts;
  launch("reduce_in_teams", reduce_in_teams<Fold, T>, task.teams.grid(rounds), task);
}

/// A second launch merges the parts, if there are several.
template <class Fold, class T>
void reduce_with(const Fold& fold, const ReducePlan& plan, const T* source, const Array& result, Workspace& workspace) {
  using State = typename Fold::State;
  const int64_t results = plan.kept.count();
  const int64_t elements = plan.reduced.count();
  const bool are_neighbours = results == 1 || plan.reduced.strides(0)[kSource] < plan.kept.strides(0)[kSource];
  const Teams teams = Teams::for_work(results, elements, are_neighbours);
  const int64_t parts = teams.parts_for(results, elements);

  ReduceArguments<Fold, T> task{fold, source, Elements::of(&result), Walk<2>(plan.kept), Walk<1>(plan.reduced), teams};
  if (parts == 1) {
    queue(task);
    return;
  }
  task.parts = parts;
  task.partials = workspace.reserve<State>(results * parts);
  queue(task);
  queue(ReduceArguments<Fold, State>{fold, task.partials, task.result, Walk<2>(Loop().nest(results, {parts, 1})),
                                     Walk<1>(Loop(parts, 1)), Teams::for_work(results, parts, true)});
}

template <class T>
void reduce_as(const Reduce& reduce, const Array& source, const Array& result, Workspace& workspace) {
  const ReducePlan plan(reduce, source);
  const ReduceOp op = reduce.op;
  using Wide = std::conditional_t<std::integral<T>, int64_t, double>;  // as on the CPU
  if (reduce.adds()) {
    const Sum<Wide> sum{static_cast<Wide>(reduce.averages() ? plan.reduced.count() : 1), reduce.squares()};
    reduce_with(sum, plan, source.as<T>(), result, workspace);
  } else {
    const Extreme<Wide> extreme{op == ReduceOp::max || op == ReduceOp::argmax,
                                op == ReduceOp::argmax || op == ReduceOp::argmin};
    reduce_with(extreme, plan, source.as<T>(), result, workspace);
  }
}

}  // namespace

void run(const Reduce& reduce, const Operands& operands, Workspace& workspace) {
  const Array& source = operands[Reduce::source];
  const Array& result = operands[Reduce::result];
  if (reduce.op == ReduceOp::asum) {
    sum_magnitudes(source, result, workspace);
  } else {
    visit_dtype(source.dtype, [&]<class T>(T) { reduce_as<T>(reduce, source, result, workspace); });
  }
}

}  // namespace ebb::detail::cuda
