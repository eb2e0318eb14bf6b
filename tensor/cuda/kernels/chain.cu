// Interprets a Chain. Each thread has a slot in shared memory for every source and link, since registers cannot be
// indexed. No thread reads another's.

#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/formulas.cuh>
#include <ebb/tensor/cuda/kernels/vectors.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>
#include <utility>

namespace ebb::detail::cuda {
namespace {

constexpr int kChainBlock = 128;
constexpr int kQuad = 4;
using Quad = Pack<float, kQuad>;

struct ChainSource {
  enum class Way : uint8_t { constant, vector, single, lanes };

  __device__ uint32_t index(uint32_t position) const {
    const uint32_t turn = by_repeat.divide(position);
    return turn - by_period.divide(turn) * period;
  }

  Way way;
  float constant;
  Vectors<float> vectors;
  Elements elements;
  Divisor by_repeat, by_period;
  uint32_t period;
};

struct ChainLink {
  bool is_cast;
  MapOp op;
  DType dtype;
  std::array<int, kMaxArity> slots;
  Vectors<float> result;
  bool* truths;  // in place of the result
};

struct ChainArguments {
  int64_t count;
  int source_count, link_count;
  std::array<ChainSource, kMaxChainSources> sources;
  std::array<ChainLink, kMaxChainLinks> links;
};

/// Half of a slot's vector. Neighbouring threads have neighbouring quads, so that they use different banks.
__device__ Quad& quad_of(int slot, int half) {
  return shared_memory<Quad>()[(2 * slot + half) * kChainBlock + static_cast<int>(threadIdx.x)];
}

__device__ void put(int slot, const Vector<float>& x) {
  quad_of(slot, 0) = {{x[0], x[1], x[2], x[3]}};
  quad_of(slot, 1) = {{x[4], x[5], x[6], x[7]}};
}

__device__ Vector<float> get(int slot) {
  const Quad low = quad_of(slot, 0);
  const Quad high = quad_of(slot, 1);
  return each_lane([&](int lane) { return lane < kQuad ? low.lanes[lane % kQuad] : high.lanes[lane % kQuad]; });
}

__device__ void read_sources(const ChainArguments& chain, Stretch stretch) {
  using enum ChainSource::Way;
  const auto position = static_cast<uint32_t>(stretch.first);
  std::array<Vectors<float>::Fetched, kMaxChainSources> fetched{};
  EBB_UNROLL
  for (int i = 0; i < static_cast<int>(kMaxChainSources); ++i) {
    const ChainSource& source = chain.sources[i];
    if (source.way == vector) fetched[i] = source.vectors.fetch({source.index(position), stretch.count});
  }
  EBB_UNROLL
  for (int i = 0; i < static_cast<int>(kMaxChainSources); ++i) {
    if (chain.sources[i].way == vector) put(i, chain.sources[i].vectors.values(fetched[i]));
  }
  EBB_NO_UNROLL
  for (int i = 0; i < chain.source_count; ++i) {
    const ChainSource& source = chain.sources[i];
    if (source.way == vector) continue;
    const float first = source.way == constant ? source.constant : source.elements.load<float>(source.index(position));
    put(i, each_lane([&](int /*lane*/) { return first; }));
    EBB_NO_UNROLL
    for (int lane = 1; source.way == lanes && lane < stretch.count; ++lane)
      quad_of(i, lane / kQuad).lanes[lane % kQuad] = source.elements.load<float>(source.index(position + lane));
  }
}

/// Sets `result` if `op` is the one asked for.
template <MapOp op>
__device__ bool apply_to_quad(MapOp asked, const Quad& a, const Quad& b, const Quad& c, Quad& result) {
  if constexpr (op != MapOp::pow) {
    if (asked != op) return false;
    EBB_UNROLL
    for (int lane = 0; lane < kQuad; ++lane)
      result.lanes[lane] = math::formula<op>(a.lanes[lane], b.lanes[lane], c.lanes[lane]);
  }
  return asked == op;
}

template <size_t... ops>
__device__ Quad apply_link(const ChainLink& link, int half, std::index_sequence<ops...> /*ops*/) {
  const Quad a = quad_of(link.slots[0], half);
  if (link.is_cast) return a;
  const Quad b = quad_of(link.slots[1], half);
  const Quad c = quad_of(link.slots[2], half);
  Quad result{};
  static_cast<void>((apply_to_quad<static_cast<MapOp>(ops)>(link.op, a, b, c, result) || ...));
  return result;
}

EBB_KERNEL run_chain(const __grid_constant__ ChainArguments chain) {
  for_each_position(ceil_div(chain.count, kVector), [&](int64_t vector) {
    const Stretch stretch = Stretch::of(vector, chain.count);
    read_sources(chain, stretch);
    EBB_NO_UNROLL
    for (int i = 0; i < chain.link_count; ++i) {
      const ChainLink& link = chain.links[i];
      const int slot = chain.source_count + i;
      EBB_NO_UNROLL
      for (int half = 0; half < 2; ++half)
        quad_of(slot, half) = apply_link(link, half, std::make_index_sequence<kCommonOps>());
      if (link.dtype == DType::f32 && !link.result.exists()) continue;
      Vector<float> values = get(slot);
      link.result.store(stretch, values);
      if (link.dtype == DType::boolean) values = each_lane([&](int lane) { return values[lane] != 0 ? 1.F : 0.F; });
      if (link.truths != nullptr)
        for_lanes(stretch.count, [&](int lane) { link.truths[stretch.first + lane] = values[lane] != 0; });
      put(slot, Vectors<float>::rounded(values, link.dtype));
    }
  });
}

ChainSource source_for(const Chain::Source& source, const Array* array, int64_t count) {
  using enum ChainSource::Way;
  const auto [repeat, period] = source.pattern;
  ChainSource::Way way = lanes;
  if (array == nullptr) {
    way = constant;
  } else if (period == 1 || repeat % kVector == 0) {
    way = single;
  } else if (repeat == 1 && (period == count || period % kVector == 0) && array->dtype != DType::boolean) {
    way = vector;
  }
  return {way,
          scalar_as<float>(source.constant),
          Vectors<float>(array),
          Elements::of(array),
          Divisor(repeat),
          Divisor(period),
          static_cast<uint32_t>(period)};
}

}  // namespace

void run(const Chain& chain, const Operands& operands, Workspace& /*workspace*/) {
  count(FastPath::chains);
  const auto sources = static_cast<int>(chain.sources.size());
  const auto links = static_cast<int>(chain.links.size());
  ChainArguments task{chain.count, sources, links, {}, {}};
  for (size_t i = 0; i < chain.sources.size(); ++i)
    task.sources.at(i) = source_for(chain.sources[i], operands.inputs[i], chain.count);
  for (size_t i = 0; i < chain.links.size(); ++i) {
    const Chain::Link& link = chain.links[i];
    const bool is_bool = link.dtype == DType::boolean;
    const Array* result = operands.outputs[i];
    ChainLink& own = task.links.at(i);
    own = {!link.op,
           link.op.value_or(MapOp::abs),
           link.dtype,
           {},
           Vectors<float>(is_bool ? nullptr : result),
           data_or_null<bool>(is_bool ? result : nullptr)};
    std::ranges::transform(link.operands, own.slots.begin(), [&](size_t operand) {
      return static_cast<int>(operand < Chain::kMaxSources ? operand
                                                           : operand - Chain::kMaxSources + chain.sources.size());
    });
  }
  const int64_t blocks = ceil_div(ceil_div(chain.count, kVector), kChainBlock);
  const int64_t shared_bytes = int64_t{sources + links} * kChainBlock * int64_t{sizeof(Vector<float>)};
  launch("run_chain", run_chain, {std::min(blocks, 2 * context().max_blocks()), kChainBlock, shared_bytes}, task);
}

}  // namespace ebb::detail::cuda
