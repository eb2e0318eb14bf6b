#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/dnn/conv_choice.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/error.hpp>
#include <exception>
#include <limits>

namespace ebb::detail::cuda {
namespace {

constexpr int64_t kMaxElements = std::numeric_limits<int>::max();  // of a cuDNN tensor

ConvRoles<Array> roles_of(ConvPass pass, const Operands& operands) {
  const Array& result = operands[Conv::result];
  return {pass == ConvPass::input_grad ? result : operands[Conv::input],
          pass == ConvPass::weight_grad ? result : operands[Conv::weight],
          pass == ConvPass::forward ? result : operands[Conv::upstream]};
}

/// False if cuDNN has no engine for it.
bool convolve_with_cudnn(const dnn::ConvTask& task, Allocator& allocator) {
  std::exception_ptr lack_of_memory;
  for (const dnn::ConvChoice& choice : dnn::conv_choices(task)) {
    try {
      Workspace workspace(allocator);
      if (dnn::declines(dnn::ConvRun(task, choice, workspace).queue(), "cudnnBackendExecute")) continue;
      if (task.bias != nullptr) takes(FastPath::convolution_fusion, choice.tail != dnn::ConvTail::none);
      return true;
    } catch (const OutOfMemoryError&) {
      lack_of_memory = std::current_exception();  // a later one may need less
    }
  }
  if (lack_of_memory) std::rethrow_exception(lack_of_memory);  // which is more use than the slow kernel
  return false;
}

void convolve_piece(const dnn::ConvTask& task, bool fits_cudnn, Workspace& workspace) {
  if (is_fast_path_enabled(FastPath::convolutions) &&
      count(FastPath::convolutions, fits_cudnn && convolve_with_cudnn(task, workspace.owner()))) {
    return;
  }
  convolve_directly(task.conv, task.arrays);
  dnn::finish_convolution(task, dnn::ConvTail::none, workspace);
}

Array some_images(Array images, int64_t first, int64_t count) {
  images.address = images.address_at(first * images.strides[0]);
  images.shape[0] = std::min(count, images.shape[0] - first);
  return images;
}

}  // namespace

void convolve_in_pieces(const FusedConv& conv, const Operands& operands, int64_t max_elements, Workspace& workspace) {
  const auto [input, weight, output] = roles_of(conv.pass, operands);
  const int64_t batch = input.shape[0];
  const int64_t per_image = std::max(input.numel(), output.numel()) / batch;
  const bool fits = std::max(per_image, weight.numel()) <= max_elements;
  const int64_t step = fits ? max_elements / per_image : batch;
  const bool adds_up = conv.pass == ConvPass::weight_grad && step < batch;
  const Array term = adds_up ? reserve_array(workspace, weight.dtype, weight.shape, image_order()) : weight;
  for (int64_t first = 0; first < batch; first += step) {
    const ConvRoles<Array> piece{some_images(input, first, step), first > 0 ? term : weight,
                                 some_images(output, first, step)};
    convolve_piece({conv, piece, operands[Conv::bias]}, fits, workspace);
    if (adds_up && first > 0) run(Map{MapOp::add, weight.dtype}, {{&weight, &term}, {&weight}}, workspace);
  }
}

void run(const FusedConv& conv, const Operands& operands, Workspace& workspace) {
  // The weight's gradient from no images is 0.
  if (roles_of(conv.pass, operands).input.numel() == 0) return fill(0, operands[Conv::result]);
  convolve_in_pieces(conv, operands, kMaxElements, workspace);
}

void run(const Conv& conv, const Operands& operands, Workspace& workspace) {
  run(FusedConv{conv}, operands, workspace);
}

}  // namespace ebb::detail::cuda
