#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/softmax_rows.cuh>

namespace ebb::detail::cuda {
namespace {

template <class V>
struct SoftmaxArguments {
  Rows<V> rows;
  Vectors<V> result;
  bool log;
};

template <class V>
EBB_KERNEL softmax_rows(const __grid_constant__ SoftmaxArguments<V> task) {
  task.rows.rounds.for_each([&](const Share& share) {
    const Exponentials<V> row = task.rows.exponentials(share);
    const V log_sum = std::log(row.sum);
    task.rows.write(share, task.result, [&](int64_t /*column*/, V logit) {
      return task.log ? logit - row.largest - log_sum : row.probability(logit);
    });
  });
}

}  // namespace

void run(const Softmax& softmax, const Operands& operands, Workspace& /*workspace*/) {
  const Array& source = operands[Softmax::source];
  const int64_t length = source.rank() == 0 ? 1 : source.shape[-1];
  visit_compute(source.dtype, [&]<class V>(V) {
    const Rows<V> rows(source, source.numel() / length, length);
    launch("softmax_rows", softmax_rows<V>, rows.rounds.grid(),
           SoftmaxArguments<V>{rows, Vectors<V>(operands[Softmax::result]), softmax.log});
  });
}

}  // namespace ebb::detail::cuda
