#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <ebb/tensor/primitives/chain.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kTile = 256;

/// Shows one source of a chain as contiguous values of T, tile by tile.
template <class T>
class Feed {
 public:
  const T* read(const Chain::Source& source, const Array* array, int64_t position, int64_t count) {
    const auto [repeat, period] = source.pattern;
    const int64_t phase = position < repeat * period ? position : position % (repeat * period);
    if (array != nullptr && array->dtype == dtype_of<T>() && repeat == 1 && phase + count <= period)
      return array->as<T>() + phase;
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
      read_block({array->at(index), array->dtype, 1, length, 0, repeat == 1 && period > 1 ? 1 : 0},
                 values_.data() + done, dtype_of<T>());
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
      const MapOp op = chain_.links[i].op.value_or(MapOp::abs);  // the only casts are of bool, which is 0 or 1 here
      kernels_[i] = map_kernel<T>(op);
      cycles_ += cycles_for(op, chain_.count);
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
        const Array* result = results_[i];
        const bool is_direct = result != nullptr && result->dtype == dtype_of<T>();
        T* place = is_direct ? result->as<T>() + position : tiles[i].data();
        const auto [a, b, c] = chain_.links[i].operands;
        kernels_[i]({{values[a], values[b], values[c]}}, place, count);
        values[Chain::kMaxSources + i] = place;
        if (result != nullptr && !is_direct)
          converter(dtype_of<T>(), result->dtype)(place, result->at(position), count);
      }
    }
  }

  void run_all() const override {
    parallel_for(chain_.count, threads_for(cycles_, chain_.count), [&](Range range, int) { run(range); });
  }

 private:
  const Chain& chain_;
  ArrayList sources_, results_;
  std::array<MapRun<T>, Chain::kMaxLinks> kernels_;
  int64_t tile_ = kTile;
  int64_t cycles_ = 0;
};

Operands own_operands(const Job& job, const Epilogue& epilogue) {
  const Operands& all = job.operands;
  return {all.inputs.first(all.inputs.size() - job.epilogue->sources.size()),
          all.outputs.first(all.outputs.size() - job.epilogue->links.size()), &epilogue};
}

}  // namespace

void run(const Chain& chain, const Operands& operands, Workspace& /*workspace*/) {
  visit_float(chain.dtype, [&]<class T>(T) { ChainRun<T>(chain, operands).run_all(); });
}

std::pair<std::unique_ptr<Epilogue>, Operands> split_off_epilogue(const Job& job) {
  if (job.epilogue == nullptr) return {nullptr, job.operands};
  auto epilogue = visit_float(job.epilogue->dtype, [&]<class T>(T) -> std::unique_ptr<Epilogue> {
    return std::make_unique<ChainRun<T>>(*job.epilogue, job.operands);
  });
  const Operands operands = own_operands(job, *epilogue);
  return {std::move(epilogue), operands};
}

void run_with_epilogue(const Job& job, Workspace& workspace) {
  visit_float(job.epilogue->dtype, [&]<class T>(T) {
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
