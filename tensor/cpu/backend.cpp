#include <algorithm>
#include <cstring>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/allocator.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

namespace ebb::detail::cpu {
namespace {

template <class P, class... Options>
constexpr bool kIsOneOf = (std::same_as<P, Options> || ...);

template <class P>
constexpr bool kIsComposed = kIsOneOf<P, RunningStatistics, FlashAttention, FlashAttentionGrad>;

template <class P>
void run_job(const P& primitive, const Operands& operands, Workspace& workspace) {
  if constexpr (std::same_as<P, Linalg>) {
    primitive.kernel(primitive, operands, workspace);
  } else if constexpr (std::same_as<P, HostCode>) {
    primitive.run(operands);
  } else if constexpr (!kIsOneOf<P, Movement, Transfer, Fusion> && !kIsComposed<P>) {
    run(primitive, operands, workspace);
  }
}

/// The CPU is the one device of its kind.
class CpuBackend final : public Platform, public Backend {
 public:
  bool is_usable() override { return true; }
  Backend& backend(int /*index*/) override { return *this; }
  void empty_cache() override { allocator_.empty_cache(); }
  int64_t settings() const override { return static_cast<int64_t>(current_target()); }

  int64_t alignment() const override { return 64; }
  bool can_address(const void* /*pointer*/) override { return true; }
  Address allocate(int64_t bytes) override { return allocator_.allocate(bytes); }
  void deallocate(Address address, int64_t bytes) noexcept override { allocator_.deallocate(address.pointer(), bytes); }

  void read(void* destination, Address source, int64_t bytes) override {
    std::memcpy(destination, source.pointer(), static_cast<size_t>(bytes));
  }
  void synchronize() override {}

  bool supports(const Primitive& primitive, ArrayList /*inputs*/) const override {
    const Window* window = window_of(primitive);
    return window != nullptr ? window->rank == 2
                             : std::visit([]<class P>(const P&) { return !kIsComposed<P>; }, primitive);
  }
  bool takes_halves(const Primitive& /*primitive*/) const override { return true; }
  Dims filter_order(int64_t /*rank*/) const override { return cpu::filter_order(); }

  void run(const Job& job, Workspace& workspace) override {
    if (job.epilogue != nullptr) return run_with_epilogue(job, workspace);
    std::visit([&](const auto& primitive) { run_job(primitive, job.operands, workspace); }, job.primitive);
  }

  std::optional<Packing> packing_for(const Job& job) const override {
    if (const auto* gemm = std::get_if<Gemm>(&job.primitive)) return cpu::packing_for(*gemm, job.operands);
    const auto* conv = std::get_if<Conv>(&job.primitive);
    return conv != nullptr ? cpu::packing_for(*conv, job.operands) : std::nullopt;
  }

  void optimize(planning::Tape& tape) const override { cpu::optimize(tape); }

  std::unique_ptr<Kernel> specialize(const Job& job) const override {
    return std::holds_alternative<Gemm>(job.primitive) ? specialize_product(job) : nullptr;
  }

 private:
  CachingAllocator allocator_;
};

}  // namespace

Packing make_packing(Input source, PackedFormat format, DType dtype, int64_t count,
                     std::function<void(const Operands&)> pack, bool in_bf16) {
  const bool is_filter = format != PackedFormat::panels && format != PackedFormat::transposed_panels;
  // Each instruction set has panels of its own width.
  const auto code = static_cast<int64_t>(16 * current_target()) + (in_bf16 ? 8 : 0) + static_cast<int64_t>(format) + 1;
  return {source,
          is_filter ? Conv::packed : Gemm::packed,
          {HostCode{"pack", std::move(pack)}, {{}, dtype, {count}, {1}}, code}};
}

}  // namespace ebb::detail::cpu

ebb::detail::Platform& ebb::detail::cpu_platform() {
  static auto* instance = new cpu::CpuBackend;  // never destroyed: static tensors may outlive any other object
  return *instance;
}
