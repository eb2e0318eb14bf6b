#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/opencl/api.hpp>

namespace ebb::detail::opencl {
namespace {

std::string_view name_of_status(cl_int status) {
  switch (status) {
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE: return "the driver has no compiler";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory";
    case CL_OUT_OF_RESOURCES: return "the device is out of resources";
    case CL_OUT_OF_HOST_MEMORY: return "the driver is out of the host's memory";
    case CL_BUILD_PROGRAM_FAILURE: return "a kernel does not compile";
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: return "earlier work has failed";
    case CL_INVALID_COMMAND_QUEUE: return "the queue is lost";
    case CL_INVALID_WORK_GROUP_SIZE: return "the device cannot run so large a work-group";
    default: return "the call has failed";
  }
}

}  // namespace

void fail_with_status(std::string_view device, const cl::Error& error) {
  const cl_int status = error.err();
  const std::string message =
      join({device, ": ", error.what(), ": ", name_of_status(status), " (status ", status, ")"});
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) throw OutOfMemoryError(message);
  throw Error(message);
}

}  // namespace ebb::detail::opencl
