#pragma once

// Control of the CUDA GPUs. Each has one stream for the whole process, set up on first use.
// In a program that does not link the library ebb::cuda, these act as on a machine without a GPU.

#include <array>
#include <cstdint>
#include <ebb/tensor/device.hpp>
#include <string>
#include <string_view>

struct CUstream_st;

namespace ebb::cuda {

/// The same type as cudaStream_t.
using Stream = CUstream_st*;

/// Whether there is a driver, and a GPU that Ebb can use.
bool is_available();
/// 0 without a driver.
int device_count();

/// Chooses the GPU that Device::cuda stands for, on all threads. Tensors stay where they are. The default is CUDA's
/// current one at the first use of any GPU.
void set_device(int index);
int current_device();
/// Such as "NVIDIA H100 80GB HBM3".
std::string get_device_name(Device device = Device::cuda);

/// The stream that all work of a GPU is queued on. At first it is a non-blocking one of Ebb's own.
Stream current_stream(Device device = Device::cuda);
/// Queues all later work on `stream`, after the work so far. The stream must live until another takes its place.
void set_stream(Stream stream, Device device = Device::cuda);
/// Waits for the queued work, if there is any, and throws if it met a bad index or label.
void synchronize(Device device = Device::cuda);

/// Lets f32 products and convolutions round their factors to TF32's 11 bits. It starts out false.
void set_allow_tf32(bool allow);
bool allow_tf32();

/// A quicker way to do some work, which gives way to a plain one where it does not apply. docs/cuda.md describes each.
enum class FastPath : uint8_t {
  flash_attention,
  tiled_attention,
  recurrence,
  chains,
  batched_copies,
  gradient_slices,
  norms,
  norm_fusion,
  cross_entropy,
  wide_loads,
  epilogues,
  padded_products,
  convolutions,
  convolution_fusion,
  engine_timing,
  cub,
  transposes,
  graphs,
};

/// The names of the paths, in their order.
inline constexpr auto kFastPathNames = std::to_array<std::string_view>(
    {"flash_attention", "tiled_attention", "recurrence", "chains", "batched_copies", "gradient_slices", "norms",
     "norm_fusion", "cross_entropy", "wide_loads", "epilogues", "padded_products", "convolutions", "convolution_fusion",
     "engine_timing", "cub", "transposes", "graphs"});

/// For all GPUs. Every path starts out enabled.
void set_fast_path(FastPath path, bool enabled);
bool is_fast_path_enabled(FastPath path);

/// Counts since the program began, of all GPUs. The replay of a graph adds nothing.
struct FastPathStats {
  /// How often work went this way.
  int64_t taken = 0;
  /// How often the path was enabled and met its kind of work, but left that to the plain one.
  int64_t declined = 0;
};

FastPathStats fast_path_stats(FastPath path);

using ebb::MemoryStats;

/// All zeros before the first use.
MemoryStats memory_stats(Device device = Device::cuda);
/// Sets the two peaks to the current values.
void reset_peak_memory_stats(Device device = Device::cuda);
/// For all GPUs. False gives each new tensor a cudaMalloc of its exact size: slow, but compute-sanitizer then sees its
/// bounds.
void set_memory_caching(bool enabled);

}  // namespace ebb::cuda
