// A bad index is reported. It gathers a zero, and scatters nothing.

#include <bit>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/bounds.cuh>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>
#include <ebb/tensor/primitives/scatter_op.hpp>

namespace ebb::detail::cuda {
namespace {

// The operands of the loops: the tensor with the index's shape, the index, and the tensor that it points into.
enum : uint8_t { kPicked, kIndex, kTable };

struct IndexArguments {
  /// Walks `shape`, which is the index's or a part of it.
  IndexArguments(std::string_view op, int64_t dim, bool wraps, const Array& picked_array, const Array& index_array,
                 const Array& table_array, const Shape& shape)
      : picked(Elements::of(&picked_array)),
        table(table_array.data()),
        index(index_array.data()),
        index_is_i32(index_array.dtype == DType::i32),
        walk(Loop(shape, picked_array.order(), {picked_array.strides, index_array.strides, without(table_array, dim)})),
        along{picked_array.strides[dim], index_array.strides[dim], table_array.strides[dim]},
        length(index_array.shape[dim]),
        wrap(wraps ? table_array.shape[dim] : 0),
        bounds(op, table_array.shape, dim) {}

  static Strides without(const Array& array, int64_t dim) {
    Strides strides = array.strides;
    strides[dim] = 0;
    return strides;
  }

  /// The element of the table that the index points to at `offsets`, or null.
  template <class T>
  __device__ T* target(const Walk<3>::Offsets& offsets) const {
    int64_t position = index_is_i32 ? reinterpret_cast<const int32_t*>(index)[offsets[kIndex]]
                                    : reinterpret_cast<const int64_t*>(index)[offsets[kIndex]];
    if (position < 0 && position >= -wrap) position += wrap;
    if (!bounds.admits_index(position)) return nullptr;
    return reinterpret_cast<T*>(table) + offsets[kTable] + position * along[kTable];
  }

  Elements picked;
  std::byte* table;
  const std::byte* index;
  bool index_is_i32;
  Walk<3> walk;
  Walk<3>::Offsets along;  // the strides of the indexed dimension
  int64_t length;          // of the index there
  int64_t wrap;            // what a negative index gets added
  Bounds bounds;
  ScatterOp op = ScatterOp::add;
};

template <class T>
EBB_KERNEL gather_elements(const __grid_constant__ IndexArguments task) {
  for_each_position(task.walk.count(), [&](int64_t position) {
    const auto offsets = task.walk.at(position);
    const T* source = task.target<T>(offsets);
    reinterpret_cast<T*>(task.picked.data)[offsets[kPicked]] = source != nullptr ? *source : T{};
  });
}

template <class T>
__device__ void combine_atomically(ScatterOp op, void* total, T value) {
  using Bits = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;
  Bits seen = *static_cast<Bits*>(total);
  for (Bits assumed = ~seen; assumed != seen;) {
    assumed = seen;
    seen = atomicCAS(static_cast<Bits*>(total), assumed,
                     std::bit_cast<Bits>(scattered(op, std::bit_cast<T>(assumed), value)));
  }
}

template <class T>
EBB_KERNEL scatter_atomically(const __grid_constant__ IndexArguments task) {
  using Atom = std::conditional_t<std::integral<T>, unsigned long long, T>;  // as atomicAdd spells it
  for_each_position(task.walk.count(), [&](int64_t position) {
    const auto offsets = task.walk.at(position);
    Atom* total = task.target<Atom>(offsets);
    if (total == nullptr) return;
    const T value = task.picked.load<T>(offsets[kPicked]);
    if (task.op == ScatterOp::overwrite) {
      *total = static_cast<Atom>(value);
    } else if (task.op == ScatterOp::add) {
      atomicAdd(total, static_cast<Atom>(value));
    } else {
      combine_atomically(task.op, total, value);
    }
  });
}

/// A thread owns a whole line along the indexed dimension, and goes in the CPU's order.
template <class T>
EBB_KERNEL scatter_in_order(const __grid_constant__ IndexArguments task) {
  for_each_position(task.walk.count(), [&](int64_t line) {
    auto offsets = task.walk.at(line);
    for (int64_t i = 0; i < task.length; ++i) {
      const T value = task.picked.load<T>(offsets[kPicked]);
      if (T* total = task.target<T>(offsets)) *total = scattered(task.op, *total, value);
      offsets[kPicked] += task.along[kPicked];
      offsets[kIndex] += task.along[kIndex];
    }
  });
}

template <class T>
void scatter_into(const Array& totals, const Scatter& scatter, const Array& source, const Array& index) {
  const bool keeps_order = are_deterministic_algorithms_enabled();
  Shape shape = index.shape;
  if (keeps_order) shape[scatter.dim] = 1;
  IndexArguments task(scatter.name, scatter.dim, scatter.wraps, source, index, totals, shape);
  task.op = scatter.op;
  launch("scatter", keeps_order ? scatter_in_order<T> : scatter_atomically<T>, grid_for(task.walk.count()), task);
}

}  // namespace

void run(const Gather& gather, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = operands[Gather::result];
  const IndexArguments task(gather.name, gather.dim, gather.wraps, result, operands[Gather::index],
                            operands[Gather::source], result.shape);
  visit_dtype(result.dtype,
              [&]<class T>(T) { launch("gather_elements", gather_elements<T>, grid_for(result.numel()), task); });
}

void run(const Scatter& scatter, const Operands& operands, Workspace& workspace) {
  const Array& result = operands[Scatter::result];
  visit_dtype(result.dtype, [&]<class T>(T) {
    using V = Compute<T>;
    constexpr bool kWidens = !std::same_as<T, V>;
    const Array totals = kWidens ? reserve_array(workspace, dtype_of<V>(), result.shape, result.order()) : result;
    const Array* base = operands[Scatter::base];
    if (base == nullptr) fill(0, totals);
    if (base != nullptr && base->address != totals.address) copy(*base, totals);  // a plan may add in place
    if (operands[Scatter::index].numel() > 0)
      scatter_into<V>(totals, scatter, operands[Scatter::source], operands[Scatter::index]);
    if (kWidens) copy(totals, result);
  });
}

}  // namespace ebb::detail::cuda
