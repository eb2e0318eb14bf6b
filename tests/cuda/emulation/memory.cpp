// Device memory is one mapping that is closed to the host, with gaps between the allocations.

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "cuda/emulation/machine.hpp"

namespace ebb::emulation {
namespace {

constexpr int64_t kArenaBytes = int64_t{64} << 30;
constexpr int64_t kAlignment = 256;
constexpr int64_t kGap = 256;
constexpr int64_t kLargestFilled = int64_t{16} << 20;  // larger blocks cost memory only where they are touched
constexpr int kNotANumber = 0xff;                      // in every floating-point dtype

struct Allocation {
  int64_t bytes;
  int gpu;
};
using Allocations = std::map<const std::byte*, Allocation>;

struct Memory {
  std::byte* arena = static_cast<std::byte*>(
      mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  int64_t high_water = 0;
  int open_scopes = 0;
  std::map<int, int64_t> in_use;  // by GPU
  int64_t limit = kArenaBytes / 2;
  Allocations device;
  Allocations pinned;
};

Memory& memory() {
  static auto* instance = new Memory;
  return *instance;
}

void protect(int rights) {
  require(mprotect(memory().arena, static_cast<size_t>(memory().high_water), rights) == 0, "it can map its memory");
}

const Allocation* enclosing(const Allocations& allocations, const void* data, int64_t bytes) {
  const auto* first = static_cast<const std::byte*>(data);
  const auto after = allocations.upper_bound(first);
  if (after == allocations.begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  return first - start + bytes <= allocation.bytes ? &allocation : nullptr;
}

int64_t first_fit(int64_t bytes) {
  int64_t offset = kGap;
  for (const auto& [start, allocation] : memory().device) {
    if (offset + bytes + kGap <= start - memory().arena) break;
    offset = (start - memory().arena + allocation.bytes + kGap + kAlignment - 1) / kAlignment * kAlignment;
  }
  return offset;
}

/// Fills a block and the gaps around it with NaN. Under AddressSanitizer, only a live block stays in bounds.
void wipe(std::byte* data, int64_t bytes, bool is_live) {
  if (bytes > kLargestFilled || only_counts()) return;
  const DeviceAccess access;
  const auto with_gaps = static_cast<size_t>(bytes + 2 * kGap);
  ASAN_UNPOISON_MEMORY_REGION(data - kGap, with_gaps);
  std::memset(data - kGap, kNotANumber, with_gaps);
  ASAN_POISON_MEMORY_REGION(data - kGap, with_gaps);
  if (is_live) ASAN_UNPOISON_MEMORY_REGION(data, static_cast<size_t>(bytes));
}

/// Gives back the whole pages of a freed block, since opening the arena takes time for each page that it holds.
void release_pages(std::byte* data, int64_t bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t begin = (data - memory().arena + page - 1) / page * page;
  const int64_t end = (data - memory().arena + bytes) / page * page;
  if (end > begin) madvise(memory().arena + begin, static_cast<size_t>(end - begin), MADV_DONTNEED);
}

}  // namespace

DeviceAccess::DeviceAccess() {
  if (memory().open_scopes++ == 0) protect(PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  if (--memory().open_scopes == 0) protect(PROT_NONE);
}

bool is_device(const void* data) { return enclosing(memory().device, data, 1) != nullptr; }

void require_device(const void* data, int64_t bytes) {
  const Allocation* allocation = enclosing(memory().device, data, bytes);
  require(allocation != nullptr && allocation->gpu == current_gpu(), "an operand lies within one device allocation");
}

void require_pinned(const void* data, int64_t bytes) {
  require(enclosing(memory().pinned, data, bytes) != nullptr, "an asynchronous copy uses pinned memory");
}

int64_t set_memory_limit(int64_t bytes) { return std::exchange(memory().limit, bytes); }

int64_t pinned_bytes() {
  int64_t total = 0;
  for (const auto& [start, allocation] : memory().pinned) total += allocation.bytes;
  return total;
}

}  // namespace ebb::emulation

using namespace ebb::emulation;

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  EBB_EMULATED_RUNTIME_CALL;
  require_no_capture();
  const auto bytes = static_cast<int64_t>(size);
  if (bytes > memory().limit - memory().in_use[current_gpu()]) return failure(cudaErrorMemoryAllocation);
  require(bytes > 0, "an allocation is not empty, for which CUDA gives null");
  const int64_t offset = first_fit(bytes);
  std::byte* data = memory().arena + offset;
  const int64_t reached = std::exchange(memory().high_water, std::max(memory().high_water, offset + bytes + kGap));
  if (offset < reached) ASAN_UNPOISON_MEMORY_REGION(data, static_cast<size_t>(std::min(bytes, reached - offset)));
  wipe(data, bytes, true);
  memory().device[data] = {bytes, current_gpu()};
  memory().in_use[current_gpu()] += bytes;
  *devPtr = data;
  return cudaSuccess;
}

/// CUDA says only that this may wait for queued work, so here it does not.
cudaError_t cudaFree(void* devPtr) {
  EBB_EMULATED_RUNTIME_CALL;
  require_no_capture();
  auto* data = static_cast<std::byte*>(devPtr);
  const auto block = memory().device.extract(data);
  if (!block) return failure(cudaErrorInvalidValue);
  wipe(data, block.mapped().bytes, false);
  release_pages(data, block.mapped().bytes);
  memory().in_use[block.mapped().gpu] -= block.mapped().bytes;
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
  EBB_EMULATED_RUNTIME_CALL;
  require_no_capture();
  auto* data = new std::byte[size];
  std::memset(data, kNotANumber, size);
  memory().pinned[data] = {static_cast<int64_t>(size), current_gpu()};
  *pHost = data;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* ptr) {
  EBB_EMULATED_RUNTIME_CALL;
  if (memory().pinned.erase(static_cast<std::byte*>(ptr)) == 0) return failure(cudaErrorInvalidValue);
  delete[] static_cast<std::byte*>(ptr);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  EBB_EMULATED_RUNTIME_CALL;
  *attributes = {};
  if (const Allocation* allocation = enclosing(memory().device, ptr, 1)) {
    attributes->type = cudaMemoryTypeDevice;
    attributes->device = allocation->gpu;
  } else if (enclosing(memory().pinned, ptr, 1) != nullptr) {
    attributes->type = cudaMemoryTypeHost;
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  EBB_EMULATED_RUNTIME_CALL;
  const auto bytes = static_cast<int64_t>(count);
  require_no_capture();  // a graph would read its staging memory again
  kind == cudaMemcpyDeviceToHost ? require_pinned(dst, bytes) : require_device(dst, bytes);
  kind == cudaMemcpyHostToDevice ? require_pinned(src, bytes) : require_device(src, bytes);
  // Where nothing runs, every number is NaN and no kernel reports a fault.
  if (only_counts() && kind == cudaMemcpyDeviceToHost) std::memset(dst, bytes <= 8 ? kNotANumber : 0, count);
  enqueue(stream, [=] { std::memcpy(dst, src, count); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice, size_t count,
                                cudaStream_t stream) {
  EBB_EMULATED_RUNTIME_CALL;
  require_no_capture();
  const auto lies_on = [&](const void* data, int gpu) {
    const Allocation* allocation = enclosing(memory().device, data, static_cast<int64_t>(count));
    return allocation != nullptr && allocation->gpu == gpu;
  };
  require(lies_on(dst, dstDevice) && lies_on(src, srcDevice),
          "each end of a copy between GPUs is on the GPU that is named");
  enqueue(stream, [=] { std::memcpy(dst, src, count); });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  EBB_EMULATED_RUNTIME_CALL;
  require_device(devPtr, static_cast<int64_t>(count));
  enqueue(stream, [=] { std::memset(devPtr, value, count); });
  return cudaSuccess;
}
