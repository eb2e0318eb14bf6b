// The machine's OpenCL devices as a whole, and how they join the program.

#include <unistd.h>

#include <atomic>
#include <deque>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/opencl/backend.hpp>
#include <ebb/tensor/opencl/binaries.hpp>

namespace ebb::detail::opencl {
namespace {

constinit std::atomic<int> chosen_device = 0;
/// Null until a device is asked for. Never destroyed, since static tensors may outlive any other object.
constinit std::atomic<std::deque<OpenclBackend>*> all_backends = nullptr;

template <class F>
void for_each_backend(const F& f) {
  if (all_backends != nullptr) std::ranges::for_each(*all_backends, f);
}

/// A driver crashes if its statics are destroyed while it still compiles a kernel. It makes some of them as late as
/// that, so atexit() comes too late for those. The thread_local objects of the thread that exits go before all statics.
struct WaitAtExit {
  ~WaitAtExit() {
    if (getpid() == process) for_each_backend(std::mem_fn(&OpenclBackend::wait_for_queue));
  }

  pid_t process = getpid();  // the child of a fork() lacks the driver's threads
};

OpenclBackend& backend_at(int index) {
  device_at(index);
  static auto* backends = all_backends = new std::deque<OpenclBackend>(all_devices().begin(), all_devices().end());
  static const WaitAtExit for_other_threads;
  return (*backends)[static_cast<size_t>(index)];
}

OpenclBackend& backend_for(std::string_view op, Device device) {
  check(device.kind() == Device::Kind::opencl, op, "expected an OpenCL device, got ", device);
  return backend_at(device.index());
}

class AllDevices final : public Platform {
 public:
  /// Ebb's own kernels for the CPU are quicker than a driver's.
  bool is_usable() override { return !all_devices().empty() && device_at(chosen_device).is_gpu; }
  int current_index() override { return chosen_device; }
  Backend& backend(int index) override { return backend_at(index); }
  void empty_cache() override {
    for_each_backend([](OpenclBackend& own) { own.if_in_use(std::mem_fn(&Memory::empty_cache)); });
  }
};

}  // namespace
}  // namespace ebb::detail::opencl

namespace ebb::opencl {

namespace own = detail::opencl;

std::vector<DeviceInfo> devices() { return {own::all_devices().begin(), own::all_devices().end()}; }

void set_device(int index) { own::chosen_device = own::device_at(index).device.index(); }

MemoryStats memory_stats(Device device) {
  MemoryStats stats;
  own::backend_for("memory_stats", device).if_in_use([&](own::Memory& memory) { stats = memory.stats(); });
  return stats;
}

void reset_peak_memory_stats(Device device) {
  own::backend_for("reset_peak_memory_stats", device).if_in_use(std::mem_fn(&own::Memory::reset_peaks));
}

void set_memory_caching(bool enabled) { own::Memory::set_caching(enabled); }

void set_kernel_cache(const std::filesystem::path& folder) { own::CachedBinary::set_folder(folder); }

}  // namespace ebb::opencl

/// Linking ebb::opencl asks the linker for this symbol. Its priority lets static initializers ask default_device().
extern "C" [[gnu::constructor(101)]] void ebb_install_opencl_backend() {
  thread_local const ebb::detail::opencl::WaitAtExit for_the_main_thread;
  static auto* platform = new ebb::detail::opencl::AllDevices;
  ebb::detail::register_platform(ebb::Device::Kind::opencl, *platform);
}
