#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/cuda/library_status.hpp>

namespace ebb::detail::cuda {

std::string take_error(cudaError_t status) {
  cudaGetLastError();
  return join({cudaGetErrorString(status), " (", cudaGetErrorName(status), ")"});
}

void check_status(cudaError_t status, std::string_view call) {
  if (status != cudaSuccess) fail(call, take_error(status));
}

void check_launch(cudaError_t status, std::string_view kernel) {
  if (status != cudaSuccess) fail(join({"cudaLaunchKernelEx of ", kernel}), take_error(status));
}

void check_status(cublasStatus_t status, std::string_view call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail(call, cublasGetStatusString(status), " (", cublasGetStatusName(status), ")");
}

void check_status(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> details{};
  cudnnGetLastErrorString(details.data(), details.size() - 1);
  const std::string_view text(details.data());
  fail(call, cudnnGetErrorString(status), text.empty() ? "" : ": ", text.substr(0, text.find('\n')));
}

}  // namespace ebb::detail::cuda
