#include <ebb/tensor/cuda.hpp>
#include <ebb/tensor/cuda/global_context.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/status.hpp>
#include <ebb/tensor/detail/dispatch.hpp>

namespace ebb::detail::cuda {
namespace {

void transfer(const Tensor& source, const Tensor& result) {
  const int64_t bytes = source.numel() * element_size(source.dtype());
  if (source.device() == Device::cpu) {
    context().upload(array(result).data, array(source).data, bytes);
  } else {
    context().download(array(result).data, array(source).data, bytes);
  }
}

template <class P>
void run_call(const P& primitive, const Call& call, Workspace& workspace) {
  if constexpr (std::same_as<P, Transfer>) {
    transfer(call.inputs[0], call.outputs[0]);
  } else if constexpr (std::same_as<P, OptimizerStep>) {
    std::vector<Operands> parameters(parameter_count(call));
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i] = parameter_operands(call, i);
    run(primitive, parameters, workspace);
  } else if constexpr (!std::same_as<P, Movement>) {
    if (call.outputs[0].numel() > 0) run(primitive, operands_of(call.inputs, call.outputs), workspace);
  }
}

class CudaBackend final : public Backend {
 public:
  bool is_usable() const override { return ebb::cuda::is_available(); }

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
    const std::scoped_lock lock(context_mutex());
    context().allocator().deallocate(data);
  }

  void empty_cache() override {
    const std::scoped_lock lock(context_mutex());
    if (existing_context() != nullptr) ContextLock()->empty_cache();
  }

  void read(void* destination, const void* source, int64_t bytes) override {
    ContextLock()->download(static_cast<std::byte*>(destination), static_cast<const std::byte*>(source), bytes);
  }

  void run(const Call& call, Workspace& workspace) override {
    const ContextLock lock;
    std::visit([&](const auto& primitive) { run_call(primitive, call, workspace); }, call.primitive);
  }
};

}  // namespace
}  // namespace ebb::detail::cuda

/// Linking ebb::cuda asks the linker for this symbol. Its priority puts it before the program's static initializers.
extern "C" [[gnu::constructor(101)]] void ebb_install_cuda_backend() {
  static auto* backend = new ebb::detail::cuda::CudaBackend;
  ebb::detail::install_backend(ebb::Device::cuda, *backend);
}
