#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/opencl/backend.hpp>
#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/primitives/chain_fusion.hpp>

namespace ebb::detail::opencl {
namespace {

template <class P>
void run_job(const P& primitive, const Operands& operands, Workspace& workspace) {
  if constexpr (std::same_as<P, HostCode>) {
    primitive.run(operands);
  } else if constexpr (std::same_as<P, OptimizerStep> || std::same_as<P, Chain>) {
    run(primitive, operands, workspace);
  } else if constexpr (requires { run(primitive, operands, workspace); }) {
    if (operands.outputs.front()->numel() > 0) run(primitive, operands, workspace);
  } else {
    fail(primitive.name, "OpenCL has no kernel for this primitive");
  }
}

}  // namespace

template <class F>
auto OpenclBackend::locked(const F& f) try {
  const std::scoped_lock lock(mutex_);
  if (!context_) context_ = std::make_unique<Context>(device_);
  const CurrentContext current(*context_);
  return f(*context_);
} catch (const cl::Error& error) {
  fail_with_status(device_.title, error);
}

void OpenclBackend::if_in_use(const std::function<void(Memory&)>& f) {
  const std::scoped_lock lock(mutex_);
  if (context_) locked([&](Context& own) { f(own.memory); });
}

Address OpenclBackend::allocate(int64_t bytes) {
  return locked([&](Context& own) { return own.memory.allocate(bytes); });
}

void OpenclBackend::deallocate(Address address, int64_t /*bytes*/) noexcept {
  const std::scoped_lock lock(mutex_);
  context_->memory.deallocate(address);
}

void OpenclBackend::read(void* destination, Address source, int64_t bytes) {
  locked([&](Context& own) { own.download(destination, source, bytes); });
}

void OpenclBackend::synchronize() {
  if_in_use([](Memory&) { context().synchronize(); });
}

/// It cannot throw. If the device has failed, the next call to it will.
void OpenclBackend::wait_for_queue() noexcept try {
  if_in_use([](Memory&) { context().queue.finish(); });
} catch (const std::exception&) {
  return;
}

bool OpenclBackend::supports(const Primitive& primitive, ArrayList /*inputs*/) const {
  if (const Window* window = window_of(primitive)) return window->rank == 2;
  if (const auto* sum = std::get_if<GatherSum>(&primitive)) return sum->pass == GatherSumPass::forward;
  if (const auto* reduce = std::get_if<Reduce>(&primitive)) return reduce->op != ReduceOp::prod;
  if (const auto* norm = std::get_if<Norm>(&primitive)) return !norm->is_grouped();
  return std::visit(
      []<class P>(const P& own) { return requires(Operands all, Workspace room) { opencl::run(own, all, room); }; },
      primitive);
}

bool OpenclBackend::takes_halves(const Primitive& primitive) const { return std::holds_alternative<Norm>(primitive); }

/// [spatial dimensions..., in, out], so that neighbouring work-items read neighbouring filters.
Dims OpenclBackend::filter_order(int64_t rank) const {
  Dims order = channels_last_order(rank);
  order.erase(0);
  order.push_back(0);
  return order;
}

/// Two devices share no context, so a copy between them goes through the host.
void OpenclBackend::transfer(const Transfer& move, const Array& source, const Array& result) {
  const int64_t bytes = source.numel() * element_size(source.dtype);
  if (move.to == Device::cpu) return read(result.data(), source.address, bytes);
  std::vector<std::byte> staged(move.from == Device::cpu ? 0 : static_cast<size_t>(bytes));
  if (!staged.empty()) backend(move.from).read(staged.data(), source.address, bytes);
  locked([&](Context& own) {
    own.check_dtype(part_dtype(source.dtype));
    own.upload(result.address, staged.empty() ? source.data() : staged.data(), bytes);
  });
}

void OpenclBackend::run(const Job& job, Workspace& workspace) {
  if (const auto* move = std::get_if<Transfer>(&job.primitive))
    return transfer(*move, job.operands[Transfer::source], job.operands[Transfer::result]);
  locked([&](Context& own) {
    std::visit([&](const auto& primitive) { run_job(primitive, job.operands, workspace); }, job.primitive);
    own.queue.flush();  // or the device might idle until the next read
  });
}

/// A generated kernel computes each link in its own dtype, so any map can join any other.
void OpenclBackend::optimize(planning::Tape& tape) const {
  planning::fuse_chains(tape, {.device = device_.device,
                               .dtype_for = [](const planning::Step&) { return std::optional(DType::f32); },
                               .takes_epilogue = [](const Primitive&) { return false; },
                               .takes_lone_link = false,
                               .takes_gaps = true,
                               .joins_branches = true});
}

}  // namespace ebb::detail::opencl
