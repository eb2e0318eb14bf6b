#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {
namespace {

/// Computes in T, whatever the operands' dtypes.
template <class T>
void map_in(const Map& map, const Operands& operands) {
  const Array& result = *operands.out[0];
  const size_t arity = info(map.op).arity;
  T value = scalar_as<T>(map.constant);
  const Array constant{reinterpret_cast<std::byte*>(&value), dtype_of<T>()};
  std::array<const Array*, kMaxArity> inputs{};
  std::array<Strides, kMaxArity> strides;
  for (size_t i = 0; i < kMaxArity; ++i) {
    inputs[i] = operands.in[i] != nullptr ? operands.in[i] : &constant;
    strides[i] = inputs[i]->strides_for(result.shape);
  }
  const Loop loop(result.shape, result.order(), {strides[0], strides[1], strides[2], result.strides});
  const MapRun<T> kernel = map_kernel<T>(map.op);
  const bool is_slow = info(map.op).kind == MapKind::real || map.op == MapOp::pow || !is_vectorized(map.op) ||
                       result.dtype != dtype_of<T>();

  parallel_for(loop.count(), threads_for(loop.count() / (is_slow ? 1 : 3), loop.count()), [&](Range range, int) {
    std::array<Stage<T>, kMaxArity + 1> stages;
    for (size_t i = 0; i < arity; ++i) stages[i].bind(*inputs[i], loop, i);
    stages.back().bind(result, loop, kMaxArity);
    for_each_chunk<T>(loop, range, stages, [&](int64_t count) {
      std::array<const T*, kMaxArity> values{};
      for (size_t i = 0; i < arity; ++i) values[i] = stages[i].read();
      kernel(values, stages.back().place(), count);
      stages.back().write();
    });
  });
}

}  // namespace

void run(const Map& map, const Operands& operands, Workspace& /*workspace*/) {
  if (!is_floating_point(map.dtype)) {
    map_in<int64_t>(map, operands);
  } else if (map.dtype == DType::f64) {
    map_in<double>(map, operands);
  } else {
    map_in<float>(map, operands);
  }
}

}  // namespace ebb::detail::cpu
