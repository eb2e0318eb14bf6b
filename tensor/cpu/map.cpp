#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/simd/half_maps.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {
namespace {

/// A store across two cache lines costs two, so a long run first goes up to the start of a line.
template <class T>
void run_aligned(MapRun<T> kernel, MapRuns<T> runs, size_t arity, T* result, int64_t count) {
  constexpr int64_t kVector = MapRuns<T>::kVector;
  const auto head = static_cast<int64_t>((0 - reinterpret_cast<uintptr_t>(result)) / sizeof(T) % kVector);
  if (head == 0 || count < 32 * kVector) return kernel(runs, result, count);
  kernel(runs, result, head);
  for (size_t i = 0; i < arity; ++i) runs.data[i] += runs.repeats[i] ? 0 : head;
  kernel(runs, result + head, count - head);
}

/// Computes in T, whatever the operands' dtypes.
template <class T>
void map_in(MapRun<T> kernel, const Map& map, const Operands& operands) {
  const Array& result = operands[Map::result];
  const size_t arity = info(map.op).arity;
  T value = scalar_as<T>(map.constant);
  const Array constant{reinterpret_cast<std::byte*>(&value), dtype_of<T>()};
  std::array<const Array*, kMaxArity> inputs{};
  std::array<Strides, kMaxArity> strides;
  for (size_t i = 0; i < kMaxArity; ++i) {
    inputs[i] = operands[Map::argument(i)] != nullptr ? operands[Map::argument(i)] : &constant;
    strides[i] = inputs[i]->strides_for(result.shape);
  }
  const Loop loop(result.shape, result.order(), {strides[0], strides[1], strides[2], result.strides});
  const int64_t cycles = element_size(result.dtype) == sizeof(T) ? cycles_for(map.op, loop.count()) : loop.count();

  parallel_for(loop.count(), threads_for(cycles, loop.count()), [&](Range range, int) {
    std::array<Stage<T>, kMaxArity + 1> stages;
    for (size_t i = 0; i < arity; ++i) stages[i].bind(*inputs[i], loop, i, takes_repeats<T>(map.op));
    stages.back().bind(result, loop, kMaxArity);
    for_each_chunk<T>(loop, range, stages, [&](int64_t count) {
      MapRuns<T> values;
      for (size_t i = 0; i < arity; ++i) {
        values.data[i] = stages[i].read();
        values.repeats[i] = stages[i].repeats();
      }
      run_aligned(kernel, values, arity, stages.back().place(), count);
      stages.back().write();
    });
  });
}

/// Whether computing in the integer dtype itself gives what computing in i64 and wrapping around would.
bool can_stay_narrow(const Map& map, const Operands& operands) {
  using enum MapOp;
  constexpr std::array kModular{add, sub, mul, bitwise_and, bitwise_or, bitwise_xor};
  if (std::ranges::count(kModular, map.op) > 0) return true;
  return fits_in(map.constant, map.dtype) && std::ranges::none_of(operands.inputs, [](const Array* input) {
           return input != nullptr && input->dtype == DType::i64;
         });
}

/// A number among the arguments has more digits than a half.
template <class S>
bool try_in_halves(const Map& map, const Operands& operands) {
  const auto is_half_array = [](const Array* array) { return array != nullptr && array->dtype == dtype_of<S>(); };
  if (map.dtype != dtype_of<S>() || operands.inputs.size() < info(map.op).arity ||
      !std::ranges::all_of(operands.inputs.first(info(map.op).arity), is_half_array)) {
    return false;
  }
  const MapRun<S> kernel = half_map_kernel<S>(map.op);
  if (kernel != nullptr) map_in(kernel, map, operands);
  return kernel != nullptr;
}

}  // namespace

void run(const Map& map, const Operands& operands, Workspace& /*workspace*/) {
  if (try_in_halves<BFloat16>(map, operands) || try_in_halves<Half>(map, operands)) return;
  if (map.dtype == DType::f64) return map_in(map_kernel<double>(map.op), map, operands);
  if (is_floating_point(map.dtype)) return map_in(map_kernel<float>(map.op), map, operands);
  if (map.dtype == DType::boolean) {
    // A bool is a byte that must stay 0 or 1.
    const MapOp op = map.op == MapOp::add ? MapOp::bitwise_or : map.op;
    if (op != MapOp::bitwise_left_shift && can_stay_narrow(map, operands))
      return map_in(integer_map_kernel<uint8_t>(op), map, operands);
  } else if (map.dtype != DType::i64 && can_stay_narrow(map, operands)) {
    return map.dtype == DType::u8 ? map_in(integer_map_kernel<uint8_t>(map.op), map, operands)
                                  : map_in(integer_map_kernel<int32_t>(map.op), map, operands);
  }
  map_in(integer_map_kernel<int64_t>(map.op), map, operands);
}

}  // namespace ebb::detail::cpu
