// The machine's GPUs as a whole, and how they join the program.

#include <deque>
#include <ebb/tensor/core/cuda_platform.hpp>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/backend.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/gpus.hpp>

namespace ebb::detail::cuda {
namespace {

bool is_in_use(int index) { return index < gpus().count && gpu_at(index).context != nullptr; }

int usable(int index) {
  if (!is_in_use(index)) check_usable("cuda", index);
  return index;
}

/// Calls `f(context)` under the GPU's mutex, without a call to CUDA. It does nothing before the GPU's first use.
template <class F>
void if_in_use(int index, const F& f) {
  if (!is_in_use(index)) return;
  const std::scoped_lock lock(gpu_at(index).mutex);
  f(*gpu_at(index).context);
}

class AllGpus final : public CudaPlatform {
 public:
  bool is_usable() override { return !objection_to(chosen_gpu()); }
  int current_index() override { return chosen_gpu(); }

  Backend& backend(int index) override {
    static auto* backends = [] {
      auto* all = new std::deque<CudaBackend>;
      for (int gpu = 0; gpu < gpus().count; ++gpu) all->emplace_back(gpu);
      return all;
    }();
    return (*backends)[static_cast<size_t>(usable(index))];
  }

  void empty_cache() override {
    if (!has_any_context()) return;  // counting the GPUs would start the driver
    for (int index = 0; index < gpus().count; ++index) {
      if (is_in_use(index)) ContextLock(index)->empty_cache();
    }
  }

  int64_t settings() const override {
    return 4 * disabled_fast_paths() + (are_deterministic_algorithms_enabled() ? 2 : 0) +
           (ebb::cuda::allow_tf32() ? 1 : 0);
  }

  int device_count() override { return gpus().count; }
  void set_device(int index) override { choose_gpu(index); }
  std::string device_name(int index) override { return name_of_gpu(usable(index)); }

  void synchronize(int index) override {
    if (is_in_use(index)) backend(index).synchronize();
  }

  cudaStream_t current_stream(int index) override { return ContextLock(usable(index))->stream(); }
  void set_stream(int index, cudaStream_t stream) override { ContextLock(usable(index))->set_stream(stream); }

  ebb::cuda::MemoryStats memory_stats(int index) override {
    ebb::cuda::MemoryStats stats;
    if_in_use(index, [&](Context& context) { stats = context.allocator().stats(); });
    return stats;
  }
  void reset_peak_memory_stats(int index) override {
    if_in_use(index, [](Context& context) { context.allocator().reset_peaks(); });
  }
  void set_memory_caching(bool enabled) override {
    usable(chosen_gpu());
    DeviceAllocator::set_caching(enabled);
  }
};

}  // namespace
}  // namespace ebb::detail::cuda

/// Linking ebb::cuda asks the linker for this symbol. Its priority lets static initializers ask default_device().
extern "C" [[gnu::constructor(101)]] void ebb_install_cuda_backend() {
  static auto* platform = new ebb::detail::cuda::AllGpus;
  ebb::detail::register_platform(ebb::Device::Kind::cuda, *platform);
}
