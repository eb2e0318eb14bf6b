#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/gpu_backend.hpp>
#include <ebb/tensor/cuda/global_context.hpp>
#include <ebb/tensor/cuda/gpus.hpp>
#include <ebb/tensor/cuda/graph.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/passes.hpp>
#include <ebb/tensor/cuda/status.hpp>

namespace ebb::detail::cuda {
namespace {

void transfer(bool uploads, const Array& source, const Array& result) {
  const int64_t bytes = source.numel() * element_size(source.dtype);
  uploads ? context().upload(result.data, source.data, bytes) : context().download(result.data, source.data, bytes);
}

template <class P>
void run_job(const P& primitive, const Job& job, Workspace& workspace) {
  if constexpr (std::same_as<P, Transfer>) {
    transfer(primitive.uploads, *job.inputs[0], *job.outputs[0]);
  } else if constexpr (std::same_as<P, OptimizerStep>) {
    std::vector<Operands> parameters(parameter_count(job));
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i] = parameter_operands(job, i);
    run(primitive, parameters, workspace);
  } else if constexpr (std::same_as<P, HostCode>) {
    primitive.run(operands_of(job.inputs, job.outputs));
  } else if constexpr (std::same_as<P, Attention> || std::same_as<P, AttentionGrad>) {
    fail(primitive.name, "only the CPU runs this primitive");
  } else if constexpr (!std::same_as<P, Movement>) {
    if (job.outputs[0]->numel() > 0) run(primitive, operands_of(job.inputs, job.outputs), workspace);
  }
}

/// Calls `f` under the mutex, without making a context.
template <class F>
auto locked(const F& f) {
  const std::scoped_lock lock(context_mutex());
  return f();
}

/// Does nothing before the first use.
template <class F>
void if_in_use(const F& f) {
  locked([&] {
    if (existing_context() != nullptr) f();
  });
}

class CudaBackend final : public GpuBackend {
 public:
  bool is_usable() override {
    return locked([] { return !objection_to(chosen_gpu()); });
  }

  int64_t alignment() const override { return 256; }

  int device_count() override { return gpus().count; }

  void set_device(int index) override {
    locked([&] { choose_gpu(index); });
  }

  int current_device() override {
    const int index = locked(chosen_gpu);
    check_usable("cuda", index);
    return index;
  }

  std::string device_name() override { return name_of_gpu(current_device()); }

  cudaStream_t current_stream() override { return ContextLock()->stream(); }
  void set_stream(cudaStream_t stream) override { ContextLock()->set_stream(stream); }

  void synchronize() override {
    if_in_use([] { ContextLock()->synchronize(); });
  }

  ebb::cuda::MemoryStats memory_stats() override {
    ebb::cuda::MemoryStats stats;
    if_in_use([&] { stats = context().allocator().stats(); });
    return stats;
  }

  void reset_peak_memory_stats() override {
    if_in_use([] { context().allocator().reset_peaks(); });
  }

  void set_memory_caching(bool enabled) override { ContextLock()->allocator().set_caching(enabled); }

  bool can_address(const void* data) override {
    const ContextLock context;
    if (data == nullptr) return false;
    cudaPointerAttributes pointer{};
    EBB_CUDA_CALL(cudaPointerGetAttributes, &pointer, data);
    return pointer.type == cudaMemoryTypeManaged ||
           (pointer.type == cudaMemoryTypeDevice && pointer.device == context->gpu());
  }

  std::byte* allocate(int64_t bytes) override { return ContextLock()->allocator().allocate(bytes); }

  /// Makes no call to CUDA, which may have shut down.
  void deallocate(std::byte* data, int64_t /*bytes*/) noexcept override {
    locked([&] { context().allocator().deallocate(data); });
  }

  void empty_cache() override {
    if_in_use([] { ContextLock()->empty_cache(); });
  }

  void read(void* destination, const void* source, int64_t bytes) override {
    ContextLock()->download(static_cast<std::byte*>(destination), static_cast<const std::byte*>(source), bytes);
  }

  bool supports(const Primitive& primitive) const override { return !std::holds_alternative<Attention>(primitive); }
  /// cuDNN takes a filter channels-last, like an image.
  Dims filter_order() const override { return image_order(); }

  void run(const Job& job, Workspace& workspace) override {
    const ContextLock lock;
    std::visit([&](const auto& primitive) { run_job(primitive, job, workspace); }, job.primitive);
  }

  int64_t settings() const override { return ebb::cuda::allow_tf32() ? 1 : 0; }

  void optimize(planning::Tape& tape) const override {
    planning::fold_sums(tape);
    planning::arrange_for_graphs(tape);
  }

  bool suits_graph(const planning::Tape& tape, const planning::Step& step) const override {
    return planning::suits_graph(tape, step);
  }

  std::unique_ptr<detail::Graph> record_graph(const std::function<void()>& queue_work) override {
    return std::make_unique<Graph>(queue_work);
  }
};

}  // namespace
}  // namespace ebb::detail::cuda

/// Linking ebb::cuda asks the linker for this symbol. Its priority lets static initializers ask default_device().
extern "C" [[gnu::constructor(101)]] void ebb_install_cuda_backend() {
  static auto* backend = new ebb::detail::cuda::CudaBackend;
  ebb::detail::register_backend(ebb::Device::cuda, *backend);
}
