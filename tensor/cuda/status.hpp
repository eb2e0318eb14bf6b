#pragma once

// Turns the statuses of the CUDA runtime into errors that name the call.

#include <cuda_runtime_api.h>

#include <string>
#include <string_view>

namespace ebb::detail::cuda {

/// Also clears CUDA's record of the last error, so that the host program does not meet it again.
std::string take_error(cudaError_t status);

void check_status(cudaError_t status, std::string_view call);
void check_launch(cudaError_t status, std::string_view kernel);

}  // namespace ebb::detail::cuda

#define EBB_CUDA_CALL(function, ...) ::ebb::detail::cuda::check_status(function(__VA_ARGS__), #function)
