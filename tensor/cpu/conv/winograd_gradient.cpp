// The weight's gradient by Winograd's method: in each plane, the transformed inputs times the transformed gradients.

#include <ebb/tensor/cpu/conv/conv_methods.hpp>
#include <ebb/tensor/cpu/conv/winograd_tiling.hpp>
#include <ebb/tensor/cpu/gemm/small_product.hpp>

namespace ebb::detail::cpu::winograd {
namespace {

/// A task sums one part of the tiles for one slice of the inputs and one of the outputs, so that its sums stay in the
/// cache. All three depend on the shapes alone.
template <class T>
class WeightGradient {
 public:
  WeightGradient(const Conv& conv, Size2d tile, const Operands& operands)
      : operands_(operands), window_(conv.window.planar()), groups_(conv.groups), tile_(tile) {}

  void run(Workspace& workspace) {
    sums_ = workspace.reserve<T>(parts_ * tiling_.planes() * plane_size_);
    const int64_t widest = std::max(ceil_div(inputs_, input_slices_), ceil_div(outputs_, output_slices_)) + kGrain;
    const Planes<T> tiles(block_tiles_, std::min(inputs_, widest));
    const Planes<T> gradients(block_tiles_, std::min(outputs_, widest));
    const int64_t size = tiling_.planes() * (tiles.stride + gradients.stride) + tiling_.room_for(widest);
    const int64_t slices = input_slices_ * output_slices_ * groups_;
    const int threads = threads_for(tiling_.count() * tiling_.planes() * inputs_ * all_outputs_ / 16, parts_ * slices);
    T* memory = workspace.reserve<T>(threads * size);
    balanced_for(parts_ * slices, threads, 1, [&](Range tasks, int thread) {
      const Planes<T> own = tiles.at(memory + thread * size);
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const int64_t group = task % slices / (input_slices_ * output_slices_);
        add_up(task / slices, slice(inputs_, input_slices_, task % input_slices_, group),
               slice(outputs_, output_slices_, task / input_slices_ % output_slices_, group), own,
               gradients.at(own[tiling_.planes()]));
      }
    });
    finish(workspace);
  }

 private:
  static constexpr int64_t kGrain = 16;

  /// The last takes the channels that do not fill a vector.
  static Range slice(int64_t channels, int64_t slices, int64_t index, int64_t group) {
    const Range vectors = share_of(channels / kGrain, slices, index);
    return {group * channels + vectors.begin * kGrain,
            group * channels + (index + 1 == slices ? channels : vectors.end * kGrain)};
  }

  void add_up(int64_t part, Range inputs, Range outputs, const Planes<T>& tiles, const Planes<T>& gradients) const {
    T* room = gradients[tiling_.planes()];
    const Range all = share_of(tiling_.count(), parts_, part);
    for (int64_t first = all.begin; first < all.end; first += block_tiles_) {
      const Range block{first, std::min(first + block_tiles_, all.end)};
      tiling_.for_each_run(block, [&](const Run& run) {
        const Pixels<T> windows = read_windows(input_, tiling_, run, inputs, room);
        kernels_.spread_input(tiles.of_run(run, tile_.width, inputs.size(), windows));
        const Pixels<T> squares =
            read_pixels(upstream_, run.image, tiling_.rows_of(run), tiling_.columns_of(run), outputs, room);
        kernels_.spread_gradient(gradients.of_run(run, tile_.width, outputs.size(), squares));
      });
      SmallProduct<T> product{.size = {inputs.size(), outputs.size(), block.size()},
                              .a = {tiles[0], 1, tiles.tile_stride},
                              .b = {gradients[0], gradients.tile_stride},
                              .c = {nullptr, row_stride_},
                              .finish = {.accumulate = first != all.begin}};
      const SmallMultiplier<T> multiplier(product);
      for (int64_t plane = 0; plane < tiling_.planes(); ++plane) {
        product.a.data = tiles[plane];
        product.b.data = gradients[plane];
        product.c.data = sums_of(part, plane) + inputs.begin % inputs_ * row_stride_ + outputs.begin;
        multiplier.run(product);
      }
    }
  }

  T* sums_of(int64_t part, int64_t plane) const { return sums_ + (part * tiling_.planes() + plane) * plane_size_; }

  /// Gᵀ s G of each part's sums, a row of the inputs at a time.
  void finish(Workspace& workspace) const {
    const int threads = threads_for(parts_ * tiling_.planes() * plane_size_ / 4, inputs_);
    const int64_t taps = 3 * window_.size.height;
    const int64_t size = taps * all_outputs_;
    T* memory = workspace.reserve<T>(threads * round_up(2 * size, 1024));
    parallel_for(inputs_, threads, [&](Range rows, int thread) {
      T* total = memory + thread * round_up(2 * size, 1024);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t part = 0; part < parts_; ++part) {
          kernels_.gather_filter({1, all_outputs_, part == 0 ? total : total + size, 0, 3 * all_outputs_, all_outputs_,
                                  sums_of(part, 0) + row * row_stride_, plane_size_, 0});
          if (part > 0) std::transform(total, total + size, total + size, total, std::plus<T>());
        }
        read_rows({total, taps, all_outputs_, all_outputs_}, Elements(operands_[Conv::result]) + row * all_outputs_,
                  inputs_ * all_outputs_);
      }
    });
  }

  const Operands& operands_;
  Window2d window_;
  int64_t groups_;
  Size2d tile_;
  const Array &input_ = operands_[Conv::input], &upstream_ = operands_[Conv::upstream];
  int64_t inputs_ = input_.shape[1] / groups_, outputs_ = upstream_.shape[1] / groups_;  // of a group
  int64_t all_outputs_ = upstream_.shape[1];
  Tiling tiling_{upstream_.shape, window_, tile_};
  const WinogradKernels<T>& kernels_ = winograd_kernels<T>(tile_);
  int64_t input_slices_ = ceil_div(inputs_ / kGrain, inputs_ > 128 ? 8 : 4),
          output_slices_ = ceil_div(outputs_ / kGrain, 8);
  int64_t block_tiles_ = tile_.height == 1 ? 128 : 64;
  int64_t parts_ = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(
      std::min(tiling_.count() / block_tiles_, 16 / (input_slices_ * output_slices_ * groups_)), 1, 16))));
  int64_t row_stride_ = round_up(all_outputs_, kGrain), plane_size_ = spread_stride<T>(inputs_ * row_stride_);
  T* sums_ = nullptr;
};

}  // namespace

void weight_gradient(const Conv& conv, Size2d tile, const Operands& operands, Workspace& workspace) {
  visit_float(widened(operands[Conv::result].dtype),
              [&]<class T>(T) { WeightGradient<T>(conv, tile, operands).run(workspace); });
}

}  // namespace ebb::detail::cpu::winograd
