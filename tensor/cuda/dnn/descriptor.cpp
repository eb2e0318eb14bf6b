#include <algorithm>
#include <array>
#include <ebb/tensor/cuda/dnn/descriptor.hpp>
#include <ebb/tensor/cuda/library_status.hpp>

namespace ebb::detail::cuda::dnn {

bool declines(cudnnStatus_t status, std::string_view call) {
  // cuDNN files a broken installation under the same category.
  constexpr std::array kBroken{
      CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER, CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART,
      CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING, CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE};
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED && std::ranges::count(kBroken, status) == 0)
    return true;
  check_status(status, call);
  return false;
}

Descriptor::State::~State() {
  if (handle != nullptr) cudnnBackendDestroyDescriptor(handle);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  EBB_CUDA_CALL(cudnnBackendCreateDescriptor, type, &state_->handle);
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, std::span<const Descriptor> parts) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& part : parts) {
    handles.push_back(part.get());
    state_->parts.push_back(part.state_);
  }
  return set_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(handles), static_cast<const void*>(handles.data()));
}

Descriptor& Descriptor::set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                                  const void* values) {
  EBB_CUDA_CALL(cudnnBackendSetAttribute, get(), name, type, count, values);
  return *this;
}

Descriptor& Descriptor::finalize() {
  check_status(try_finalize(), "cudnnBackendFinalize");
  return *this;
}

int64_t Descriptor::read_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                               void* values) const {
  int64_t count = 0;
  const cudnnStatus_t status = cudnnBackendGetAttribute(get(), name, type, most, &count, values);
  return declines(status, "cudnnBackendGetAttribute") ? 0 : std::min(count, most);
}

std::vector<Descriptor> Descriptor::read_parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                               int64_t most) const {
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t i = 0; i < most; ++i) {
    handles.push_back(parts.emplace_back(type).get());
    parts.back().state_->parts.push_back(state_);
  }
  parts.erase(parts.begin() + read_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(handles.data())),
              parts.end());
  return parts;
}

}  // namespace ebb::detail::cuda::dnn
