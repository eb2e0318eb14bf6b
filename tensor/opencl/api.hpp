#pragma once

// Khronos's C++ bindings, which throw a cl::Error for every bad status. They get a namespace of their own, because a
// host program may include them with other settings, and the linker would keep only one form of each function.

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
#define cl ebb_cl
#include <CL/opencl.hpp>
#undef cl

#include <string_view>

namespace ebb::detail::opencl {

namespace cl = ::ebb_cl;

/// Throws an Error, or an OutOfMemoryError, that names the call and the status.
[[noreturn]] void fail_with_status(std::string_view device, const cl::Error& error);

}  // namespace ebb::detail::opencl
