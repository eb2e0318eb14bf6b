#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/simd/half_maps.hpp>
#include <ebb/tensor/cpu/simd/halves.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <ebb/tensor/primitives/chain.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kTile = 512;

/// Calls `visit(block of the array, its first position in the tile)` for a tile of an array with gaps.
template <class Visit>
void for_each_block_of_tile(Elements array, Chain::Gaps gaps, int64_t position, int64_t count, const Visit& visit) {
  for (int64_t done = 0; done < count;) {
    const int64_t column = (position + done) % gaps.length;
    const int64_t columns = std::min(gaps.length - column, count - done);
    const int64_t rows = columns == gaps.length ? (count - done) / columns : 1;
    visit(Block{array + ((position + done) / gaps.length * gaps.stride + column), rows, columns, gaps.stride}, done);
    done += rows * columns;
  }
}

/// Shows one source of a chain as contiguous values of T, tile by tile.
template <class T>
class Feed {
 public:
  const T* read(const Chain::Source& source, const Array* array, int64_t position, int64_t count) {
    if (source.gaps) {
      for_each_block_of_tile(array, *source.gaps, position, count, [&](const Block& block, int64_t first) {
        read_block(block, values_.data() + first, dtype_of<T>());
      });
      return values_.data();
    }
    const auto [repeat, period] = source.pattern;
    const int64_t phase = position < repeat * period ? position : position % (repeat * period);
    if (array != nullptr && array->dtype == dtype_of<T>() && repeat == 1 && phase + count <= period)
      return array->as<T>() + phase;
    if (array != nullptr && repeat == 1 && phase + count <= period) {
      convert_run(Elements(*array) + phase, values_.data(), count);
      phase_ = -1;
      return values_.data();
    }
    if (phase == phase_ && count <= count_) return values_.data();
    phase_ = phase;
    count_ = count;
    if (array == nullptr) {
      std::fill_n(values_.data(), count, scalar_as<T>(source.constant));
      return values_.data();
    }
    for (int64_t done = 0; done < count;) {
      const int64_t index = (phase + done) / repeat % period;
      int64_t length = repeat == 1 ? period - index : repeat - (phase + done) % repeat;
      length = period == 1 ? count : std::min(length, count - done);
      read_block({Elements(*array) + index, 1, length, 0, repeat == 1 && period > 1 ? 1 : 0}, values_.data() + done,
                 dtype_of<T>());
      done += length;
    }
    return values_.data();
  }

 private:
  alignas(64) std::array<T, kTile> values_;
  int64_t phase_ = -1;
  int64_t count_ = 0;
};

template <class T>
class ChainRun final : public Epilogue {
 public:
  ChainRun(const Chain& chain, const Operands& operands)
      : chain_(chain),
        sources_(operands.inputs.last(chain_.sources.size())),
        results_(operands.outputs.last(chain_.links.size())) {
    for (size_t i = 0; i < chain_.links.size(); ++i) {
      const auto& [op, dtype, arguments, gaps] = chain_.links[i];
      if constexpr (std::floating_point<T>) {
        kernels_[i] = op ? map_kernel<T>(*op) : nullptr;
      } else {
        kernels_[i] = op ? half_map_kernel<T>(*op) : nullptr;
      }
      cycles_ += cycles_for(op.value_or(MapOp::abs), chain_.count);
      for (const size_t slot : std::span(arguments).first(op ? info(*op).arity : 1)) {
        const size_t link = slot - Chain::kMaxSources;
        if (slot >= Chain::kMaxSources && needs_rounding(link)) roundings_[link] = half_kernels(dtype_in(slot)).round;
      }
    }
    // Tiles of whole rows see the same values of a short row again.
    for (const Chain::Source& source : chain_.sources) {
      const int64_t cycle = source.pattern.repeat * source.pattern.period;
      if (cycle > 1 && cycle < std::min(kTile, chain_.count)) tile_ = kTile - kTile % cycle;
    }
  }

  void run(Range positions) const override {
    std::array<Feed<T>, Chain::kMaxSources> feeds;
    alignas(64) std::array<std::array<T, kTile>, Chain::kMaxLinks> tiles;
    std::array<const T*, Chain::kMaxSources + Chain::kMaxLinks> values;
    for (int64_t position = positions.begin; position < positions.end; position += tile_) {
      const int64_t count = std::min(tile_, positions.end - position);
      for (size_t i = 0; i < sources_.size(); ++i)
        values[i] = feeds[i].read(chain_.sources[i], sources_[i], position, count);
      for (size_t i = 0; i < results_.size(); ++i) {
        const auto [a, b, c] = chain_.links[i].operands;
        values[Chain::kMaxSources + i] =
            run_link(i, {{values[a], values[b], values[c]}}, {position, position + count}, tiles[i].data());
      }
    }
  }

  void run_all() const override {
    parallel_for(chain_.count, threads_for(cycles_, chain_.count), [&](Range range, int) { run(range); });
  }

 private:
  /// Returns where its values are.
  const T* run_link(size_t index, const MapRuns<T>& arguments, Range positions, T* tile) const {
    const std::optional<Chain::Gaps>& gaps = chain_.links[index].gaps;
    const Elements result = results_[index];
    const T* values = arguments.data[0];
    if (kernels_[index] != nullptr) {
      T* place = result && result.are<T>() && !gaps ? result.as<T>() + positions.begin : tile;
      kernels_[index](arguments, place, positions.size());
      values = place;
    }
    if (result && gaps) {
      for_each_block_of_tile(result, *gaps, positions.begin, positions.size(), [&](const Block& block, int64_t first) {
        write_block(values + first, dtype_of<T>(), block);
      });
    } else if (result && (result + positions.begin).as<T>() != values) {
      convert_run(values, result + positions.begin, positions.size());
    }
    if (roundings_[index] == nullptr) return values;
    roundings_[index](Elements(values).as<float>(), Elements(tile).as<float>(), positions.size());
    return tile;
  }

  DType dtype_in(size_t slot) const {
    if (slot >= Chain::kMaxSources) return chain_.links[slot - Chain::kMaxSources].dtype;
    return sources_[slot] != nullptr ? sources_[slot]->dtype : chain_.dtype;
  }

  /// Whether a later link would see more digits than the link's dtype has.
  bool needs_rounding(size_t index) const {
    const Chain::Link& link = chain_.links[index];
    const bool only_picks = link.op == MapOp::relu || link.op == MapOp::relu_grad || link.op == MapOp::relu6 ||
                            link.op == MapOp::relu6_grad || link.op == MapOp::neg || link.op == MapOp::abs;
    return std::same_as<T, float> && is_half(link.dtype) && (!only_picks || dtype_in(link.operands[0]) != link.dtype);
  }

  const Chain& chain_;
  ArrayList sources_, results_;
  std::array<MapRun<T>, Chain::kMaxLinks> kernels_;
  std::array<decltype(HalfKernels::round), Chain::kMaxLinks> roundings_{};
  int64_t tile_ = kTile;
  int64_t cycles_ = 0;
};

/// Calls `f(T{})` with the type of the chain's tiles. That is bf16 if all its values are, and its kernels can take
/// that.
template <class F>
decltype(auto) visit_tile_type(const Chain& chain, const Operands& operands, const F& f) {
  const auto is_narrow_source = [](const Array* array) { return array != nullptr && array->dtype == DType::bf16; };
  const auto is_narrow_link = [](const Chain::Link& link) {
    return link.dtype == DType::bf16 && (!link.op || half_map_kernel<BFloat16>(*link.op) != nullptr);
  };
  const bool is_narrow = std::ranges::all_of(chain.links, is_narrow_link) &&
                         std::ranges::all_of(operands.inputs.last(chain.sources.size()), is_narrow_source);
  return is_narrow ? f(BFloat16{}) : visit_float(chain.dtype, f);
}

Operands own_operands(const Job& job, const Epilogue& epilogue) {
  const Operands& all = job.operands;
  return {all.inputs.first(all.inputs.size() - job.epilogue->sources.size()),
          all.outputs.first(all.outputs.size() - job.epilogue->links.size()), &epilogue};
}

}  // namespace

void run(const Chain& chain, const Operands& operands, Workspace& /*workspace*/) {
  visit_tile_type(chain, operands, [&]<class T>(T) { ChainRun<T>(chain, operands).run_all(); });
}

std::pair<std::unique_ptr<Epilogue>, Operands> split_off_epilogue(const Job& job) {
  if (job.epilogue == nullptr) return {nullptr, job.operands};
  auto epilogue = visit_tile_type(*job.epilogue, job.operands, [&]<class T>(T) -> std::unique_ptr<Epilogue> {
    return std::make_unique<ChainRun<T>>(*job.epilogue, job.operands);
  });
  const Operands operands = own_operands(job, *epilogue);
  return {std::move(epilogue), operands};
}

void run_with_epilogue(const Job& job, Workspace& workspace) {
  visit_tile_type(*job.epilogue, job.operands, [&]<class T>(T) {
    const ChainRun<T> epilogue(*job.epilogue, job.operands);
    const Operands operands = own_operands(job, epilogue);
    std::visit(
        [&]<class P>(const P& primitive) {
          if constexpr (CallsEpilogue<P>) run(primitive, operands, workspace);
        },
        job.primitive);
  });
}

}  // namespace ebb::detail::cpu
