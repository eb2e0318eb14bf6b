#include <cstring>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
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

template <class F>
void visit_index(DType dtype, const F& f) {
  dtype == DType::i32 ? f(int32_t{}) : f(int64_t{});
}

/// Turns an index into an offset along one dimension of the table.
class Axis {
 public:
  Axis(const auto& primitive, const Array& table)
      : op_(primitive.name),
        table_(table),
        dim_(primitive.dim),
        size_(table.shape[dim_]),
        stride_(table.strides[dim_]),
        wrap_(primitive.wraps ? size_ : 0) {}

  int64_t offset(int64_t index) const {
    const int64_t position = index < 0 ? index + wrap_ : index;
    if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(size_)) fail_index(op_, index, dim_, table_.shape);
    return position * stride_;
  }

 private:
  std::string_view op_;
  const Array& table_;
  int64_t dim_, size_, stride_, wrap_;
};

template <class T, class Index>
void gather_elements(const Gather& gather, const Array& source, const Array& index, const Array& result) {
  const Loop loop = index_loop(result, index, source, gather.dim, result.order());
  const Offsets step = loop.strides(0);
  const Axis axis(gather, source);
  const bool picks_rows = step[kIndex] == 0 && step[kTable] == 1 && step[kPicked] == 1;

  parallel_for(loop.count(), threads_for(loop.count() * (picks_rows ? 1 : 8) / 4, loop.count()), [&](Range range, int) {
    loop.for_each_run(range, [&](const Offsets& at, int64_t count) {
      const Index* positions = index.as<Index>() + at[kIndex];
      const T* from = source.as<T>() + at[kTable];
      T* to = result.as<T>() + at[kPicked];
      if (picks_rows) {
        std::copy_n(from + axis.offset(*positions), count, to);
        return;
      }
      for (int64_t i = 0; i < count; ++i) {
        to[i * step[kPicked]] = from[i * step[kTable] + axis.offset(positions[i * step[kIndex]])];
      }
    });
  });
}

template <class T, class Index>
void scatter_run(ScatterOp op, const T* from, const Index* positions, T* to, const Axis& axis, Offsets step,
                 int64_t count) {
  const auto run = [&](const auto& combine) {
    if (step[kIndex] == 0 && step[kTable] == 1 && step[kPicked] == 1) {
      T* row = to + axis.offset(*positions);
      for (int64_t i = 0; i < count; ++i) row[i] = combine(row[i], from[i]);
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      T& target = to[i * step[kTable] + axis.offset(positions[i * step[kIndex]])];
      target = combine(target, from[i * step[kPicked]]);
    }
  };
  if (op == ScatterOp::add) return run([](T old, T value) { return scattered(ScatterOp::add, old, value); });
  if (op == ScatterOp::overwrite) return run([](T /*old*/, T value) { return value; });
  run([op](T old, T value) { return scattered(op, old, value); });
}

/// Threads own slabs of the result's outermost dimension, so no two add to one element and the order is fixed.
template <class T, class Index>
void scatter_as(const Scatter& scatter, const Array& source, const Array& index, const Array& result, bool clears,
                const Epilogue* epilogue) {
  const int64_t dim = scatter.dim;
  Dims order = result.order();
  const int64_t outer = order[0];
  const bool has_slabs = outer != dim;
  if (has_slabs) order.erase(0);
  const int64_t slabs = has_slabs ? result.shape[outer] : 1;
  const int64_t filled_slabs = has_slabs ? index.shape[outer] : 1;
  const int64_t slab_size = result.numel() / slabs;
  const Axis axis(scatter, result);
  const Loop loop = index_loop(source, index, result, dim, order);

  parallel_for(slabs, threads_for((clears ? result.numel() / 4 : 0) + 2 * index.numel(), slabs), [&](Range range, int) {
    for (int64_t slab = range.begin; slab < range.end; ++slab) {
      T* to = result.as<T>() + slab * slab_size;
      if (clears) std::memset(to, 0, static_cast<size_t>(slab_size) * sizeof(T));
      const T* from = source.as<T>() + std::min(slab, filled_slabs) * source.strides[outer];
      const Index* positions = index.as<Index>() + std::min(slab, filled_slabs) * index.strides[outer];
      loop.for_each_run({0, slab < filled_slabs ? loop.count() : 0}, [&](const Offsets& at, int64_t count) {
        scatter_run(scatter.op, from + at[kPicked], positions + at[kIndex], to + at[kTable], axis, loop.strides(0),
                    count);
      });
      if (epilogue != nullptr) epilogue->run({slab * slab_size, (slab + 1) * slab_size});
    }
  });
}

}  // namespace

void run(const Gather& gather, const Operands& operands, Workspace& /*workspace*/) {
  const Array& index = operands[Gather::index];
  visit_dtype(operands[Gather::result].dtype, [&]<class T>(T) {
    visit_index(index.dtype, [&]<class Index>(Index) {
      gather_elements<T, Index>(gather, operands[Gather::source], index, operands[Gather::result]);
    });
  });
}

void run(const Scatter& scatter, const Operands& operands, Workspace& /*workspace*/) {
  const Array& index = operands[Scatter::index];
  const Array& result = operands[Scatter::result];
  if (result.numel() == 0) return;
  const Array* base = operands[Scatter::base];
  if (base != nullptr && base->address != result.address) {
    copy(*base, result);
  } else if (base != nullptr && !scatter.trusts_index) {
    // A write in place must not stop halfway.
    if (const auto bad = IndexRange(result.shape[scatter.dim], scatter.wraps).first_outside(index))
      fail_index(scatter.name, *bad, scatter.dim, result.shape);
  }
  visit_dtype(result.dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T> || sizeof(T) == 2) {
      using Value = std::conditional_t<std::is_arithmetic_v<T>, T, uint16_t>;  // halves come here only to be moved
      visit_index(index.dtype, [&]<class Index>(Index) {
        scatter_as<Value, Index>(scatter, operands[Scatter::source], index, result, base == nullptr, operands.epilogue);
      });
    }
  });
}

}  // namespace ebb::detail::cpu
