#include "opencl/spy.hpp"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

namespace ebb::test {

Spy& spy() {
  static auto* instance = new Spy;
  return *instance;
}

namespace {

/// Counts a call, and gives the status that it must fail with.
cl_int note(const char* name, bool waits = false) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  ++spy().calls[name];
  if (waits) ++spy().calls["wait"];
  if (spy().failing_call != name) return CL_SUCCESS;
  spy().failing_call.clear();
  return spy().failing_status;
}

template <class T>
void answer(void* value, T pretended) {
  std::memcpy(value, &pretended, sizeof(T));
}

void hide_extension(char* extensions, const char* name) {
  if (char* found = std::strstr(extensions, name)) std::fill_n(found, std::strlen(name), ' ');
}

}  // namespace
}  // namespace ebb::test

using ebb::test::answer;
using ebb::test::hide_extension;
using ebb::test::note;
using ebb::test::spy;

#define LOADERS(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header leaves some unnamed

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* devices,
                      cl_uint* count) {
  const cl_uint copies = spy().doubles_devices ? 2 : 1;
  const cl_int status = LOADERS(clGetDeviceIDs)(platform, type, room / copies, devices, count);
  if (count != nullptr) *count *= copies;
  if (devices != nullptr && copies == 2) std::copy_n(devices, room / 2, devices + room / 2);
  return status;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value, size_t* needed) {
  const cl_int status = LOADERS(clGetDeviceInfo)(device, name, size, value, needed);
  if (value == nullptr || !spy().pretends_to_be_a_phone) return status;
  if (name == CL_DEVICE_TYPE) answer<cl_device_type>(value, CL_DEVICE_TYPE_GPU);
  if (name == CL_DEVICE_MAX_WORK_GROUP_SIZE) answer<size_t>(value, 64);
  if (name == CL_DEVICE_GLOBAL_MEM_SIZE) answer<cl_ulong>(value, 256 << 20);
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE) answer<cl_ulong>(value, 100'000'000);
  if (name == CL_DEVICE_EXTENSIONS) {
    hide_extension(static_cast<char*>(value), "cl_khr_fp64");
    hide_extension(static_cast<char*>(value), "cl_khr_int64_base_atomics");
  }
  return status;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t size,
                                void* value, size_t* needed) {
  const cl_int status = LOADERS(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, needed);
  // Of the heavier kernels alone, since each is then compiled twice.
  const bool is_heavy = spy().last_source.find("#line 1 \"contract_") != std::string::npos ||
                        spy().last_source.find("#line 1 \"norm") != std::string::npos;
  if (value != nullptr && name == CL_KERNEL_WORK_GROUP_SIZE && spy().pretends_to_be_a_phone && is_heavy)
    answer<size_t>(value, 32);
  return status;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint /*count*/, const char** texts,
                                     const size_t* /*lengths*/, cl_int* status) {
  note(__func__);
  std::string& source = spy().last_source = texts[0];
  const size_t name = source.rfind("#line 1 \"") + std::strlen("#line 1 \"");
  spy().kernels.insert(source.substr(name, source.find('.', name) - name));
  if (spy().pretends_to_be_a_phone) source.insert(0, "#undef double\n#define double a_type_that_the_device_lacks\n");
  if (const size_t at = source.rfind(spy().dropped_line); !spy().dropped_line.empty() && at != std::string::npos) {
    const size_t begin = source.rfind('\n', at);
    source.erase(begin, source.find('\n', at) - begin);
  }
  if (const size_t at = source.find("#define Index int"); spy().widens_indices && at != std::string::npos)
    source.replace(at, std::strlen("#define Index int"), "#define Index long");
  const char* text = source.c_str();
  return LOADERS(clCreateProgramWithSource)(context, 1, &text, nullptr, status);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint position, size_t size, const void* value) {
  const cl_int status = LOADERS(clSetKernelArg)(kernel, position, size, value);
  if (status != CL_INVALID_ARG_SIZE || !spy().widens_indices) return status;
  const cl_long wide = *static_cast<const cl_int*>(value);
  return LOADERS(clSetKernelArg)(kernel, position, sizeof(wide), &wide);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host, cl_int* status) {
  const cl_int failure = note(__func__);
  if (failure == CL_SUCCESS) return LOADERS(clCreateBuffer)(context, flags, size, host, status);
  *status = failure;
  return nullptr;
}

cl_int clReleaseMemObject(cl_mem buffer) {
  return spy().keeps_buffers ? CL_SUCCESS : LOADERS(clReleaseMemObject)(buffer);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset,
                              const size_t* global, const size_t* local, cl_uint count, const cl_event* events,
                              cl_event* event) {
  if (const cl_int failure = note(__func__); failure != CL_SUCCESS) return failure;
  return LOADERS(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, count, events, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                           void* host, cl_uint count, const cl_event* events, cl_event* event) {
  if (const cl_int failure = note(__func__, blocks != CL_FALSE); failure != CL_SUCCESS) return failure;
  return LOADERS(clEnqueueReadBuffer)(queue, buffer, blocks, offset, size, host, count, events, event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                            const void* host, cl_uint count, const cl_event* events, cl_event* event) {
  if (const cl_int failure = note(__func__, blocks != CL_FALSE); failure != CL_SUCCESS) return failure;
  return LOADERS(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, size, host, count, events, event);
}

cl_int clWaitForEvents(cl_uint count, const cl_event* events) {
  cl_int state = CL_QUEUED;
  LOADERS(clGetEventInfo)(events[count - 1], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(state), &state, nullptr);
  note(__func__, state != CL_COMPLETE);
  return LOADERS(clWaitForEvents)(count, events);
}

cl_int clFinish(cl_command_queue queue) {
  if (const cl_int failure = note(__func__, true); failure != CL_SUCCESS) return failure;
  return LOADERS(clFinish)(queue);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
