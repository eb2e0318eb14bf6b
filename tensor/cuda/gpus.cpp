#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/cuda/gpus.hpp>
#include <ebb/tensor/cuda/status.hpp>

namespace ebb::detail::cuda {
namespace {

constexpr int kOldestCapability = 75;

Gpus find_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return {count, count == 0 ? "CUDA finds no device" : ""};
  const std::string cause = take_error(status);
  // A missing driver gives the same status as an old one.
  int driver = 0;
  const bool has_no_driver = cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0;
  cudaGetLastError();
  return {0, has_no_driver ? "no NVIDIA driver is installed" : "cudaGetDeviceCount: " + cause};
}

int attribute(cudaDeviceAttr which, int index) {
  int value = 0;
  EBB_CUDA_CALL(cudaDeviceGetAttribute, &value, which, index);
  return value;
}

int compute_capability(int index) {
  return 10 * attribute(cudaDevAttrComputeCapabilityMajor, index) + attribute(cudaDevAttrComputeCapabilityMinor, index);
}

}  // namespace

const Gpus& gpus() {
  static const auto* found = new Gpus(find_gpus());
  return *found;
}

std::optional<std::string> objection_to(int index) {
  if (gpus().count == 0) return "there is no GPU to use: " + gpus().why_none;
  if (index < 0 || index >= gpus().count) return join({"there is no GPU ", index, "; the last is ", gpus().count - 1});
  const int capability = compute_capability(index);
  if (capability >= kOldestCapability) return std::nullopt;
  return join({"GPU ", index, " is sm_", capability, ", but Ebb needs sm_", kOldestCapability, " or later"});
}

void check_usable(std::string_view op, int index) {
  if (const auto objection = objection_to(index)) fail(op, *objection);
}

std::string name_of_gpu(int index) {
  cudaDeviceProp properties{};
  EBB_CUDA_CALL(cudaGetDeviceProperties, &properties, index);
  return static_cast<const char*>(properties.name);
}

GpuLimits limits_of(int index) {
  return {attribute(cudaDevAttrMultiProcessorCount, index), attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, index),
          attribute(cudaDevAttrCooperativeLaunch, index) != 0};
}

}  // namespace ebb::detail::cuda
