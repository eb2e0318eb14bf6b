#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/gather_sum.hpp>

namespace ebb::detail::cpu {
namespace {

template <class T>
void gather_sum_as(GatherSumPass pass, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kColumnGrain = 32;
  const Array& result = operands[GatherSum::result];
  const Array& source = pass == GatherSumPass::source_grad ? result : *operands[GatherSum::source];
  const Array& sums = pass == GatherSumPass::forward ? result : *operands[GatherSum::upstream];
  T* weights = pass == GatherSumPass::weights_grad ? result.as<T>() : data_or_null<T>(operands[GatherSum::weights]);
  const int64_t outer = source.shape[1];
  const int64_t inputs = source.shape[2];
  const int64_t inner = source.shape[3];
  const int64_t outputs = sums.shape[2];
  const int64_t entries = operands[GatherSum::positions].shape[1];

  // A task is a group of planes. If there are few, threads also share a group's outputs or columns.
  int64_t together = inner == 1 ? 8 : 1;
  if (pass == GatherSumPass::weights_grad) together = std::max<int64_t>(outer, 1);
  const int64_t groups = ceil_div(outer, together);
  const int64_t pieces = pass == GatherSumPass::source_grad ? ceil_div(inner, kColumnGrain) : outputs;
  const int64_t count = source.shape[0] * groups * pieces;
  const int64_t cycles = source.shape[0] * outer * entries * (1 + inner / 4);
  const GatherSumKernels<T>& kernels = gather_sum_kernels<T>();
  if (pass != GatherSumPass::forward) run(Fill{0}, {.outputs = operands.outputs}, workspace);
  parallel_for(count, threads_for(cycles, count), [&](Range range, int) {
    for (int64_t at = range.begin, length = 0; at < range.end; at += length) {
      length = std::min(pieces - at % pieces, range.end - at);
      const Range own{at % pieces, at % pieces + length};
      const int64_t item = at / pieces / groups;
      const int64_t first = at / pieces % groups * together;
      const GatherSumPlanes<T> planes{.bounds = operands[GatherSum::bounds].as<int64_t>(),
                                      .positions = operands[GatherSum::positions].as<int64_t>() + item * entries,
                                      .source = source.as<T>() + (item * outer + first) * inputs * inner,
                                      .weights = weights != nullptr ? weights + item * entries : nullptr,
                                      .sums = sums.as<T>() + (item * outer + first) * outputs * inner,
                                      .planes = std::min(together, outer - first),
                                      .inputs = inputs,
                                      .outputs = outputs,
                                      .inner = inner,
                                      .entries = entries};
      if (pass == GatherSumPass::source_grad) {
        kernels.source_grad(planes, {own.begin * kColumnGrain, std::min(own.end * kColumnGrain, inner)});
      } else {
        (pass == GatherSumPass::forward ? kernels.forward : kernels.weights_grad)(planes, own);
      }
    }
  });
}

}  // namespace

void run(const GatherSum& sum, const Operands& operands, Workspace& workspace) {
  const Array& result = operands[GatherSum::result];
  if (result.numel() > 0)
    visit_float(result.dtype, [&]<class T>(T) { gather_sum_as<T>(sum.pass, operands, workspace); });
}

}  // namespace ebb::detail::cpu
