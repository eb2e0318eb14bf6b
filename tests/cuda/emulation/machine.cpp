// The GPUs, the errors, and the bookkeeping of calls.

#include "cuda/emulation/machine.hpp"

#include <array>
#include <iostream>
#include <utility>

namespace ebb::emulation {
namespace {

constexpr std::array kCapabilities{90, 90, 61};
constexpr std::array kMultiprocessors{5, 2, 2};  // so that kernels must loop over small tensors too

thread_local int gpu_of_thread = 0;
thread_local bool has_context = false;
thread_local cudaError_t last_error = cudaSuccess;

int successes_left = -1;
std::string_view failed_name;
std::string_view last_name;
bool is_counting = false;

std::map<std::string_view, int>& calls() {
  static auto* counts = new std::map<std::string_view, int>;
  return *counts;
}

/// cuBLAS's header renames its functions.
std::string documented(std::string_view name) {
  std::string text(name);
  if (const size_t suffix = text.find("_v2"); suffix != std::string::npos) text.erase(suffix, 3);
  return text;
}

bool exists(int gpu) { return gpu >= 0 && gpu < static_cast<int>(kCapabilities.size()); }

}  // namespace

void require(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "[  FAILED  ] the emulation requires that " << what << '\n';
  std::_Exit(1);
}

std::recursive_mutex& machine_mutex() {
  static auto* mutex = new std::recursive_mutex;
  return *mutex;
}

std::mt19937& dice() {
  static std::mt19937 engine(1);
  return engine;
}

Entry::Entry(std::string_view name) : lock_(machine_mutex()), must_fail_(successes_left == 0) {
  ++calls()[name];
  last_name = name;
  if (must_fail_) failed_name = name;
  if (successes_left >= 0) --successes_left;
}

std::map<std::string, int> take_calls() {
  std::map<std::string, int> taken;
  for (const auto& [name, count] : std::exchange(calls(), {})) taken[documented(name)] = count;
  return taken;
}

void fail_call_after(int successes) {
  successes_left = successes;
  failed_name = {};
}

std::string failed_call() { return documented(failed_name); }

cudaError_t failure(cudaError_t status) { return last_error = status; }

std::string_view current_call() { return last_name; }

void count_only() { is_counting = true; }

bool only_counts() { return is_counting; }

int current_gpu() { return gpu_of_thread; }

int multiprocessors(int gpu) { return is_counting ? 132 : kMultiprocessors.at(static_cast<size_t>(gpu)); }

int most_shared_bytes() { return (is_counting ? 227 : 99) << 10; }

void require_current(int gpu) {
  require(has_context && gpu == gpu_of_thread, "a handle's GPU is the thread's current one");
}

}  // namespace ebb::emulation

using namespace ebb::emulation;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "cudaErrorMemoryAllocation" : "an emulated cudaError_t";
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the emulation refuses the call";
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(kCapabilities.size());
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  EBB_EMULATED_RUNTIME_CALL;
  *device = gpu_of_thread;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  EBB_EMULATED_RUNTIME_CALL;
  if (!exists(device)) return failure(cudaErrorInvalidDevice);
  gpu_of_thread = device;
  has_context = true;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  EBB_EMULATED_RUNTIME_CALL;
  if (!exists(device)) return failure(cudaErrorInvalidDevice);
  const int capability = kCapabilities.at(static_cast<size_t>(device));
  switch (attr) {
    case cudaDevAttrComputeCapabilityMajor: *value = capability / 10; break;
    case cudaDevAttrComputeCapabilityMinor: *value = capability % 10; break;
    case cudaDevAttrMultiProcessorCount: *value = multiprocessors(device); break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = most_shared_bytes(); break;
    case cudaDevAttrCooperativeLaunch: *value = 1; break;
    default: require(false, "the attribute is one that it knows");
  }
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  EBB_EMULATED_RUNTIME_CALL;
  if (!exists(device)) return failure(cudaErrorInvalidDevice);
  *prop = {};
  std::string_view("emulated GPU").copy(static_cast<char*>(prop->name), sizeof(prop->name));
  return cudaSuccess;
}
