#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/core/meta_tensors.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb {

using namespace detail;

Tensor cat(const Tensors& tensors, int64_t dim) {
  check(!tensors.empty(), "cat", "there are no tensors to join");
  // As in PyTorch, shape [0] joins anything, so that a loop can start from it.
  Tensors parts;
  DType dtype = DType::boolean;
  for (const Tensor& tensor : tensors) {
    check_defined("cat", tensor);
    if (tensor.shape() != Shape{0}) parts.push_back(tensor);
    dtype = promote_types(dtype, tensor.dtype());
  }
  if (parts.empty()) parts = tensors;

  const Tensor& first = parts.front();
  check(first.dim() > 0, "cat", "tensors of shape [] have no dimension to join along; use stack()");
  dim = wrap_dim("cat", dim, first.shape());
  if (is_tracing_graph()) return trace_as("cat", tensors, {{"dim", dim}}, [&] { return cat(tensors, dim); });
  Shape shape = first.shape();
  int64_t length = 0;
  Device device = first.device();
  for (const Tensor& part : parts) {
    if (part.dim() == first.dim()) shape[dim] = part.size(dim);
    length += shape[dim];
    check(part.shape() == shape, "cat", "cannot join ", first.shape(), " and ", part.shape(), " along dimension ", dim);
    if (part.device() == device) continue;
    if (!skips_draws() || (part.device() != Device::meta && device != Device::meta)) fail_devices("cat", {first, part});
    device = Device::meta;
  }
  shape[dim] = length;

  // As in PyTorch, images that are all channels-last stay so.
  const auto is_channels_last = [](const Tensor& part) { return part.dim() > 3 && image_order(part)[-1] == 1; };
  const bool stays = std::ranges::all_of(parts, is_channels_last);
  Tensor result = allocate(shape, stays ? image_order(first) : row_major_order(shape.size()), dtype, device);
  inherit_reordering(first, result);
  Concat concat{dim, {0}};
  for (const Tensor& part : parts) {
    const int64_t start = concat.bounds.back();
    concat.bounds.push_back(start + part.size(dim));
    dispatch(Copy{}, {part.detach()}, {result.slice(dim, start, concat.bounds.back())});
  }
  dispatch(Movement{std::move(concat)}, parts, {result});
  return result;
}

Tensor stack(const Tensors& tensors, int64_t dim) {
  check(!tensors.empty(), "stack", "there are no tensors to join");
  const Shape& shape = tensors.front().shape();
  check(dim >= -shape.size() - 1 && dim <= shape.size(), "stack", "dimension ", dim, " is out of range for shape ",
        shape);
  Tensors parts;
  for (const Tensor& tensor : tensors) {
    check(tensor.shape() == shape, "stack", "the shapes differ: ", shape, " and ", tensor.shape());
    parts.push_back(tensor.unsqueeze(dim));
  }
  return cat(parts, dim);
}

Dims detail::image_order(const Tensor& images) {
  const bool is_channels_last =
      images.dim() > 2 && !images.is_contiguous() && is_in_order(images, channels_last_order(images.dim()));
  return is_channels_last ? channels_last_order(images.dim()) : row_major_order(images.dim());
}

Tensor detail::unslice(const Tensor& source, const Slice& slice, const Shape& shape, const Dims& order) {
  Tensor result = allocate(shape, order, source.dtype(), source.device()).fill_(0);
  inherit_reordering(source, result);
  dispatch(Copy{}, {source.detach()}, {take_slice(result, slice)});
  dispatch(Movement{Unslice{slice}}, {source}, {result});
  return result;
}

}  // namespace ebb
