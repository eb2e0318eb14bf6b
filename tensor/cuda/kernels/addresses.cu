#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>

namespace ebb::detail::cuda {
namespace {

struct ListArguments {
  std::byte* first;
  int64_t element_size;
  std::byte** list;
  Walk<1> walk;
};

EBB_KERNEL list_addresses(const __grid_constant__ ListArguments task) {
  for_each_position(task.walk.count(), [&](int64_t position) {
    task.list[position] = task.first + task.walk.at(position)[0] * task.element_size;
  });
}

}  // namespace

// An upload would do too, but a graph cannot hold one.
std::byte** list_matrices(const Array& matrices, Workspace& workspace) {
  const Shape batch = batch_of(matrices.shape);
  const Loop loop(batch, row_major_order(batch.size()), {batch_of(matrices.strides)});
  auto** list = workspace.reserve<std::byte*>(loop.count());
  launch("list_addresses", list_addresses, grid_for(loop.count()),
         ListArguments{matrices.data(), element_size(matrices.dtype), list, Walk<1>(loop)});
  return list;
}

}  // namespace ebb::detail::cuda
