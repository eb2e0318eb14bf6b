#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/formulas.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/pack.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>
#include <utility>

namespace ebb::detail::cuda {
namespace {

constexpr size_t kMapResult = kMaxArity;
using CommonOps = std::make_index_sequence<kCommonOps>;
using EveryOp = std::make_index_sequence<kMapOps.size()>;

// Device code cannot look into kMapOps, but it can use constants that were taken from there.
template <MapOp op>
constexpr size_t kArity = info(op).arity;
template <MapOp op>
constexpr MapKind kKind = info(op).kind;

template <class V>
struct MapArguments {
  MapOp op;
  V constant;
  std::array<Elements, kMaxArity> inputs;  // without data where the constant stands in
  std::array<bool, kMaxArity> is_packed;   // or else one value serves a whole pack
  Elements result;
  Walk<kMaxArity + 1> walk;
};

/// Sets `result` if `op` is the one asked for.
template <MapOp op, class V>
__device__ bool apply_if(MapOp asked, const std::array<V, kMaxArity>& x, V& result) {
  if constexpr (kApplies<op, V>) {
    if (asked == op) result = math::formula<op>(x[0], x[1], x[2]);
  }
  return asked == op;
}

template <class V, size_t... ops>
__device__ V apply(MapOp op, const std::array<V, kMaxArity>& x, std::index_sequence<ops...> /*ops*/) {
  V result{};
  static_cast<void>((apply_if<static_cast<MapOp>(ops)>(op, x, result) || ...));
  return result;
}

/// Any operation, strides and dtypes.
template <class V>
EBB_KERNEL map_strided(const __grid_constant__ MapArguments<V> map) {
  for_each_position(map.walk.count(), [&](int64_t position) {
    const auto offsets = map.walk.at(position);
    std::array<V, kMaxArity> x{};
    for (size_t i = 0; i < kMaxArity; ++i) {
      x[i] = map.inputs[i].data != nullptr ? map.inputs[i].template load<V>(offsets[i]) : map.constant;
    }
    map.result.store(offsets[kMapResult], apply(map.op, x, EveryOp()));
  });
}

/// An operand's part in one pack. Loading comes apart from converting, so that all operands' loads overlap.
template <class T, class V, int kCount>
class PackedInput {
 public:
  __device__ PackedInput(const MapArguments<V>& map, size_t i, bool is_used, int64_t offset, int64_t left)
      : is_packed_(is_used && map.is_packed[i]), single_(map.constant) {
    const auto* data = reinterpret_cast<const T*>(map.inputs[i].data);
    if (is_packed_) {
      pack_ = Pack<T, kCount>::load(data + offset, left);
    } else if (is_used && data != nullptr) {
      single_ = convert<V>(data[offset]);
    }
  }

  __device__ V operator[](int lane) const { return is_packed_ ? convert<V>(pack_.lanes[lane]) : single_; }

 private:
  Pack<T, kCount> pack_{};
  bool is_packed_;
  V single_;
};

/// Floating-point operands that are contiguous or constant along the innermost loop.
template <MapOp op, class T>
EBB_KERNEL map_packed(const __grid_constant__ MapArguments<Compute<T>> map) {
  using V = Compute<T>;
  using First = std::conditional_t<op == MapOp::where, bool, T>;
  using Result = std::conditional_t<kKind<op> == MapKind::predicate, bool, T>;
  constexpr int kCount = kLanes<T>;
  for_each_position(ceil_div(map.walk.count(), kCount), [&](int64_t pack) {
    const auto offsets = map.walk.at(pack * kCount);
    const int64_t left = map.walk.count() - pack * kCount;
    const PackedInput<First, V, kCount> a(map, 0, true, offsets[0], left);
    const PackedInput<T, V, kCount> b(map, 1, kArity<op> > 1, offsets[1], left);
    const PackedInput<T, V, kCount> c(map, 2, kArity<op> > 2, offsets[2], left);
    Pack<Result, kCount> results;
    for (int lane = 0; lane < kCount; ++lane) {
      results.lanes[lane] = convert<Result>(math::formula<op>(a[lane], b[lane], c[lane]));
    }
    results.store(reinterpret_cast<Result*>(map.result.data) + offsets[kMapResult], left);
  });
}

template <class T, size_t... ops>
auto packed_kernel(MapOp op, std::index_sequence<ops...> /*ops*/) {
  void (*kernel)(MapArguments<Compute<T>>) = nullptr;
  ((kernel = op == static_cast<MapOp>(ops) ? map_packed<static_cast<MapOp>(ops), T> : kernel), ...);
  return kernel;
}

bool suits_packs(const Map& map, const Operands& operands, const Loop& loop, int lanes) {
  for (size_t i = 0; i < kMaxArity; ++i) {
    const Array* input = operands[Map::argument(i)];
    if (input == nullptr) continue;
    if (input->dtype != (map.op == MapOp::where && i == 0 ? DType::boolean : map.dtype)) return false;
    if (loop.strides(0)[i] != 0 && !comes_in_packs(loop, i, *input, lanes)) return false;
  }
  return comes_in_packs(loop, kMapResult, operands[Map::result], lanes);
}

template <class T>
void map_as(const Map& map, const Operands& operands, const Loop& loop) {
  using V = Compute<T>;
  MapArguments<V> arguments{map.op, scalar_as<V>(map.constant),           {},
                            {},     Elements::of(&operands[Map::result]), Walk<kMaxArity + 1>(loop)};
  for (size_t i = 0; i < kMaxArity; ++i) {
    arguments.inputs[i] = Elements::of(operands[Map::argument(i)]);
    arguments.is_packed[i] = loop.strides(0)[i] != 0;
  }
  if constexpr (!std::integral<T>) {
    if (is_common(map.op) && suits_packs(map, operands, loop, kLanes<T>)) {
      launch("map_packed", packed_kernel<T>(map.op, CommonOps()), grid_for(ceil_div(loop.count(), kLanes<T>)),
             arguments);
      return;
    }
  }
  launch("map_strided", map_strided<V>, grid_for(loop.count()), arguments);
}

}  // namespace

void run(const Map& map, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = operands[Map::result];
  const auto strides = [&](size_t i) {
    return (operands[Map::argument(i)] != nullptr ? *operands[Map::argument(i)] : Array()).strides_for(result.shape);
  };
  const Loop loop(result.shape, result.order(), {strides(0), strides(1), strides(2), result.strides});
  visit_dtype(map.dtype, [&]<class T>(T) { map_as<T>(map, operands, loop); });
}

}  // namespace ebb::detail::cuda
