#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/backend.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/graph.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/passes/passes.hpp>
#include <ebb/tensor/cuda/status.hpp>

namespace ebb::detail::cuda {
namespace {

template <class P>
void run_job(const P& primitive, const Operands& operands, Workspace& workspace) {
  if constexpr (std::same_as<P, HostCode>) {
    primitive.run(operands);
  } else if constexpr (std::same_as<P, Fusion>) {
    primitive.run(operands, workspace);
  } else if constexpr (std::same_as<P, OptimizerStep> || std::same_as<P, Chain>) {
    run(primitive, operands, workspace);
  } else if constexpr (requires { run(primitive, operands, workspace); }) {
    if (operands.outputs.front()->numel() > 0) run(primitive, operands, workspace);
  } else {
    fail(primitive.name, "CUDA has no kernel for this primitive");
  }
}

int64_t bytes_of(const Array& dense) { return dense.numel() * element_size(dense.dtype); }

}  // namespace

bool CudaBackend::can_address(const void* pointer) {
  const ContextLock lock(gpu_);
  if (pointer == nullptr) return false;
  cudaPointerAttributes memory{};
  EBB_CUDA_CALL(cudaPointerGetAttributes, &memory, pointer);
  return memory.type == cudaMemoryTypeManaged || (memory.type == cudaMemoryTypeDevice && memory.device == gpu_);
}

Address CudaBackend::allocate(int64_t bytes) { return ContextLock(gpu_)->allocator().allocate(bytes); }

Address CudaBackend::allocate_again(int64_t bytes, Address wish) {
  return ContextLock(gpu_)->allocator().allocate(bytes, wish);
}

void CudaBackend::deallocate(Address address, int64_t /*bytes*/) noexcept {
  Gpu& gpu = gpu_at(gpu_);
  const std::scoped_lock lock(gpu.mutex);
  gpu.context.load()->allocator().deallocate(address);
}

void CudaBackend::read(void* destination, Address source, int64_t bytes) {
  synchronize_senders();
  ContextLock(gpu_)->download(static_cast<std::byte*>(destination), source.pointer(), bytes);
}

void CudaBackend::synchronize() {
  if (gpu_at(gpu_).context == nullptr) return;
  synchronize_senders();
  ContextLock(gpu_)->synchronize();
}

/// A failure here means that CUDA has shut down, or that the next call will report it too.
void CudaBackend::wait_for_queue() noexcept try {
  if (gpu_at(gpu_).context != nullptr) ContextLock(gpu_)->wait();
} catch (const std::exception&) {
  return;
}

void CudaBackend::synchronize_senders() {
  const auto next_sender = [&] {
    const std::scoped_lock lock(gpu_at(gpu_).mutex);
    return senders_.empty() ? std::nullopt : std::optional(senders_.extract(senders_.begin()).value());
  };
  while (const std::optional<int> sender = next_sender()) backend(Device(Device::cuda, *sender)).synchronize();
}

void CudaBackend::transfer(Device from, Device to, const Array& source, const Array& result) {
  if (to == Device::cpu) return read(result.data(), source.address, bytes_of(source));
  if (from == Device::cpu) return ContextLock(gpu_)->upload(result.data(), source.data(), bytes_of(source));
  if (source.numel() > 0) copy_from_peer(from.index(), source, result);
}

/// The host does not wait for the copy. The sending GPU does, or it could overwrite the source before it is read.
void CudaBackend::copy_from_peer(int from, const Array& source, const Array& result) {
  const std::scoped_lock first(gpu_at(std::min(from, gpu_)).mutex);
  const std::scoped_lock second(gpu_at(std::max(from, gpu_)).mutex);
  senders_.insert(from);
  cudaEvent_t ready = ContextLock(from)->mark();
  const ContextLock own(gpu_);
  own->wait_for(ready);
  EBB_CUDA_CALL(cudaMemcpyPeerAsync, result.data(), gpu_, source.data(), from, static_cast<size_t>(bytes_of(source)),
                own->stream());
  cudaEvent_t copied = own->mark();
  ContextLock(from)->wait_for(copied);
}

bool CudaBackend::supports(const Primitive& primitive, ArrayList inputs) const {
  if (const Window* window = window_of(primitive)) return window->rank == 2;
  if (const auto* sum = std::get_if<GatherSum>(&primitive)) return sum->pass == GatherSumPass::forward;
  if (const auto* sort = std::get_if<Sort>(&primitive)) return sort->first == 0;
  if (const auto* reduce = std::get_if<Reduce>(&primitive)) return reduce->op != ReduceOp::prod;
  if (std::holds_alternative<Flip>(primitive) || std::holds_alternative<Nonzero>(primitive) ||
      std::holds_alternative<SortedSearch>(primitive) || std::holds_alternative<Fourier>(primitive)) {
    return false;
  }
  if (const auto* norm = std::get_if<Norm>(&primitive)) return !norm->is_grouped() && takes(FastPath::norms);
  if (std::holds_alternative<MeanCrossEntropy>(primitive)) return takes(FastPath::cross_entropy);
  if (std::holds_alternative<RunningStatistics>(primitive)) {
    const auto is_contiguous = [](const Array* array) { return is_dense(*array); };
    return takes(FastPath::norms, std::ranges::all_of(inputs, is_contiguous));
  }
  const ContextLock lock(gpu_);
  if (const auto* flash = std::get_if<FlashAttention>(&primitive))
    return is_fast_path_enabled(FastPath::flash_attention) &&
           count(FastPath::flash_attention, has_flash_plans(*flash, inputs));
  return !std::holds_alternative<Attention>(primitive) ||
         takes(FastPath::tiled_attention,
               fits_attention_tiles(*inputs[Attention::keys.index], *inputs[Attention::values.index]));
}

bool CudaBackend::takes_halves(const Primitive& primitive) const { return std::holds_alternative<Norm>(primitive); }

/// cuDNN takes a filter channels-last, like an image.
Dims CudaBackend::filter_order(int64_t rank) const { return channels_last_order(rank); }

void CudaBackend::run(const Job& job, Workspace& workspace) {
  if (const auto* move = std::get_if<Transfer>(&job.primitive))
    return transfer(move->from, move->to, job.operands[Transfer::source], job.operands[Transfer::result]);
  const ContextLock lock(gpu_);
  std::visit([&](const auto& primitive) { run_job(primitive, job.operands, workspace); }, job.primitive);
}

void CudaBackend::optimize(planning::Tape& tape) const { planning::optimize_for_gpu(tape, Device(Device::cuda, gpu_)); }

bool CudaBackend::suits_graph(const planning::Tape& tape, const planning::Step& step) const {
  return is_fast_path_enabled(FastPath::graphs) && planning::suits_graph(tape, step);
}

std::unique_ptr<detail::Graph> CudaBackend::record_graph(const std::function<void()>& queue_work) try {
  auto graph = std::make_unique<Graph>(gpu_, queue_work);
  count(FastPath::graphs);
  return graph;
} catch (const Error&) {
  count(FastPath::graphs, false);
  throw;
}

}  // namespace ebb::detail::cuda
