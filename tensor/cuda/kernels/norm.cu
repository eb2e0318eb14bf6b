// All that Norm and its gradient need of a row or column is two sums. One kernel takes those, and another applies them.

#include <cmath>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/team.cuh>
#include <utility>

namespace ebb::detail::cuda {
namespace {

struct Sums {
  double first, second;
};

enum class Summand : uint8_t {
  value,              // x
  squared_deviation,  // (x - mean)²
  gradient,           // g, and g times the standardized value
  weighted_gradient,  // the same, with g times the weight
  partial,            // the Sums of an earlier launch
};

template <class T>
struct Matrix {
  __device__ int64_t statistic(int64_t row, int64_t column) const { return dim == 1 ? row : column; }
  __device__ T scale(int64_t index) const { return static_cast<T>(1 / std::sqrt(variances[index] + eps)); }
  __device__ T weight_at(int64_t column) const { return weight != nullptr ? weight[column] : 1; }
  __device__ T standardized(int64_t row, int64_t column) const {
    const int64_t index = statistic(row, column);
    return static_cast<T>(x[row * columns + column] - means[index]) * scale(index);
  }

  const T *x, *weight, *g;
  double *means, *variances;
  int64_t rows, columns, dim;
  double eps;
};

template <class T>
struct SumArguments {
  __device__ Sums term(int64_t result, int64_t i) const {
    if (summand == Summand::partial) return earlier[result * length + i];
    const int64_t row = over == 1 ? result : i;
    const int64_t column = over == 1 ? i : result;
    const int64_t at = row * matrix.columns + column;
    if (summand == Summand::value) return {matrix.x[at], 0};
    if (summand == Summand::squared_deviation) {
      const double deviation = matrix.x[at] - matrix.means[result];
      return {deviation * deviation, 0};
    }
    const T g = matrix.g[at] * (summand == Summand::weighted_gradient ? matrix.weight_at(column) : 1);
    return {g, g * matrix.standardized(row, column)};
  }

  Matrix<T> matrix;
  Summand summand;
  int64_t over, results, length;
  Teams teams;
  double divisor;
  Elements firsts, seconds;  // the second may be absent
  int64_t parts = 1;
  Sums* partials = nullptr;  // [result][part], which take the results' place where there are several parts
  const Sums* earlier = nullptr;
};

template <class T>
EBB_KERNEL norm_sums(const __grid_constant__ SumArguments<T> task) {
  const Teams& teams = task.teams;
  const auto add = [](Sums a, Sums b) { return Sums{a.first + b.first, a.second + b.second}; };
  const int64_t rounds = ceil_div(task.results, teams.count) * task.parts;
  for (int64_t round = blockIdx.x; round < rounds; round += gridDim.x) {
    const int64_t part = round % task.parts;
    const int64_t result = round / task.parts * teams.count + teams.index();
    const int64_t length = result < task.results ? task.length : 0;
    Sums sums{};
    for (int64_t i = part * teams.size + teams.member(); i < length; i += task.parts * teams.size)
      sums = add(sums, task.term(result, i));
    sums = merge_in_team(teams, sums, add);
    if (result >= task.results || teams.member() != 0) continue;
    if (task.parts > 1) {
      task.partials[result * task.parts + part] = sums;
      continue;
    }
    task.firsts.store(result, sums.first / task.divisor);
    if (task.seconds.data != nullptr) task.seconds.store(result, sums.second / task.divisor);
  }
}

/// Sums, or averages, over the dimension `over`.
template <class T>
void take_sums(const Matrix<T>& matrix, Summand summand, int64_t over, bool averages, Elements firsts, Elements seconds,
               Workspace& workspace) {
  const int64_t results = over == 1 ? matrix.rows : matrix.columns;
  const int64_t length = over == 1 ? matrix.columns : matrix.rows;
  const Teams teams = Teams::for_work(results, length, over == 1);
  SumArguments<T> task{matrix, summand, over, results, length, teams, averages ? static_cast<double>(length) : 1,
                       firsts, seconds};
  const auto queue = [&] {
    launch("norm_sums", norm_sums<T>, task.teams.grid(ceil_div(results, task.teams.count) * task.parts), task);
  };
  task.parts = teams.parts_for(results, length);
  if (task.parts > 1) {
    task.partials = workspace.reserve<Sums>(results * task.parts);
    queue();
    task.summand = Summand::partial;
    task.earlier = task.partials;
    task.length = std::exchange(task.parts, 1);
    task.teams = Teams::for_work(results, task.length, true);
  }
  queue();
}

template <class T>
struct ApplyArguments {
  Matrix<T> matrix;
  T* result;
  const T* bias;
  // Going backward, for each statistic: the sums of g and of g times the standardized value, and what they count for.
  const T *shifts, *slopes;
  T shift_share, slope_share;
};

template <class T>
EBB_KERNEL norm_apply(const __grid_constant__ ApplyArguments<T> task) {
  const Matrix<T>& matrix = task.matrix;
  for_each_position(matrix.rows * matrix.columns, [&](int64_t at) {
    const int64_t row = at / matrix.columns;
    const int64_t column = at % matrix.columns;
    const T z = matrix.standardized(row, column);
    const T weight = matrix.weight_at(column);
    if (matrix.g == nullptr) {
      task.result[at] = z * weight + (task.bias != nullptr ? task.bias[column] : 0);
      return;
    }
    // A row's sums have the weights in them, and a column's have not.
    const int64_t index = matrix.statistic(row, column);
    const T shared = task.shifts[index] * task.shift_share + z * task.slopes[index] * task.slope_share;
    task.result[at] = (matrix.g[at] * weight - shared * (matrix.dim == 1 ? 1 : weight)) * matrix.scale(index);
  });
}

template <class T>
Matrix<T> matrix_of(const Norm& norm, const Array& x, const Array* weight, const Array* g, const Array& statistics) {
  auto* means = statistics.as<double>();
  return {x.as<T>(),
          data_or_null<T>(weight),
          data_or_null<T>(g),
          means,
          means + statistics.shape[1],
          x.shape[0],
          x.shape[1],
          norm.dim,
          norm.eps};
}

}  // namespace

void run(const Norm& norm, const Operands& operands, Workspace& workspace) {
  const Array& result = operands[Norm::result];
  const Array& statistics = operands[Norm::statistics];
  visit_float(result.dtype, [&]<class T>(T) {
    const Matrix<T> matrix = matrix_of<T>(norm, operands[Norm::source], operands[Norm::weight], nullptr, statistics);
    if (norm.centers) {
      take_sums(matrix, Summand::value, norm.dim, true, Elements::of(&statistics), {}, workspace);
    } else {
      fill(0, statistics);
    }
    take_sums(matrix, Summand::squared_deviation, norm.dim, true, {statistics.at(statistics.shape[1]), DType::f64}, {},
              workspace);
    launch("norm_apply", norm_apply<T>, grid_for(result.numel()),
           ApplyArguments<T>{matrix, result.as<T>(), data_or_null<T>(operands[Norm::bias]), nullptr, nullptr, 0, 0});
  });
}

void run(const NormGrad& grad, const Operands& operands, Workspace& workspace) {
  const Norm& norm = grad.norm;
  const Array& dx = operands[NormGrad::source_grad];
  visit_float(dx.dtype, [&]<class T>(T) {
    const Matrix<T> matrix = matrix_of<T>(norm, operands[NormGrad::source], operands[NormGrad::weight],
                                          &operands[NormGrad::upstream], operands[NormGrad::statistics]);
    Array shifts = operands[NormGrad::bias_grad];
    Array slopes = operands[NormGrad::weight_grad];
    take_sums(matrix, Summand::gradient, 0, false, Elements::of(&shifts), Elements::of(&slopes), workspace);
    if (norm.dim == 1) {
      for (Array* sums : {&shifts, &slopes}) *sums = reserve_array(workspace, dx.dtype, {matrix.rows}, {0});
      take_sums(matrix, Summand::weighted_gradient, 1, false, Elements::of(&shifts), Elements::of(&slopes), workspace);
    }
    const T share = 1 / static_cast<T>(dx.shape[norm.dim]);
    launch("norm_apply", norm_apply<T>, grid_for(dx.numel()),
           ApplyArguments<T>{matrix, dx.as<T>(), nullptr, shifts.as<T>(), slopes.as<T>(), norm.centers ? share : 0,
                             share});
  });
}

}  // namespace ebb::detail::cuda
