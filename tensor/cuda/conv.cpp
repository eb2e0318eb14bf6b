#include <ebb/tensor/cuda/conv_plan.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/error.hpp>
#include <exception>
#include <limits>

namespace ebb::detail::cuda {
namespace {

constexpr int64_t kMaxElements = std::numeric_limits<int>::max();  // of a cuDNN tensor
constexpr uintptr_t kCudnnAlignment = 16;                          // that cuDNN's vector loads need

ConvRoles<Array> roles_of(ConvPass pass, const Operands& operands) {
  const Array& result = operands[Conv::result];
  return {pass == ConvPass::input_grad ? result : operands[Conv::input],
          pass == ConvPass::weight_grad ? result : operands[Conv::weight],
          pass == ConvPass::forward ? result : operands[Conv::upstream]};
}

bool suits_cudnn(const Array& array, const Dims& order) {
  return reinterpret_cast<uintptr_t>(array.data()) % kCudnnAlignment == 0 &&
         same_layout(array.shape, array.strides, dense_strides(array.shape, order));
}

bool try_choice(ConvPass pass, const ConvChoice& choice, ConvRoles<Array> arrays, bool accumulates,
                Workspace& workspace) {
  workspace.clear();
  Array& written = arrays.written_by(pass);
  const Array result = written;
  for (Array* array : {&arrays.input, &arrays.weight, &arrays.output}) {
    if (suits_cudnn(*array, choice.order)) continue;
    const bool is_read = array != &written || accumulates;
    *array = is_read ? dense_copy(*array, array->shape, choice.order, workspace)
                     : reserve_array(workspace, array->dtype, array->shape, choice.order);
  }
  const auto bytes = static_cast<int64_t>(choice.algorithm.workspace_bytes);
  const ConvArguments arguments{.data = {arrays.input.data(), arrays.weight.data(), arrays.output.data()},
                                .dtype = result.dtype,
                                .workspace = bytes > 0 ? workspace.reserve<std::byte>(bytes) : nullptr,
                                .accumulates = accumulates};
  if (!try_algorithm(pass, *choice.descriptors, choice.algorithm, arguments)) return false;
  if (written.address != result.address) copy(written, result);
  return true;
}

void convolve_piece(const Conv& conv, const ConvRoles<Array>& arrays, bool accumulates, Workspace& workspace) {
  const auto& [input, weight, output] = arrays;
  std::deque<ConvChoice>& choices = conv_choices(conv, {input.shape, weight.shape, output.shape}, input.dtype);
  std::exception_ptr lack_of_memory;
  for (auto choice = choices.begin(); choice != choices.end();) {
    try {
      if (try_choice(conv.pass, *choice, arrays, accumulates, workspace)) return;
      choice = choices.erase(choice);
    } catch (const OutOfMemoryError&) {
      lack_of_memory = std::current_exception();
      ++choice;  // a later one may need less
    }
  }
  if (lack_of_memory) std::rethrow_exception(lack_of_memory);  // which is more use than the slow kernel
  convolve_directly(conv, arrays, accumulates);
}

Array some_images(Array images, int64_t first, int64_t count) {
  images.address = images.address_at(first * images.strides[0]);
  images.shape[0] = std::min(count, images.shape[0] - first);
  return images;
}

}  // namespace

void convolve_in_pieces(const Conv& conv, const Operands& operands, int64_t max_elements, Workspace& workspace) {
  const auto [input, weight, output] = roles_of(conv.pass, operands);
  const int64_t batch = input.shape[0];
  const int64_t per_image = std::max(input.numel(), output.numel()) / batch;
  if (std::max(per_image, weight.numel()) > max_elements) {
    convolve_directly(conv, {input, weight, output}, false);
    return;
  }
  const int64_t step = max_elements / per_image;
  for (int64_t first = 0; first < batch; first += step) {
    convolve_piece(conv, {some_images(input, first, step), weight, some_images(output, first, step)},
                   conv.pass == ConvPass::weight_grad && first > 0, workspace);
  }
}

void run(const Conv& conv, const Operands& operands, Workspace& workspace) {
  const Array& result = operands[Conv::result];
  if (roles_of(conv.pass, operands).input.numel() == 0) {
    fill(0, result);  // the weight's gradient from no images
    return;
  }
  convolve_in_pieces(conv, operands, kMaxElements, workspace);
  if (const Array* bias = operands[Conv::bias]) {
    const Array per_channel{bias->address, bias->dtype, {bias->shape[0], 1, 1}, {bias->strides[0], 0, 0}};
    run(Map{MapOp::add, result.dtype}, {{&result, &per_channel}, {&result}}, workspace);
  }
}

}  // namespace ebb::detail::cuda
