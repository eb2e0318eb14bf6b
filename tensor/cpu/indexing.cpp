#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <ebb/tensor/cpu/widening.hpp>
#include <ebb/tensor/primitives/index_range.hpp>
#include <ebb/tensor/primitives/scatter_op.hpp>

namespace ebb::detail::cpu {
namespace {

// The operands of both loops: the tensor with the index's shape, the index, and the tensor that it points into.
enum : uint8_t { kPicked, kIndex, kTable };

Loop index_loop(const Array& picked, const Array& index, const Array& table, int64_t dim, const Dims& order) {
  Strides table_strides = table.strides;
  table_strides[dim] = 0;
  return {index.shape, order, {picked.strides, index.strides, table_strides}};
}

/// Elements that are only moved need one kernel for each size.
template <class T>
using WordOf = std::tuple_element_t<std::countr_zero(sizeof(T)), std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;

template <class F>
void visit_index(DType dtype, const F& f) {
  dtype == DType::i32 ? f(int32_t{}) : f(int64_t{});
}

/// Asks for the row of a table that a later entry of an index vector picks, if that is among `rows`.
void prefetch_row(const Array& index, int64_t entry, int64_t dim, const Array& table, Range rows) {
  constexpr int64_t kEntriesAhead = 16;
  constexpr int64_t kMostBytes = 256;  // from there on the processor follows by itself
  const int64_t at = std::min(entry + kEntriesAhead, index.shape[dim] - 1) * index.strides[dim];
  const int64_t row = index.dtype == DType::i32 ? index.as<int32_t>()[at] : index.as<int64_t>()[at];
  if (row < rows.begin || row >= rows.end) return;
  const int64_t bytes = table.strides[dim] * element_size(table.dtype);
  for (int64_t byte = 0; byte < std::min(bytes, kMostBytes); byte += 64)
    __builtin_prefetch(table.data() + row * bytes + byte);
}

/// Turns an index into an offset along one dimension of the table. Loops take it by value, to keep it in registers.
class Axis {
 public:
  Axis(const auto& primitive, const Array& table)
      : op_(&primitive.name),
        table_(&table),
        dim_(primitive.dim),
        size_(table.shape[dim_]),
        stride_(table.strides[dim_]),
        wrap_(primitive.wraps ? size_ : 0) {}

  int64_t offset(int64_t index) const {
    const int64_t position = index + (wrap_ & (index >> 63));
    if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(size_)) [[unlikely]]
      fail_index(*op_, index, dim_, table_->shape);
    return position * stride_;
  }

 private:
  const std::string_view* op_;
  const Array* table_;
  int64_t dim_, size_, stride_, wrap_;
};

template <class T, class Index>
[[gnu::noinline]] void gather_run(const T* from, const Index* positions, T* to, Axis axis, Offsets step,
                                  int64_t count) {
  if (step[kIndex] == 0 && step[kTable] == 1 && step[kPicked] == 1) {
    std::copy_n(from + axis.offset(*positions), count, to);
  } else if (step[kIndex] == 1 && step[kTable] == 0 && step[kPicked] == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = from[axis.offset(positions[i])];
  } else {
    for (; count > 0; --count, from += step[kTable], positions += step[kIndex], to += step[kPicked])
      *to = from[axis.offset(*positions)];
  }
}

template <class T, class Index>
void gather_elements(const Gather& gather, const Array& source, const Array& index, const Array& result) {
  const Loop loop = index_loop(result, index, source, gather.dim, result.order());
  const Offsets step = loop.strides(0);
  const Axis axis(gather, source);
  const bool picks_rows = gather.dim == 0 && loop.depth() == 2 && step[kIndex] == 0 && loop.size(1) == index.shape[0];
  parallel_for(loop.count(), threads_for(loop.count() * (step[kIndex] == 0 ? 1 : 8) / 4, loop.count()),
               [&](Range range, int) {
                 int64_t entry = range.begin / std::max<int64_t>(loop.size(0), 1);
                 loop.for_each_run(range, [&](const Offsets& at, int64_t count) {
                   if (picks_rows) prefetch_row(index, entry++, 0, source, {0, source.shape[0]});
                   gather_run(source.as<T>() + at[kTable], index.as<Index>() + at[kIndex], result.as<T>() + at[kPicked],
                              axis, step, count);
                 });
               });
}

template <ScatterOp op, class T, class Index>
void scatter_run(const std::byte* source, const std::byte* index, std::byte* table, Axis axis, Offsets step,
                 int64_t count) {
  const auto* from = reinterpret_cast<const T*>(source);
  const auto* positions = reinterpret_cast<const Index*>(index);
  auto* to = reinterpret_cast<T*>(table);
  if (step[kIndex] == 0 && step[kTable] == 1 && step[kPicked] == 1) {
    to += axis.offset(*positions);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = scattered(op, to[i], from[i]);
  } else if (op == ScatterOp::overwrite && step[kIndex] == 0 && step[kTable] == 1 && step[kPicked] == 0) {
    std::fill_n(to + axis.offset(*positions), count, *from);
  } else {
    for (; count > 0; --count, from += step[kPicked], positions += step[kIndex], to += step[kTable]) {
      T& target = to[axis.offset(*positions)];
      target = scattered(op, target, *from);
    }
  }
}

using ScatterRun = decltype(&scatter_run<ScatterOp::add, float, int64_t>);

template <class T, class Index>
ScatterRun scatter_kernel(ScatterOp op) {
  using enum ScatterOp;
  if constexpr (std::is_arithmetic_v<T>) {
    constexpr std::array kRuns{scatter_run<add, T, Index>, scatter_run<overwrite, WordOf<T>, Index>,
                               scatter_run<multiply, T, Index>, scatter_run<max, T, Index>, scatter_run<min, T, Index>};
    return kRuns.at(static_cast<size_t>(op));
  } else {
    return scatter_run<overwrite, uint16_t, Index>;  // halves come here only to be moved
  }
}

/// Each element of the result belongs to one thread, so the order of its writes is fixed.
class Scatterer {
 public:
  Scatterer(const Scatter& scatter, const Operands& operands)
      : source_(operands[Scatter::source]),
        index_(operands[Scatter::index]),
        result_(operands[Scatter::result]),
        epilogue_(operands.epilogue),
        axis_(scatter, result_),
        dim_(scatter.dim),
        clears_(operands[Scatter::base] == nullptr),
        widens_(is_half(result_.dtype) && scatter.op != ScatterOp::overwrite) {
    visit_dtype(widens_ ? DType::f32 : result_.dtype, [&]<class T>(T) {
      kernel_ =
          index_.dtype == DType::i32 ? scatter_kernel<T, int32_t>(scatter.op) : scatter_kernel<T, int64_t>(scatter.op);
    });
  }

  /// Whether halves can be added up a few slabs at a time, as for the gradient of a pooling.
  static bool can_widen_slabs(const Scatter& scatter, const Operands& operands) {
    const Array& source = operands[Scatter::source];
    const Array& result = operands[Scatter::result];
    const auto has_slabs = [](const Array& array) {
      return is_dense(array) && array.strides[0] * array.shape[0] == array.numel();
    };
    return operands[Scatter::base] == nullptr && scatter.dim > 0 && result.shape[0] > 1 &&
           source.shape[0] == result.shape[0] && source.shape == operands[Scatter::index].shape && has_slabs(source) &&
           has_slabs(result);
  }

  void run(Workspace& workspace) const {
    constexpr int64_t kGrainElements = 32;  // a narrower part of a row is not worth a thread
    Dims longer;
    for (const int64_t dim : result_.order()) {
      if (result_.shape[dim] > 1) longer.push_back(dim);
    }
    if (!longer.empty() && longer[0] != dim_ && is_dense(result_)) return run_by_slabs(longer[0], workspace);
    const auto is_shared_by_row = [&](int64_t dim) { return dim == dim_ || index_.strides[dim] == 0; };
    if (longer.size() > 1 && is_dense(result_) && std::ranges::all_of(longer, is_shared_by_row)) return run_by_rows();
    if (clears_) cpu::run(Fill{0}, {.outputs = {&result_}}, workspace);
    const auto* other = std::ranges::find_if(longer, [&](int64_t dim) { return dim != dim_; });
    const int64_t shared = other != longer.end() ? *other : dim_;
    const int64_t size = index_.shape[shared];
    const int64_t pieces = shared != dim_ ? std::min(size, size * result_.strides[shared] / kGrainElements) : 1;
    parallel_for(size, threads_for(index_.numel(), pieces), [&](Range range, int) {
      run_part(shared, range, slab_of(source_, shared, range.begin), slab_of(result_, shared, range.begin));
    });
    if (epilogue_ != nullptr) epilogue_->run_all();
  }

 private:
  /// Some slabs of the outermost dimension at a time are cleared, filled and finished while they are in the cache.
  void run_by_slabs(int64_t outer, Workspace& workspace) const {
    constexpr int64_t kCachedElements = 8192;
    const int64_t slabs = result_.shape[outer];
    const int64_t slab_size = result_.numel() / slabs;
    const int64_t source_size = source_.strides[outer];
    const int64_t together = ceil_div(kCachedElements, std::max(slab_size, source_size));
    const int threads = threads_for((clears_ ? result_.numel() / 4 : 0) + 2 * index_.numel(), slabs);
    const StagedRun<float> terms(source_, together * source_size, threads, workspace, !widens_);
    const StagedRun<float> sums(result_, together * slab_size, threads, workspace, !widens_);
    const auto typed = [&](const float* data) {
      return Elements(Elements(data).data, widens_ ? DType::f32 : result_.dtype);
    };
    parallel_for(slabs, threads, [&](Range range, int thread) {
      for (int64_t first = range.begin; first < range.end; first += together) {
        const int64_t end = std::min(first + together, range.end);
        const Elements own = typed(sums.place(first * slab_size, thread));
        if (clears_) clear_run(own, (end - first) * slab_size);
        run_part(outer, {first, std::min(end, index_.shape[outer])},
                 typed(terms.read({first * source_size, end * source_size}, thread)), own);
        sums.write({first * slab_size, end * slab_size}, thread);
        if (epilogue_ != nullptr) epilogue_->run({first * slab_size, end * slab_size});
      }
    });
  }

  /// Whole rows go to their places. Each thread owns some of the result's, and picks those from the index.
  void run_by_rows() const {
    const int64_t rows = result_.shape[dim_];
    const int64_t row_size = result_.strides[dim_];
    Array row = index_;
    row.shape[dim_] = 1;
    const Loop loop = index_loop(source_, row, result_, dim_, result_.order());
    parallel_for(rows, threads_for(((clears_ ? result_.numel() : 0) + index_.numel()) / 4, rows), [&](Range own, int) {
      if (clears_) std::fill(result_.at(own.begin * row_size), result_.at(own.end * row_size), std::byte{0});
      for (int64_t i = 0; i < index_.shape[dim_] && loop.count() > 0; ++i) {
        const int64_t at = i * index_.strides[dim_];
        prefetch_row(index_, i, dim_, result_, own);
        const int64_t offset =
            axis_.offset(index_.dtype == DType::i32 ? index_.as<int32_t>()[at] : index_.as<int64_t>()[at]);
        if (offset < own.begin * row_size || offset >= own.end * row_size) continue;
        loop.for_each_run({0, loop.count()}, [&](const Offsets& run, int64_t count) {
          kernel_(source_.at(i * source_.strides[dim_] + run[kPicked]), index_.at(at), result_.at(run[kTable]), axis_,
                  loop.strides(0), count);
        });
      }
      if (epilogue_ != nullptr) epilogue_->run({own.begin * row_size, own.end * row_size});
    });
  }

  static Elements slab_of(const Array& array, int64_t dim, int64_t position) {
    return Elements(array) + position * array.strides[dim];
  }

  /// The part of the index within `range` of `dim`. The source and the result are given from there on.
  void run_part(int64_t dim, Range range, Elements source, Elements result) const {
    if (range.size() <= 0) return;
    Array index = index_;
    index.shape[dim] = range.size();
    const Loop loop = index_loop(source_, index, result_, dim_, result_.order());
    const Elements positions = slab_of(index_, dim, range.begin);
    loop.for_each_run({0, loop.count()}, [&](const Offsets& at, int64_t count) {
      kernel_((source + at[kPicked]).data, (positions + at[kIndex]).data, (result + at[kTable]).data, axis_,
              loop.strides(0), count);
    });
  }

  const Array &source_, &index_, &result_;
  const Epilogue* epilogue_;
  Axis axis_;
  int64_t dim_;
  bool clears_, widens_;
  ScatterRun kernel_ = nullptr;
};

}  // namespace

void run(const Gather& gather, const Operands& operands, Workspace& /*workspace*/) {
  const Array& index = operands[Gather::index];
  visit_dtype(operands[Gather::result].dtype, [&]<class T>(T) {
    visit_index(index.dtype, [&]<class Index>(Index) {
      gather_elements<WordOf<T>, Index>(gather, operands[Gather::source], index, operands[Gather::result]);
    });
  });
}

void run(const Scatter& scatter, const Operands& operands, Workspace& workspace) {
  const Array& index = operands[Scatter::index];
  const Array& result = operands[Scatter::result];
  if (result.numel() == 0) return;
  if (is_half(result.dtype) && scatter.op != ScatterOp::overwrite && !Scatterer::can_widen_slabs(scatter, operands))
    return run_widened(scatter, operands, workspace);
  const Array* base = operands[Scatter::base];
  if (base != nullptr && base->address != result.address) {
    copy(*base, result);
  } else if (base != nullptr && !scatter.trusts_index) {
    // A write in place must not stop halfway.
    if (const auto bad = IndexRange(result.shape[scatter.dim], scatter.wraps).first_outside(index))
      fail_index(scatter.name, *bad, scatter.dim, result.shape);
  }
  Scatterer(scatter, operands).run(workspace);
}

}  // namespace ebb::detail::cpu
