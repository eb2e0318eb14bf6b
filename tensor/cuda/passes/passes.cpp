#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/cuda/kernels/walk.hpp>
#include <ebb/tensor/cuda/passes/passes.hpp>
#include <ebb/tensor/primitives/chain_fusion.hpp>

namespace ebb::detail::planning {
namespace {

std::optional<DType> link_dtype(const Step& step) {
  const auto fits = [](const Ref& ref) {
    return !ref.exists() || ref.array.dtype == DType::boolean || widened(ref.array.dtype) == DType::f32;
  };
  const auto* map = std::get_if<Map>(&step.primitive);
  // The code of pow() would be as long as that of all other formulas.
  const bool has_formula =
      map == nullptr || (widened(map->dtype) == DType::f32 && is_common(map->op) && map->op != MapOp::pow);
  if (!has_formula || !std::ranges::all_of(step.inputs, fits) || !fits(step.outputs[0]) ||
      step.outputs[0].array.numel() >= cuda::Divisor::kLimit) {
    return {};
  }
  return DType::f32;
}

}  // namespace

void optimize_for_gpu(Tape& tape, Device gpu) {
  using cuda::FastPath;
  using cuda::is_fast_path_enabled;
  fold_sums(tape, gpu);
  if (is_fast_path_enabled(FastPath::gradient_slices)) place_gradient_slices(tape, gpu);
  if (is_fast_path_enabled(FastPath::norm_fusion)) fuse_norms(tape, gpu);
  if (is_fast_path_enabled(FastPath::epilogues)) fuse_products(tape, gpu);
  if (is_fast_path_enabled(FastPath::convolution_fusion)) fuse_convolutions(tape, gpu);
  drop_dead_work(tape);
  if (is_fast_path_enabled(FastPath::chains)) {
    const auto takes_epilogue = [](const Primitive& /*primitive*/) { return false; };
    fuse_chains(tape, {gpu, link_dtype, takes_epilogue, cuda::kMaxChainSources, cuda::kMaxChainLinks, false});
  }
  arrange_for_graphs(tape, gpu);
  if (is_fast_path_enabled(FastPath::batched_copies)) batch_copies(tape, gpu);
}

}  // namespace ebb::detail::planning
