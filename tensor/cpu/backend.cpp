#include <algorithm>
#include <cstring>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/allocator.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/passes.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

namespace ebb::detail::cpu {
namespace {

template <class P, class... Options>
constexpr bool kIsOneOf = (std::same_as<P, Options> || ...);

/// Runs a kernel on wider copies of the operands whose dtype it lacks, and rounds the results once.
template <class P>
void run_widened(const P& primitive, const Operands& operands, Workspace& workspace) {
  const auto is_narrow = [](const Array* array) {
    return array != nullptr && (is_half(array->dtype) || (std::same_as<P, Gemm> && array->dtype == DType::u8));
  };
  if (std::ranges::none_of(operands.in, is_narrow)) {
    run(primitive, operands, workspace);
    return;
  }

  Operands wide = operands;
  std::array<Array, wide.in.size() + wide.out.size()> copies;
  Array* next = copies.data();
  const auto widen = [&](const Array*& array, bool is_read) {
    if (!is_narrow(array)) return;
    *next = reserve_array(workspace, is_half(array->dtype) ? DType::f32 : DType::i32, array->shape, array->order());
    if (is_read) copy(*array, *next);
    array = next++;
  };
  for (const Array*& input : wide.in) widen(input, true);
  for (const Array*& output : wide.out) widen(output, false);
  run(primitive, wide, workspace);
  for (size_t i = 0; i < wide.out.size(); ++i) {
    if (wide.out[i] != operands.out[i]) copy(*wide.out[i], *operands.out[i]);
  }
}

template <class P>
void run_job(const P& primitive, const Job& job, Workspace& workspace) {
  if constexpr (kIsOneOf<P, Fill, Copy, Random, Map, Gather, Attention, AttentionGrad>) {
    run(primitive, operands_of(job.inputs, job.outputs), workspace);
  } else if constexpr (std::same_as<P, Linalg>) {
    primitive.kernel(primitive, operands_of(job.inputs, job.outputs), workspace);
  } else if constexpr (std::same_as<P, HostCode>) {
    primitive.run(operands_of(job.inputs, job.outputs));
  } else if constexpr (std::same_as<P, OptimizerStep>) {
    for (size_t i = 0; i < parameter_count(job); ++i) run(primitive, parameter_operands(job, i), workspace);
  } else if constexpr (!kIsOneOf<P, Movement, Transfer>) {
    run_widened(primitive, operands_of(job.inputs, job.outputs), workspace);
  }
}

class CpuBackend final : public Backend {
 public:
  bool is_usable() override { return true; }
  int64_t alignment() const override { return 64; }
  bool can_address(const void* /*data*/) override { return true; }

  std::byte* allocate(int64_t bytes) override { return allocator_.allocate(bytes); }
  void deallocate(std::byte* data, int64_t bytes) noexcept override { allocator_.deallocate(data, bytes); }
  void empty_cache() override { allocator_.empty_cache(); }

  void read(void* destination, const void* source, int64_t bytes) override {
    std::memcpy(destination, source, static_cast<size_t>(bytes));
  }

  void synchronize() override {}

  bool supports(const Primitive& /*primitive*/) const override { return true; }
  Dims filter_order() const override { return cpu::filter_order(); }

  void run(const Job& job, Workspace& workspace) override {
    if (job.chain != nullptr) return run_with_chain(job, workspace);
    std::visit([&](const auto& primitive) { run_job(primitive, job, workspace); }, job.primitive);
  }

  int64_t settings() const override { return static_cast<int64_t>(current_target()); }

  void optimize(planning::Tape& tape) const override {
    planning::pack_weights(tape);
    planning::fuse_chains(tape);
  }

 private:
  CachingAllocator allocator_;
};

}  // namespace
}  // namespace ebb::detail::cpu

ebb::detail::Backend& ebb::detail::cpu_backend() {
  static auto* instance = new cpu::CpuBackend;  // never destroyed: static tensors may outlive any other object
  return *instance;
}
