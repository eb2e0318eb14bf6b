#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/gemm/small_product.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/cells.hpp>
#include <ebb/tensor/primitives/time_loop.hpp>

namespace ebb::detail::cpu {
namespace {

void run_cell(const CellStep& step) {
  const CellRows kernel = cell_kernel(step.dtype);
  const int64_t cycles = 2 * step.batch * step.hidden * gates_of(step.cell);
  parallel_for(step.batch, threads_for(cycles, step.batch), [&](Range rows, int) { kernel(step, rows); });
}

constexpr StepKernels kKernels{run, run, run, run, run_cell};

/// Each thread takes some sequences through all steps, so no step needs a barrier, and the weight is packed once.
template <class T>
class Sequences {
 public:
  /// If not, the threads are better off sharing each step's product.
  static bool suits(const Array& states, const Array& weight) {
    constexpr int64_t kCachedBytes = int64_t{1} << 20;
    const int64_t batch = states.shape[1];
    return states.shape[0] >= 4 && weight.shape[1] >= tile_kernels<T>().lanes &&
           batch >= (weight.numel() * int64_t{sizeof(T)} <= kCachedBytes ? kRowStep : 32);
  }

  Sequences(const Recurrent& recurrent, const Array& states, const Array& weight, Workspace& workspace)
      : packer_(Packer<T>::if_faster(recurrent.in_bf16)),
        workspace_(workspace),
        weight_(weight),
        steps_(states.shape[0]),
        batch_(states.shape[1]),
        width_(states.shape[2]),
        gate_width_(weight.shape[0]),
        hidden_(weight.shape[1]) {}

  void forward(const Recurrent& recurrent, const Operands& operands) {
    const T* weight = packed(weight_block().transposed());
    const Array& inputs = operands[Recurrent::inputs];
    T* from_hidden = workspace_.reserve<T>(batch_ * gate_width_);
    T* from_input = inputs.dtype != dtype_of<T>() ? workspace_.reserve<T>(batch_ * gate_width_) : nullptr;
    const Finish<T> bias{.addend = data_or_null<T>(operands[Recurrent::bias])};
    share(hidden_, [&](Range rows, T* room) {
      const int64_t first = rows.begin * gate_width_;
      for (int64_t index = 0; index < steps_; ++index) {
        CellStep step = forward_step(recurrent, operands, index, reinterpret_cast<std::byte*>(from_hidden));
        if (from_input != nullptr) {
          convert_run(Elements(step.from_input, inputs.dtype) + first, from_input + first, rows.size() * gate_width_);
          step.from_input = reinterpret_cast<std::byte*>(from_input);
        }
        const T* h = reinterpret_cast<const T*>(step.before) + rows.begin * width_;
        multiply<T>({.size = {rows.size(), gate_width_, packer_.words_for(hidden_)},
                     .a = packer_.left({h, rows.size(), hidden_, width_}, room),
                     .b = {weight, kPacked},
                     .c = {from_hidden + first, gate_width_},
                     .finish = bias,
                     .packer = packer_});
        cell_(step, rows);
      }
    });
  }

  void backward(const RecurrentGrad& grad, const Operands& operands) {
    const T* weight = packed(weight_block());
    T* through_weight = workspace_.reserve<T>(batch_ * hidden_);
    share(gate_width_, [&](Range rows, T* room) {
      T* own = through_weight + rows.begin * hidden_;
      T* carried = operands[RecurrentGrad::initial_grad].as<T>() + rows.begin * width_;
      std::fill_n(own, rows.size() * hidden_, T{0});
      std::fill_n(carried, rows.size() * width_, T{0});
      for (int64_t index = steps_ - 1; index >= 0; --index) {
        const CellStep step = backward_step(grad, operands, index, reinterpret_cast<std::byte*>(through_weight));
        cell_(step, rows);
        const T* of_gates = reinterpret_cast<const T*>(step.from_hidden) + rows.begin * gate_width_;
        const bool is_last = index == 0;
        multiply<T>({.size = {rows.size(), hidden_, packer_.words_for(gate_width_)},
                     .a = packer_.left({of_gates, rows.size(), gate_width_, gate_width_}, room),
                     .b = {weight, kPacked},
                     .c = {is_last ? carried : own, is_last ? width_ : hidden_},
                     .finish = {.accumulate = is_last},
                     .packer = packer_});
      }
    });
  }

 private:
  static constexpr int64_t kRowStep = 4;

  Block weight_block() const { return {weight_, gate_width_, hidden_, hidden_}; }

  const T* packed(const Block& matrix) {
    const Panels<T> panels(matrix.columns);
    T* data = workspace_.reserve<T>(panels.width() * packer_.words_for(matrix.rows));
    panels.pack(matrix, data, packer_);
    return data;
  }

  /// Calls `run_rows(rows, room to pack them in as a left factor of that depth)`.
  template <class Run>
  void share(int64_t depth, const Run& run_rows) const {
    const int64_t pieces = ceil_div(batch_, kRowStep);
    const int threads = threads_for(steps_ * batch_ * weight_.numel() / 16, pieces);
    const int64_t size = packer_.in_pairs() ? packer_.room_for_left(ceil_div(pieces, threads) * kRowStep, depth) : 0;
    T* memory = workspace_.reserve<T>(threads * size);
    parallel_for(pieces, threads, [&](Range range, int thread) {
      run_rows(Range{range.begin * kRowStep, std::min(range.end * kRowStep, batch_)}, memory + thread * size);
    });
  }

  Packer<T> packer_;
  Workspace& workspace_;
  const Array& weight_;
  int64_t steps_, batch_, width_, gate_width_, hidden_;
  CellRows cell_ = cell_kernel(dtype_of<T>());
};

}  // namespace

void run(const Recurrent& recurrent, const Operands& operands, Workspace& workspace) {
  const Array& states = operands[Recurrent::states];
  visit_float(states.dtype, [&]<class T>(T) {
    if (!Sequences<T>::suits(states, operands[Recurrent::weight]))
      return loop_over_time(recurrent, operands, kKernels, workspace);
    Sequences<T>(recurrent, states, operands[Recurrent::weight], workspace).forward(recurrent, operands);
  });
}

void run(const RecurrentGrad& grad, const Operands& operands, Workspace& workspace) {
  const Array& states = operands[RecurrentGrad::states];
  visit_float(states.dtype, [&]<class T>(T) {
    if (!Sequences<T>::suits(states, operands[RecurrentGrad::weight]))
      return loop_over_time(grad, operands, kKernels, workspace);
    Sequences<T>(grad.recurrent, states, operands[RecurrentGrad::weight], workspace).backward(grad, operands);
  });
}

}  // namespace ebb::detail::cpu
