// CUB's radix sort. The plain way is a merge sort with a launch for each doubling, in which each element finds its own
// place by a binary search in the other run.

#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/core/lines.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>

namespace ebb::detail::cuda {
namespace {

struct MergeArguments {
  Elements values;
  const int64_t* runs;  // positions, sorted within each run; null while a run is one element
  int64_t* merged;
  int64_t count, length, run_length;
  bool descending;
};

template <class V>
EBB_KERNEL merge_runs(const __grid_constant__ MergeArguments task) {
  for_each_position(task.count, [&](int64_t element) {
    const int64_t i = element % task.length;
    const int64_t row = element - i;
    const auto position = [&](int64_t at) { return task.runs != nullptr ? task.runs[row + at] : at; };
    const auto value = [&](int64_t at) { return task.values.load<V>(row + position(at)); };
    const int64_t run = i / task.run_length;
    const bool is_second = run % 2 == 1;
    const int64_t other = std::min((run ^ 1) * task.run_length, task.length);
    const V own = value(i);
    int64_t low = other;
    for (int64_t high = std::min(other + task.run_length, task.length); low < high;) {
      const int64_t middle = (low + high) / 2;
      // Among equals, those of the first run stay first.
      if (is_second ? !precedes(own, value(middle), task.descending) : precedes(value(middle), own, task.descending)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    task.merged[row + i - (is_second ? task.run_length : 0) + low - other] = position(i);
  });
}

/// The radix sort takes all rows as one list. An element's key is its row's number and then its value.
struct KeyArguments {
  Elements values;
  const int64_t* order;  // of an earlier sort by the values alone, or null
  uint64_t* keys;
  int64_t* elements;
  int64_t count, length;
  int value_bits;  // 32, 64 with no room for the row, or 0
  bool descending;
};

/// An unsigned number that sorts as the value does. Both zeros get one number, and all NaN the largest.
template <class V>
__device__ auto radix_of(V value) {
  using Bits = std::conditional_t<sizeof(V) == 4, uint32_t, uint64_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(V) - 1);
  if constexpr (std::floating_point<V>) {
    const auto bits = std::bit_cast<Bits>(value == 0 ? V{0} : value);
    if (std::isnan(value)) return ~Bits{0};
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return std::bit_cast<Bits>(value) ^ kSign;
  }
}

template <class V>
EBB_KERNEL make_keys(const __grid_constant__ KeyArguments task) {
  for_each_position(task.count, [&](int64_t i) {
    const int64_t element = task.order != nullptr ? task.order[i] : i;
    const auto radix = radix_of(task.values.load<V>(element));
    const uint64_t ordered = task.descending ? ~radix : radix;
    const uint64_t value = task.value_bits == 0 ? 0 : ordered;
    const auto row = static_cast<uint64_t>(element / task.length);
    task.keys[i] = task.value_bits == 64 ? value : row << task.value_bits | value;
    task.elements[i] = element;
  });
}

struct PositionArguments {
  const int64_t* elements;
  int64_t* positions;
  int64_t count, length, kept;
};

EBB_KERNEL take_positions(const __grid_constant__ PositionArguments task) {
  for_each_position(task.count, [&](int64_t i) {
    const int64_t start = i / task.kept * task.length;
    task.positions[i] = task.elements[start + i % task.kept] - start;
  });
}

auto key_kernel(DType dtype) {
  if (is_floating_point(dtype)) return dtype == DType::f64 ? make_keys<double> : make_keys<float>;
  return dtype == DType::i64 ? make_keys<int64_t> : make_keys<int32_t>;
}

/// Values of 64 bits take a second sort, by the rows, which keeps the order of the first.
void sort_by_radix(const Sort& sort, const Array& source, const Array& positions, Workspace& workspace) {
  const int64_t count = source.numel();
  const auto row_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(source.shape[0] - 1)));
  cub::DoubleBuffer keys(workspace.reserve<uint64_t>(count), workspace.reserve<uint64_t>(count));
  cub::DoubleBuffer elements(workspace.reserve<int64_t>(count), workspace.reserve<int64_t>(count));
  const auto sort_once = [&](int value_bits, const int64_t* order) {
    launch("make_keys", key_kernel(source.dtype), grid_for(count),
           KeyArguments{Elements::of(&source), order, keys.Current(), elements.Current(), count, source.shape[1],
                        value_bits, sort.descending});
    const int bits = value_bits == 64 ? 64 : value_bits + row_bits;
    size_t bytes = 0;
    EBB_CUDA_CALL(cub::DeviceRadixSort::SortPairs, nullptr, bytes, keys, elements, count, 0, bits, context().stream());
    EBB_CUDA_CALL(cub::DeviceRadixSort::SortPairs, workspace.reserve<std::byte>(static_cast<int64_t>(bytes)), bytes,
                  keys, elements, count, 0, bits, context().stream());
  };
  const bool is_long = element_size(source.dtype) == 8;
  sort_once(is_long ? 64 : 32, nullptr);
  if (is_long && row_bits > 0) sort_once(0, elements.Current());
  launch("take_positions", take_positions, grid_for(positions.numel()),
         PositionArguments{elements.Current(), positions.as<int64_t>(), positions.numel(), source.shape[1],
                           positions.shape[1]});
}

}  // namespace

void run(const Sort& sort, const Operands& operands, Workspace& workspace) {
  const Array& source = operands[Sort::source];
  if (takes(FastPath::cub, source.shape[0] <= UINT32_MAX))
    return sort_by_radix(sort, source, operands[Sort::positions], workspace);
  Array merged = reserve_array(workspace, DType::i64, source.shape, {0, 1});
  Array spare = reserve_array(workspace, DType::i64, source.shape, {0, 1});
  MergeArguments task{Elements::of(&source), nullptr, nullptr, source.numel(), source.shape[1], 1, sort.descending};
  do {
    std::swap(merged, spare);
    task.merged = merged.as<int64_t>();
    launch("merge_runs", is_floating_point(source.dtype) ? merge_runs<double> : merge_runs<int64_t>,
           grid_for(task.count), task);
    task.runs = task.merged;
    task.run_length *= 2;
  } while (task.run_length < task.length);
  merged.shape = operands[Sort::positions].shape;
  copy(merged, operands[Sort::positions]);
}

}  // namespace ebb::detail::cuda
