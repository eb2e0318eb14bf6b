// Reductions of any dtype and layout. sums.cu has a quicker way for the usual sums.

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

template <class Fold, class T>
struct ReduceArguments {
  Fold fold;
  const T* source;
  Elements result;
  Walk<2> kept;
  Walk<1> reduced;
  Reduction<typename Fold::State> reduction;
};

template <class Fold, class T>
EBB_KERNEL reduce_in_teams(const __grid_constant__ ReduceArguments<Fold, T> task) {
  using State = typename Fold::State;
  const Fold& fold = task.fold;
  task.reduction.run(
      fold.identity(),
      [&](const Share& share) {
        const T* source = task.source + task.kept.at(share.result)[kSource];
        State state = fold.identity();
        overlapped<4>(
            share.first, task.reduced.count(), share.step, [&](int64_t i) { return source[task.reduced.at(i)[0]]; },
            [&](int64_t i, T value) { state = fold.merge(state, fold.state_of(value, i)); });
        return state;
      },
      [&](State a, State b) { return fold.merge(a, b); },
      [&](int64_t result, State state) {
        if (task.reduction.rounds.teams.member() == 0) store(fold, state, task.result, task.kept.at(result)[kResult]);
      });
}

template <class Fold, class T>
void reduce_with(const Fold& fold, const ReducePlan& plan, const T* source, const Array& result, Workspace& workspace) {
  const int64_t results = plan.kept.count();
  const int64_t elements = plan.reduced.count();
  const bool are_neighbours = results == 1 || plan.reduced.strides(0)[kSource] < plan.kept.strides(0)[kSource];
  const ReduceArguments<Fold, T> task{
      fold,
      source,
      Elements::of(&result),
      Walk<2>(plan.kept),
      Walk<1>(plan.reduced),
      {Teams::for_work(results, elements, are_neighbours), results, elements, 16, workspace}};
  launch("reduce_in_teams", reduce_in_teams<Fold, T>, task.reduction.rounds.grid(), task);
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
    const Extreme<Compute<T>> extreme{op == ReduceOp::max || op == ReduceOp::argmax,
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
  } else if (!add_up_vectors(reduce, source, result, workspace)) {
    visit_dtype(source.dtype, [&]<class T>(T) { reduce_as<T>(reduce, source, result, workspace); });
  }
}

}  // namespace ebb::detail::cuda
