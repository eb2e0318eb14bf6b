// One launch adds up the columns for the gradients of the weight and the bias. Another gives that of the source.

#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/norm_parts.cuh>

namespace ebb::detail::cuda {
namespace {

template <class V>
struct NormGradArguments {
  /// The upstream gradient, the gate and the source.
  using Fetched = std::array<typename Vectors<V>::Fetched, 3>;

  NormGradArguments(const FusedNormGrad& grad, const Operands& operands, Workspace& workspace)
      : layout(grad.norm, operands[NormGrad::source], operands[NormGrad::statistics]),
        upstream(operands[NormGrad::upstream]),
        gate(operands[FusedNormGrad::gate]),
        source(operands[NormGrad::source]),
        weight(operands[NormGrad::weight]),
        addend(operands[FusedNormGrad::addend]),
        source_grad(operands[NormGrad::source_grad]),
        gated(operands[FusedNormGrad::gated]),
        narrowed(operands[FusedNormGrad::narrowed]),
        weight_grad(operands[NormGrad::weight_grad]),
        bias_grad(operands[NormGrad::bias_grad]),
        dtype(grad.dtype),
        is_by_rows(grad.norm.dim == 1),
        rounds(is_by_rows ? layout.by_rows() : layout.by_columns()),
        reduction(layout.column_sums(workspace)),
        of_rows(is_by_rows ? workspace.reserve<Standardizer<V>>(layout.rows) : nullptr) {}

  __device__ Fetched fetch(Stretch stretch) const {
    return {upstream.fetch(stretch), gate.fetch(stretch), source.fetch(stretch)};
  }

  __device__ Vector<V> gradients(const Fetched& fetched) const {
    const Vector<V> g = upstream.values(fetched[0]);
    if (!gate.exists()) return g;
    const Vector<V> y = gate.values(fetched[1]);
    return each_lane([&](int lane) { return y[lane] <= 0 ? 0 : g[lane]; });
  }

  __device__ void finish(Stretch stretch, Vector<V> dx, const Vector<V>& g,
                         const typename Vectors<V>::Fetched& fetched_addend) const {
    if (addend.exists()) {
      const Vector<V> own = Vectors<V>::rounded(dx, dtype);
      const Vector<V> other = addend.values(fetched_addend);
      dx = each_lane([&](int lane) { return own[lane] + other[lane]; });
    }
    source_grad.store(stretch, dx);
    narrowed.store(stretch, dx);
    gated.store(stretch, g);
  }

  NormLayout layout;
  Vectors<V> upstream, gate, source, weight, addend, source_grad, gated, narrowed, weight_grad, bias_grad;
  DType dtype;
  bool is_by_rows;
  Rounds rounds;
  Reduction<Vector<Sums>> reduction;
  Standardizer<V>* of_rows;  // from the launch over the rows, which spares the other one the f64 arithmetic
};

template <class V>
EBB_KERNEL norm_parameter_grads(const __grid_constant__ NormGradArguments<V> task) {
  const NormLayout& layout = task.layout;
  const auto fold = [&](const Share& share) {
    const Stretch columns = Stretch::of(share.result, layout.columns);
    Vector<Standardizer<V>> standardize{};
    if (!task.is_by_rows) standardize = layout.standardizers<V>(columns);
    const auto fetch = [&](int64_t row) { return task.fetch(columns.after(row * layout.columns)); };
    Vector<Sums> sums{};
    for_each_chunk(share, layout.rows, 32, [&](int64_t first, int64_t end) {
      Vector<V> shifts{};
      Vector<V> slopes{};
      overlapped<2>(first, end, share.step, fetch, [&](int64_t row, const auto& fetched) {
        if (task.is_by_rows) {
          const Standardizer<V> of_row = task.of_rows[row];
          standardize = each_lane([&](int /*lane*/) { return of_row; });
        }
        const Vector<V> g = task.gradients(fetched);
        const Vector<V> x = task.source.values(fetched[2]);
        for_lanes(kVector, [&](int lane) {
          shifts[lane] += g[lane];
          slopes[lane] += g[lane] * standardize[lane](x[lane]);
        });
      });
      sums = add_lanes(sums, each_lane([&](int lane) { return Sums{shifts[lane], slopes[lane]}; }));
    });
    return sums;
  };
  task.reduction.run_by_lanes(fold, layout.columns, [&](int64_t column, const Sums& sums) {
    task.bias_grad.store({column, 1}, {static_cast<V>(sums.first)});
    task.weight_grad.store({column, 1}, {static_cast<V>(sums.second)});
  });
}

template <class V>
EBB_KERNEL norm_grad_rows(const __grid_constant__ NormGradArguments<V> task) {
  const NormLayout& layout = task.layout;
  task.rounds.for_each([&](const Share& share) {
    const int64_t start = share.result * layout.columns;
    const Standardizer<V> standardize = layout.standardizer<V>(share.exists ? share.result : 0);
    if (share.exists && share.first == 0) task.of_rows[share.result] = standardize;
    // Calls `use(stretch, g, g times the weight, the standardized values)`.
    const auto with_vector = [&](int64_t i, const auto& use) {
      const Stretch columns = Stretch::of(i, layout.columns);
      const auto fetched = task.fetch(columns.after(start));
      const Vector<V> weights = weights_of(task.weight, task.weight.fetch(columns));
      const Vector<V> g = task.gradients(fetched);
      const Vector<V> x = task.source.values(fetched[2]);
      use(columns.after(start), g, each_lane([&](int lane) { return g[lane] * weights[lane]; }),
          each_lane([&](int lane) { return standardize(x[lane]); }));
    };
    Sums sums{};
    for_each_chunk(share, layout.vectors, 4, [&](int64_t first, int64_t end) {
      V shift = 0;
      V slope = 0;
      for (int64_t i = first; i < end; i += share.step) {
        with_vector(i, [&](Stretch stretch, const Vector<V>& /*g*/, const Vector<V>& weighted, const Vector<V>& z) {
          for_lanes(stretch.count, [&](int lane) {
            shift += weighted[lane];
            slope += weighted[lane] * z[lane];
          });
        });
      }
      sums = sums + Sums{shift, slope};
    });
    sums = merge_in_team(task.rounds.teams, sums, std::plus());
    const V portion = 1 / static_cast<V>(layout.columns);
    const V shift = layout.centers ? static_cast<V>(sums.first) * portion : 0;
    const V slope = static_cast<V>(sums.second) * portion;
    for (int64_t i = share.first; share.exists && i < layout.vectors; i += share.step) {
      const auto addend = task.addend.fetch(Stretch::of(i, layout.columns).after(start));
      with_vector(i, [&](Stretch stretch, const Vector<V>& g, const Vector<V>& weighted, const Vector<V>& z) {
        const auto dx = [&](int lane) { return (weighted[lane] - (shift + z[lane] * slope)) * standardize.scale; };
        task.finish(stretch, each_lane(dx), g, addend);
      });
    }
  });
}

template <class V>
EBB_KERNEL norm_grad_columns(const __grid_constant__ NormGradArguments<V> task) {
  const NormLayout& layout = task.layout;
  task.rounds.for_each([&](const Share& share) {
    if (!share.exists) return;
    const Stretch columns = Stretch::of(share.result, layout.columns);
    const Vector<V> weights = weights_of(task.weight, task.weight.fetch(columns));
    const Vector<V> shifts = task.bias_grad.load(columns);
    const Vector<V> slopes = task.weight_grad.load(columns);
    const Vector<Standardizer<V>> standardize = layout.standardizers<V>(columns);
    const V portion = 1 / static_cast<V>(layout.rows);
    for (int64_t row = share.first; row < layout.rows; row += share.step) {
      const Stretch stretch = columns.after(row * layout.columns);
      const auto fetched = task.fetch(stretch);
      const auto addend = task.addend.fetch(stretch);
      const Vector<V> g = task.gradients(fetched);
      const Vector<V> x = task.source.values(fetched[2]);
      const auto dx = [&](int lane) {
        const V shared = shifts[lane] * portion + standardize[lane](x[lane]) * (slopes[lane] * portion);
        return (g[lane] - shared) * weights[lane] * standardize[lane].scale;
      };
      task.finish(stretch, each_lane(dx), g, addend);
    }
  });
}

}  // namespace

void run(const FusedNormGrad& grad, const Operands& operands, Workspace& workspace) {
  visit_compute(grad.dtype, [&]<class V>(V) {
    const NormGradArguments<V> task(grad, operands, workspace);
    if (task.is_by_rows) launch("norm_grad", norm_grad_rows<V>, task.rounds.grid(), task);
    launch("norm_parameter_grads", norm_parameter_grads<V>, task.reduction.rounds.grid(), task);
    if (!task.is_by_rows) launch("norm_grad", norm_grad_columns<V>, task.rounds.grid(), task);
  });
}

void run(const NormGrad& grad, const Operands& operands, Workspace& workspace) {
  run(FusedNormGrad{grad, operands[NormGrad::source_grad].dtype}, operands, workspace);
}

}  // namespace ebb::detail::cuda
