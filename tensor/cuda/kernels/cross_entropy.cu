// A sample with a bad label is reported. Its loss and its gradient are 0.

#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/bounds.cuh>
#include <ebb/tensor/cuda/kernels/softmax_rows.cuh>

namespace ebb::detail::cuda {
namespace {

template <class V>
struct Samples {
  Samples(const Array& logits, const Array& label_array, int64_t ignored)
      : rows(logits, logits.shape[0], logits.shape[1]), labels(label_array.as<int64_t>()), ignore_index(ignored) {}

  __device__ V loss(int64_t sample, const Exponentials<V>& row, const Bounds& classes) const {
    const int64_t label = labels[sample];
    if (label == ignore_index || !classes.admits_label(label, sample)) return 0;
    return std::log(row.sum) - (rows.logits.load(sample * rows.length + label) - row.largest);
  }

  /// Of the sample's loss times `weight`.
  __device__ void write_gradient(const Share& share, const Exponentials<V>& row, V weight,
                                 const Vectors<V>& result) const {
    const int64_t label = labels[share.result];
    const bool counts = label != ignore_index && label >= 0 && label < rows.length;
    rows.write(share, result, [&](int64_t column, V logit) {
      return counts ? weight * (row.probability(logit) - (column == label ? 1 : 0)) : 0;
    });
  }

  Rows<V> rows;
  const int64_t* labels;
  int64_t ignore_index;
};

template <class V>
struct LossArguments {
  Samples<V> samples;
  Bounds classes;
  Vectors<V> losses, slopes;
};

template <class V>
EBB_KERNEL cross_entropy_rows(const __grid_constant__ LossArguments<V> task) {
  const Samples<V>& samples = task.samples;
  samples.rows.rounds.for_each([&](const Share& share) {
    const Exponentials<V> row = samples.rows.exponentials(share);
    if (!share.exists) return;
    if (share.first == 0) task.losses.store({share.result, 1}, {samples.loss(share.result, row, task.classes)});
    if (task.slopes.exists()) samples.write_gradient(share, row, 1, task.slopes);
  });
}

struct Tally {
  double loss, count;
};

template <class V>
struct MeanLossArguments {
  Samples<V> samples;
  Bounds classes;
  Elements mean;
  Exponentials<V>* statistics;
  Tally* tallies;  // of each block
  unsigned* ticket;
};

/// The block that finishes last adds up the tallies of all.
template <class V>
EBB_KERNEL mean_cross_entropy(const __grid_constant__ MeanLossArguments<V> task) {
  const Samples<V>& samples = task.samples;
  Tally tally{};
  samples.rows.rounds.for_each([&](const Share& share) {
    const Exponentials<V> row = samples.rows.exponentials(share);
    if (!share.exists || share.first != 0) return;
    task.statistics[share.result] = row;
    tally.loss += samples.loss(share.result, row, task.classes);
    tally.count += samples.labels[share.result] != samples.ignore_index ? 1 : 0;
  });
  const Teams block{1, static_cast<int>(blockDim.x), 1};
  const auto add = [](Tally a, Tally b) { return Tally{a.loss + b.loss, a.count + b.count}; };
  tally = merge_in_team(block, tally, add);
  if (gridDim.x > 1) {
    if (threadIdx.x == 0) task.tallies[blockIdx.x] = tally;
    if (!is_last_to_arrive(task.ticket, gridDim.x)) return;
    tally = {};
    for (unsigned other = threadIdx.x; other < gridDim.x; other += blockDim.x) tally = add(tally, task.tallies[other]);
    tally = merge_in_team(block, tally, add);
  }
  if (threadIdx.x != 0) return;
  task.mean.store(0, tally.loss / tally.count);
  task.statistics[samples.rows.rounds.results] = {0, static_cast<V>(tally.count)};
}

template <class V>
struct MeanLossGradArguments {
  Samples<V> samples;
  const Exponentials<V>* statistics;
  Vectors<V> upstream, gradient;
};

template <class V>
EBB_KERNEL mean_cross_entropy_grad(const __grid_constant__ MeanLossGradArguments<V> task) {
  const Rounds& rounds = task.samples.rows.rounds;
  const V weight = task.upstream.load(0) / task.statistics[rounds.results].sum;
  rounds.for_each([&](const Share& share) {
    if (!share.exists) return;
    const Exponentials<V> row = task.statistics[share.result];
    task.samples.write_gradient(share, row, weight, task.gradient);
  });
}

}  // namespace

void run(const CrossEntropy& loss, const Operands& operands, Workspace& /*workspace*/) {
  const Array& logits = operands[CrossEntropy::logits];
  visit_compute(logits.dtype, [&]<class V>(V) {
    const LossArguments<V> task{{logits, operands[CrossEntropy::labels], loss.ignore_index},
                                Bounds(CrossEntropy::name, logits.shape, 1),
                                Vectors<V>(operands[CrossEntropy::losses]),
                                Vectors<V>(operands[CrossEntropy::slopes])};
    launch("cross_entropy_rows", cross_entropy_rows<V>, task.samples.rows.rounds.grid(), task);
  });
}

void run(const MeanCrossEntropy& loss, const Operands& operands, Workspace& workspace) {
  const Array& logits = operands[MeanCrossEntropy::logits];
  visit_compute(logits.dtype, [&]<class V>(V) {
    const Samples<V> samples(logits, operands[MeanCrossEntropy::labels], loss.ignore_index);
    const Grid grid = samples.rows.rounds.grid();
    launch("mean_cross_entropy", mean_cross_entropy<V>, grid,
           MeanLossArguments<V>{samples, Bounds(CrossEntropy::name, logits.shape, 1),
                                Elements::of(&operands[MeanCrossEntropy::loss]),
                                operands[MeanCrossEntropy::statistics].as<Exponentials<V>>(),
                                workspace.reserve<Tally>(grid.blocks), context().tickets()});
  });
}

void run(const MeanCrossEntropyGrad& grad, const Operands& operands, Workspace& /*workspace*/) {
  using Grad = MeanCrossEntropyGrad;
  visit_compute(operands[Grad::logits].dtype, [&]<class V>(V) {
    const MeanLossGradArguments<V> task{{operands[Grad::logits], operands[Grad::labels], grad.loss.ignore_index},
                                        operands[Grad::statistics].as<Exponentials<V>>(),
                                        Vectors<V>(operands[Grad::upstream]),
                                        Vectors<V>(operands[Grad::logits_grad])};
    launch("mean_cross_entropy_grad", mean_cross_entropy_grad<V>, task.samples.rows.rounds.grid(), task);
  });
}

}  // namespace ebb::detail::cuda
