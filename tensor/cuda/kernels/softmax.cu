// A team takes a row in three passes, of which the last two find it in the cache.

#include <cmath>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/bounds.cuh>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/team.cuh>

namespace ebb::detail::cuda {
namespace {

template <class T>
struct Rows {
  Rows(const Array& array, int64_t row_count, int64_t row_length)
      : data(array.as<T>()), count(row_count), length(row_length), teams(Teams::for_work(count, length, true)) {}

  Grid grid() const { return teams.grid(ceil_div(count, teams.count)); }

  const T* data;
  int64_t count, length;
  Teams teams;
};

/// A row, as one member of its team sees it.
template <class T>
struct Row {
  using V = Compute<T>;

  /// Calls `visit(column, value)` for this thread's share of the columns.
  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
    for (int64_t column = first; column < length; column += step) visit(column, convert<V>(values[column]));
  }

  __device__ V probability(V value) const { return std::exp(value - largest) / sum; }

  int64_t index;
  const T* values;
  int64_t first, length, step;
  V largest = -std::numeric_limits<V>::infinity();  // may pass over a NaN, which then spreads through the sum
  V sum = 0;                                        // of exp(value - largest)
};

/// Calls `finish(row)` in each member of each row's team.
template <class T, class Finish>
__device__ void for_each_row(const Rows<T>& rows, const Finish& finish) {
  using V = Compute<T>;
  const Teams& teams = rows.teams;
  const auto larger = [](V a, V b) { return a < b ? b : a; };
  for (int64_t start = int64_t{blockIdx.x} * teams.count; start < rows.count;
       start += int64_t{gridDim.x} * teams.count) {
    const int64_t index = start + teams.index();
    const bool exists = index < rows.count;  // a team without a row still takes part in the merges
    Row<T> row{index, rows.data + (exists ? index * rows.length : 0), teams.member(), exists ? rows.length : 0,
               teams.size};
    row.for_each([&](int64_t, V value) { row.largest = larger(row.largest, value); });
    row.largest = merge_in_team(teams, row.largest, larger);
    row.for_each([&](int64_t, V value) { row.sum += std::exp(value - row.largest); });
    row.sum = merge_in_team(teams, row.sum, [](V a, V b) { return a + b; });
    if (exists) finish(row);
  }
}

template <class T>
struct SoftmaxArguments {
  Rows<T> rows;
  T* result;
  bool log;
};

template <class T>
EBB_KERNEL softmax_rows(const __grid_constant__ SoftmaxArguments<T> task) {
  for_each_row(task.rows, [&](const Row<T>& row) {
    T* result = task.result + row.index * row.length;
    const Compute<T> log_sum = std::log(row.sum);
    row.for_each([&](int64_t column, Compute<T> value) {
      result[column] = convert<T>(task.log ? value - row.largest - log_sum : row.probability(value));
    });
  });
}

template <class T>
struct CrossEntropyArguments {
  Rows<T> logits;
  const int64_t* labels;
  int64_t ignore_index;
  Bounds classes;
  T* losses;
  T* slopes;  // may be null
};

/// A sample with a bad label is reported, and counts as ignored.
template <class T>
EBB_KERNEL cross_entropy_rows(const __grid_constant__ CrossEntropyArguments<T> task) {
  using V = Compute<T>;
  for_each_row(task.logits, [&](const Row<T>& row) {
    const int64_t label = task.labels[row.index];
    const bool counts = label != task.ignore_index && task.classes.admits_label(label, row.index);
    if (row.first == 0) {
      task.losses[row.index] =
          convert<T>(counts ? std::log(row.sum) - (convert<V>(row.values[label]) - row.largest) : 0);
    }
    if (task.slopes == nullptr) return;
    T* slopes = task.slopes + row.index * row.length;
    row.for_each([&](int64_t column, V value) {
      const V target = column == label ? 1 : 0;
      slopes[column] = convert<T>(counts ? row.probability(value) - target : 0);
    });
  });
}

}  // namespace

void run(const Softmax& softmax, const Operands& operands, Workspace& /*workspace*/) {
  const Array& source = operands[Softmax::source];
  const int64_t length = source.rank() == 0 ? 1 : source.shape[-1];
  visit_floating(source.dtype, [&]<class T>(T) {
    const Rows<T> rows(source, source.numel() / length, length);
    launch("softmax_rows", softmax_rows<T>, rows.grid(),
           SoftmaxArguments<T>{rows, operands[Softmax::result].as<T>(), softmax.log});
  });
}

void run(const CrossEntropy& loss, const Operands& operands, Workspace& /*workspace*/) {
  const Array& logits = operands[CrossEntropy::logits];
  visit_floating(logits.dtype, [&]<class T>(T) {
    const CrossEntropyArguments<T> task{.logits = Rows<T>(logits, logits.shape[0], logits.shape[1]),
                                        .labels = operands[CrossEntropy::labels].as<int64_t>(),
                                        .ignore_index = loss.ignore_index,
                                        .classes = Bounds(CrossEntropy::name, logits.shape, 1),
                                        .losses = operands[CrossEntropy::losses].as<T>(),
                                        .slopes = data_or_null<T>(operands[CrossEntropy::slopes])};
    launch("cross_entropy_rows", cross_entropy_rows<T>, task.logits.grid(), task);
  });
}

}  // namespace ebb::detail::cuda
