#pragma once

// A strict stand-in for the CUDA runtime, cuBLAS, cuDNN and CUB, on the CPU. It has three GPUs, of which the last is
// too old.
//
// - Work runs only once the host waits for it. Blocks, warps and threads run in shuffled order.
// - The host cannot touch device memory, and new memory is full of NaN.
// - Where the libraries document an error, it is returned. Where they leave a mistake undefined, the program ends with
//   a message.
//
// These are its controls.

#include <cstdint>
#include <map>
#include <string>

namespace ebb::emulation {

/// How often each entry point has been called since the last time. Kernels count as "cudaLaunchKernelEx".
std::map<std::string, int> take_calls();

/// Makes the call after the next `successes` fail. A negative number makes none fail.
void fail_call_after(int successes);
/// The entry point that has failed since then, or nothing.
std::string failed_call();

/// How many pieces of work wait in all streams.
int64_t pending_work();

/// The most memory that can be allocated on each GPU. Returns the previous limit.
int64_t set_memory_limit(int64_t bytes);
int64_t pinned_bytes();

/// Where cuDNN says that it lacks an engine.
enum class CudnnGap : uint8_t { none, channels_last_in_search, channels_last_when_run, everywhere, installation };
void set_cudnn_gap(CudnnGap where);

enum class CublasLtFlaw : uint8_t { none, has_no_epilogues, relu_drops_nan };
void set_cublaslt_flaw(CublasLtFlaw flaw);

/// As when a process has only a share of the GPU.
void refuse_cooperative_launches(bool refuses);

/// From now on, no work runs, and the GPUs have an H100's limits. It must come before their first use.
void count_only();
/// How many kernels, library calls and copies have been queued since the last time, by entry point. A graph's launch
/// counts as all that the graph holds.
std::map<std::string, int> take_launches();

}  // namespace ebb::emulation
