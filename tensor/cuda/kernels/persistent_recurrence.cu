// All time steps of a recurrent layer in one launch. Each block keeps the weights of a slice of the hidden units in
// shared memory, and takes a group of the sequences through time. If one slice holds all units, no block waits for
// another.

#include <cooperative_groups.h>

#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/formulas.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/pack.cuh>
#include <ebb/tensor/primitives/time_loop.hpp>
#include <optional>

namespace ebb::detail::cuda {
namespace {

constexpr int kDepthLanes = 4;
constexpr int kMostTileRows = 4;

/// A step's product is [sequences, depth] times [depth, columns]. Going forward, a block has a column for each gate of
/// each of its units. Going backward the gates are in the depth, and it has one column for each unit.
struct Division {
  constexpr int depth_packs() const { return (depth + kDepthLanes - 1) / kDepthLanes; }
  constexpr int columns() const { return units * columns_per_unit; }
  /// Of the weights, a tile of sequences, and the partial sums.
  constexpr int64_t shared_elements() const {
    return int64_t{depth_packs()} * kDepthLanes * (columns() + tile_rows) + int64_t{splits} * tile_rows * columns();
  }

  int depth, columns_per_unit;
  int units, slices;      // in a slice, and of the hidden units
  int sequences, groups;  // in a group, and of the batch
  int tile_rows;          // sequences that are multiplied at once
  int splits;             // threads that share the depth of a column
};

template <class T>
struct PersistentArguments {
  /// The cell's work in the `index`th step that the forward pass takes.
  __device__ CellStep step_at(int64_t index) const {
    const int64_t times = is_reversed ? -index : index;
    const auto moved = [&](auto* first, int64_t vectors, int64_t steps_on) {
      return first != nullptr ? first + steps_on * first_step.batch * vectors * first_step.hidden * int64_t{sizeof(T)}
                              : first;
    };
    const int64_t states = states_of(first_step.cell);
    const int64_t gates = gates_of(first_step.cell);
    CellStep step = first_step;
    step.time += times;
    if (index > 0) step.before = moved(first_step.after, states, is_reversed ? times + 1 : times - 1);
    step.after = moved(first_step.after, states, times);
    step.activations = moved(first_step.activations, activations_of(first_step.cell), times);
    step.from_input = moved(first_step.from_input, gates, times);
    step.upstream = moved(first_step.upstream, states, times);
    if (first_step.upstream != nullptr) step.from_hidden = moved(first_step.from_hidden, gates, times);
    return step;
  }

  CellStep first_step;
  int64_t steps;
  bool is_reversed;
  const T* weight;
  const T* bias;
  T* products;  // of one step
  Division division;
};

/// A block's part of the work.
template <class T, int kRows>
class UnitSlice {
 public:
  using Lanes = Pack<T, kDepthLanes>;

  __device__ explicit UnitSlice(const PersistentArguments<T>& task)
      : division_(task.division),
        hidden_(static_cast<int>(task.first_step.hidden)),
        first_unit_(static_cast<int>(blockIdx.x) % division_.slices * division_.units),
        first_row_(static_cast<int>(blockIdx.x) / division_.slices * division_.sequences),
        end_row_(std::min(first_row_ + division_.sequences, static_cast<int>(task.first_step.batch))),
        panel_(shared_memory<Lanes>()),
        tile_(panel_ + division_.depth_packs() * division_.columns()),
        partials_(reinterpret_cast<T*>(tile_ + kRows * division_.depth_packs())) {}

  /// `weight_at(k, gate, unit)` is an element of the product's second factor.
  template <class WeightAt>
  __device__ void load_weights(const WeightAt& weight_at) const {
    const int columns = division_.columns();
    const auto fetch = [&](int item) {
      const int unit = first_unit_ + item % columns % division_.units;
      Lanes lanes{};
      EBB_UNROLL
      for (int lane = 0; lane < kDepthLanes; ++lane) {
        const int k = item / columns * kDepthLanes + lane;
        if (k < division_.depth && unit < hidden_)
          lanes.lanes[lane] = weight_at(k, item % columns / division_.units, unit);
      }
      return lanes;
    };
    overlapped<4>(thread(), division_.depth_packs() * columns, +kBlock, fetch,
                  [&](int item, const Lanes& lanes) { panel_[item] = lanes; });
  }

  /// Calls `visit(row, unit)` for the thread's own units, which are the same in every call.
  template <class Visit>
  __device__ void for_each_unit(const Visit& visit) const {
    for (int row = first_row_; row < end_row_; row += kRows) for_each_unit_of_tile(row, visit);
  }

  /// Multiplies the group's rows of `factor`, and calls `finish(row, unit, product)` for the thread's own units.
  /// `product(gate)` gives one of the unit's columns. Every thread of the block must call this.
  template <class Finish>
  __device__ void multiply(const T* factor, int64_t row_stride, const Finish& finish) const {
    const int columns = division_.columns();
    for (int first = first_row_; first < end_row_; first += kRows) {
      load_tile(factor, row_stride, first);
      __syncthreads();
      for (int item = thread(); item < columns * division_.splits; item += kBlock)
        add_up(item % columns, item / columns);
      __syncthreads();
      for_each_unit_of_tile(first, [&](int row, int unit) {
        finish(row, unit, [&](int gate) {
          const T* partial = partials_ + (row - first) * columns + gate * division_.units + unit - first_unit_;
          T sum = 0;
          for (int split = 0; split < division_.splits; ++split) sum += partial[int64_t{split} * kRows * columns];
          return sum;
        });
      });
    }
  }

  /// Until all slices of the group have finished a step.
  __device__ void wait_for_step() const {
    if (division_.slices > 1) {
      cooperative_groups::this_grid().sync();
    } else {
      __syncthreads();
    }
  }

 private:
  static __device__ int thread() { return static_cast<int>(threadIdx.x); }

  template <class Visit>
  __device__ void for_each_unit_of_tile(int first, const Visit& visit) const {
    for (int item = thread(); item < kRows * division_.units; item += kBlock) {
      const int row = first + item / division_.units;
      const int unit = first_unit_ + item % division_.units;
      if (row < end_row_ && unit < hidden_) visit(row, unit);
    }
  }

  __device__ void load_tile(const T* factor, int64_t row_stride, int first) const {
    const int width = division_.depth_packs() * kDepthLanes;
    for (int k = thread(); k < width; k += kBlock) {
      EBB_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const bool exists = first + row < end_row_ && k < division_.depth;
        reinterpret_cast<T*>(tile_)[row * width + k] = exists ? factor[(first + row) * row_stride + k] : 0;
      }
    }
  }

  __device__ void add_up(int column, int split) const {
    const int columns = division_.columns();
    const int packs = division_.depth_packs();
    std::array<Lanes, kRows> sums{};  // a sum for each lane, so that none waits for the last
    overlapped<4>(
        split, packs, division_.splits, [&](int k) { return panel_[k * columns + column]; },
        [&](int k, const Lanes& weights) {
          EBB_UNROLL
          for (int row = 0; row < kRows; ++row) {
            const Lanes values = tile_[row * packs + k];
            EBB_UNROLL
            for (int lane = 0; lane < kDepthLanes; ++lane)
              sums[row].lanes[lane] = std::fma(weights.lanes[lane], values.lanes[lane], sums[row].lanes[lane]);
          }
        });
    EBB_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto& lanes = sums[row].lanes;
      partials_[(split * kRows + row) * columns + column] = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
    }
  }

  const Division& division_;
  int hidden_, first_unit_, first_row_, end_row_;
  Lanes* panel_;  // [depth pack][column]
  Lanes* tile_;   // [row][depth pack]
  T* partials_;   // [split][row][column]
};

template <class T, int kRows>
EBB_KERNEL recur_forward(const __grid_constant__ PersistentArguments<T> task) {
  const UnitSlice<T, kRows> slice(task);
  const int64_t hidden = task.first_step.hidden;
  const int gates = task.division.columns_per_unit;
  slice.load_weights([&](int k, int gate, int unit) { return task.weight[(gate * hidden + unit) * hidden + k]; });
  for (int64_t index = 0; index < task.steps; ++index) {
    const CellStep step = task.step_at(index);
    slice.multiply(reinterpret_cast<const T*>(step.before), states_of(step.cell) * hidden,
                   [&](int64_t row, int unit, const auto& product) {
                     for (int gate = 0; gate < gates; ++gate) {
                       const T bias = task.bias != nullptr ? task.bias[gate * hidden + unit] : 0;
                       task.products[(row * gates + gate) * hidden + unit] = product(gate) + bias;
                     }
                     math::step_unit<T>(step, row, unit);
                   });
    slice.wait_for_step();
  }
}

template <class T, int kRows>
EBB_KERNEL recur_backward(const __grid_constant__ PersistentArguments<T> task) {
  const UnitSlice<T, kRows> slice(task);
  const int64_t hidden = task.first_step.hidden;
  const int64_t states = states_of(task.first_step.cell);
  auto* carried = reinterpret_cast<T*>(task.first_step.carried);
  slice.load_weights([&](int k, int /*gate*/, int unit) { return task.weight[k * hidden + unit]; });
  slice.for_each_unit([&](int64_t row, int unit) {
    task.products[row * hidden + unit] = 0;
    for (int64_t state = 0; state < states; ++state) carried[(row * states + state) * hidden + unit] = 0;
  });
  for (int64_t index = task.steps - 1; index >= 0; --index) {
    const CellStep step = task.step_at(index);
    slice.for_each_unit([&](int64_t row, int unit) { math::step_unit<T>(step, row, unit); });
    slice.wait_for_step();
    slice.multiply(reinterpret_cast<const T*>(step.from_hidden), task.division.depth,
                   [&](int64_t row, int unit, const auto& product) {
                     if (index > 0) {
                       task.products[row * hidden + unit] = product(0);
                     } else {
                       carried[row * states * hidden + unit] += product(0);
                     }
                   });
  }
}

/// The number of splits that keeps the most threads busy.
int splits_for(const Division& division) {
  const auto turns = [&](int splits) {
    return ceil_div(int64_t{division.columns()} * splits, kBlock) * ceil_div(division.depth_packs(), splits) + splits;
  };
  return std::ranges::min({1, 2, 4, 8, 16, 32}, {}, turns);
}

/// With as few slices as fit. None where the weights do not, or where a block would get so many sequences that the
/// loop of cuBLAS's products is quicker.
std::optional<Division> divide(const CellStep& step, int64_t depth, int64_t columns_per_unit) {
  constexpr int64_t kMostSequences = 16;
  const GpuLimits& limits = context().limits();
  const int64_t room = limits.shared_bytes / element_size(step.dtype);
  if (depth * columns_per_unit * step.hidden > room * limits.multiprocessors) return {};
  for (int64_t wanted = 1; wanted <= (limits.has_cooperative_launch ? limits.multiprocessors : 1); ++wanted) {
    const int64_t units = ceil_div(step.hidden, wanted);
    const int64_t slices = ceil_div(step.hidden, units);
    const int64_t sequences = ceil_div(step.batch, limits.multiprocessors / slices);
    if (sequences > kMostSequences) break;
    Division division{static_cast<int>(depth),
                      static_cast<int>(columns_per_unit),
                      static_cast<int>(units),
                      static_cast<int>(slices),
                      static_cast<int>(sequences),
                      static_cast<int>(ceil_div(step.batch, sequences)),
                      sequences == 1 ? 1 : kMostTileRows,
                      1};
    division.splits = splits_for(division);
    if (division.shared_elements() <= room) return division;
  }
  return {};
}

template <class T>
bool launch_persistent(const PersistentArguments<T>& task) {
  const Division& division = task.division;
  const bool is_forward = task.first_step.upstream == nullptr;
  auto kernel = is_forward ? recur_forward<T, kMostTileRows> : recur_backward<T, kMostTileRows>;
  if (division.tile_rows == 1) kernel = is_forward ? recur_forward<T, 1> : recur_backward<T, 1>;
  const Grid grid{int64_t{division.slices} * division.groups, kBlock, division.shared_elements() * int64_t{sizeof(T)},
                  division.slices > 1};
  const cudaError_t status = try_launch(kernel, grid, task);
  if (status == cudaErrorCooperativeLaunchTooLarge) {  // the process has only a share of the GPU
    cudaGetLastError();
    return false;
  }
  check_launch(status, "recur_persistently");
  return true;
}

/// `step_with(products)` gives the first step.
template <class StepWith>
bool run_persistently(const Recurrent& recurrent, const Array& states, const Array& weight, const Array* bias,
                      const StepWith& step_with, Workspace& workspace) {
  if (states.shape[0] == 1 || !is_fast_path_enabled(FastPath::recurrence)) return false;
  const CellStep sizes = step_with(nullptr);
  const bool is_forward = sizes.upstream == nullptr;
  const int64_t gates = gates_of(recurrent.cell);
  const auto division = divide(sizes, is_forward ? sizes.hidden : gates * sizes.hidden, is_forward ? gates : 1);
  return count(
      FastPath::recurrence,
      division && visit_float(states.dtype, [&]<class T>(T) {
        T* products = workspace.reserve<T>(sizes.batch * sizes.hidden * division->columns_per_unit);
        return launch_persistent<T>({step_with(reinterpret_cast<std::byte*>(products)), states.shape[0],
                                     recurrent.backwards, weight.as<T>(), data_or_null<T>(bias), products, *division});
      }));
}

}  // namespace

bool recur_persistently(const Recurrent& recurrent, const Operands& operands, Workspace& workspace) {
  return run_persistently(
      recurrent, operands[Recurrent::states], operands[Recurrent::weight], operands[Recurrent::bias],
      [&](std::byte* products) { return forward_step(recurrent, operands, 0, products); }, workspace);
}

bool recur_persistently(const RecurrentGrad& grad, const Operands& operands, Workspace& workspace) {
  return run_persistently(
      grad.recurrent, operands[RecurrentGrad::states], operands[RecurrentGrad::weight], nullptr,
      [&](std::byte* products) { return backward_step(grad, operands, 0, products); }, workspace);
}

}  // namespace ebb::detail::cuda
