// Attention in f32, which cuDNN cannot differentiate. A block keeps a tile of queries and passes over the keys, or the
// other way round. No score reaches the GPU's memory, and no sum needs atomics.

#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/attention_tiles.cuh>
#include <ebb/tensor/primitives/weight_dropout.hpp>

namespace ebb::detail::cuda {
namespace tiles {
namespace {

constexpr float kNothing = -std::numeric_limits<float>::infinity();

/// What the gradient needs to know of a query.
struct QuerySums {
  __device__ float weight(float score) const { return score == kNothing ? 0 : std::exp(score - largest) * reciprocal; }

  float largest;
  float reciprocal;  // of the sum of exp(score - largest)
  float mean_slope;  // the weights times their gradients
};

struct AttentionArguments {
  Heads queries, keys, values;
  Heads attended;  // the result, or going backward its gradient
  Heads queries_grad, keys_grad, values_grad;
  QuerySums* sums;  // [batch, heads, queries]
  const float* mask;
  std::array<int64_t, 4> mask_strides;
  int64_t batch, heads;
  float scale;
  bool is_causal;
  int64_t first_query;
  const int64_t* seeds;  // null without dropout
  WeightDropout dropout;
  float growth;
};

/// One head of one item of the batch.
struct Head {
  __device__ Head(const AttentionArguments& all, int64_t index)
      : task(all),
        item(index / all.heads),
        head(index % all.heads),
        queries(of(all.queries)),
        keys(of(all.keys)),
        values(of(all.values)),
        attended(of(all.attended)) {}

  __device__ Matrix of(const Heads& operand) const { return operand.at(item, head); }
  __device__ QuerySums& sums(int64_t query) const {
    return task.sums[(item * task.heads + head) * queries.rows + query];
  }

  __device__ bool sees(int64_t query, int64_t key) const {
    return query < queries.rows && key < keys.rows && (!task.is_causal || key <= task.first_query + query);
  }
  __device__ float score(float product, int64_t query, int64_t key) const {
    if (!sees(query, key)) return kNothing;
    const auto& strides = task.mask_strides;
    if (task.mask == nullptr) return product * task.scale;
    return product * task.scale +
           task.mask[item * strides[0] + head * strides[1] + query * strides[2] + key * strides[3]];
  }
  /// What dropout multiplies a weight by.
  __device__ float kept(int64_t query, int64_t key) const {
    if (task.seeds == nullptr || query >= queries.rows) return 1;
    const int64_t seed = task.seeds[(item * task.heads + head) * queries.rows + query];
    return task.dropout.keeps(seed, static_cast<uint32_t>(key)) ? task.growth : 0;
  }
  __device__ void drop(Scores& by_query, int64_t first_query, int64_t first_key) const {
    for_each_score([&](int i, int j) { by_query[i][j] *= kept(first_query + own_row(i), first_key + own_column(j)); });
  }
  /// Of the keys that a tile of queries sees.
  __device__ int64_t end_of_keys(int64_t first_query) const {
    return task.is_causal ? std::min(keys.rows, task.first_query + first_query + kRows) : keys.rows;
  }
  /// A query whose scores are all -inf gives zeros.
  __device__ static float reciprocal(float sum) { return sum == 0 ? 0 : 1 / sum; }

  const AttentionArguments& task;
  int64_t item, head;
  Matrix queries, keys, values, attended;
};

/// Calls `visit(head, first_row)` for the block's tiles of `rows` rows. The last come first, since under a causal mask
/// those queries take longest.
template <class Visit>
__device__ void for_each_tile(const AttentionArguments& task, int64_t rows, const Visit& visit) {
  const int64_t heads = task.batch * task.heads;
  const int64_t tiles = ceil_div(rows, kRows);
  for (int64_t index = blockIdx.x; index < heads * tiles; index += gridDim.x)
    visit(Head(task, index % heads), (tiles - 1 - index / heads) * kRows);
}

template <int kWidth>
struct SharedTiles {
  /// Every thread of the block must call this.
  static __device__ void load(Tile<kWidth>& first, const Matrix& a, Tile<kWidth>& second, const Matrix& b,
                              int64_t row) {
    const auto of_a = Tile<kWidth>::fetch(a, row);
    const auto of_b = Tile<kWidth>::fetch(b, row);
    __syncthreads();  // the last tiles have been read
    first.put(of_a);
    second.put(of_b);
    __syncthreads();
  }

  Tile<kWidth> queries, keys, values, upstream;
  Tile<kRows> exchange;
};

/// The softmax of a thread's two queries, over the keys so far.
struct RunningSoftmax {
  /// Turns the products into exponentials, and returns the factor by which the earlier ones shrink.
  __device__ std::array<float, 2> take(Scores& scores, const Head& head, int64_t first_query, int64_t first_key) {
    std::array<float, 2> shrinkage{};
    EBB_UNROLL
    for (int i = 0; i < 2; ++i) {
      std::array<float, 2>& row = scores[i];
      row = {head.score(row[0], first_query + own_row(i), first_key + own_column(0)),
             head.score(row[1], first_query + own_row(i), first_key + own_column(1))};
      const float top =
          over_row(std::fmax(largest[i], std::fmax(row[0], row[1])), [](float a, float b) { return std::fmax(a, b); });
      const float base = top == kNothing ? 0 : top;
      shrinkage[i] = std::exp(largest[i] - base);
      largest[i] = top;
      row = {std::exp(row[0] - base), std::exp(row[1] - base)};
      own_sums[i] = own_sums[i] * shrinkage[i] + (row[0] + row[1]);
    }
    return shrinkage;
  }

  __device__ float sum(int i) const { return over_row(own_sums[i], std::plus()); }

  std::array<float, 2> largest{kNothing, kNothing};
  std::array<float, 2> own_sums{};
};

/// The values that a causal mask hides still count, with a weight of 0, so that a NaN among them spreads as on the CPU.
template <int kWidth>
__device__ void add_hidden_values(const Head& head, int64_t first_key, SharedTiles<kWidth>& shared,
                                  Accumulator<kWidth>& result) {
  if (first_key >= head.values.rows) return;
  typename Tile<kWidth>::Fetched zeros{};
  for (; first_key < head.values.rows; first_key += kRows) {
    const auto values = Tile<kWidth>::fetch(head.values, first_key);
    EBB_UNROLL
    for (size_t i = 0; i < zeros.size(); ++i) zeros[i] += 0 * values[i];
  }
  __syncthreads();
  shared.values.put(zeros);
  __syncthreads();
  result.add({}, shared.values, shared.exchange);
}

template <int kWidth>
EBB_KERNEL attend_in_tiles(const __grid_constant__ AttentionArguments task) {
  SharedTiles<kWidth>& shared = *shared_memory<SharedTiles<kWidth>>();
  for_each_tile(task, task.queries.first.rows, [&](const Head& head, int64_t first_query) {
    __syncthreads();
    shared.queries.put(Tile<kWidth>::fetch(head.queries, first_query));
    RunningSoftmax softmax;
    Accumulator<kWidth> result;
    for (int64_t first_key = 0; first_key < head.end_of_keys(first_query); first_key += kRows) {
      shared.load(shared.keys, head.keys, shared.values, head.values, first_key);
      Scores weights = multiply_rows(shared.queries, shared.keys, head.keys.columns);
      result.scale(softmax.take(weights, head, first_query, first_key));
      head.drop(weights, first_query, first_key);
      result.add(weights, shared.values, shared.exchange);
    }
    add_hidden_values(head, head.end_of_keys(first_query), shared, result);
    result.scale({Head::reciprocal(softmax.sum(0)), Head::reciprocal(softmax.sum(1))});
    result.store(head.attended, first_query);
  });
}

/// A first pass over the keys finds the QuerySums, and a second the gradient.
template <int kWidth>
EBB_KERNEL queries_grad_in_tiles(const __grid_constant__ AttentionArguments task) {
  SharedTiles<kWidth>& shared = *shared_memory<SharedTiles<kWidth>>();
  for_each_tile(task, task.queries.first.rows, [&](const Head& head, int64_t first_query) {
    shared.load(shared.queries, head.queries, shared.upstream, head.attended, first_query);
    const auto for_each_key_tile = [&](const auto& visit) {
      for (int64_t first_key = 0; first_key < head.end_of_keys(first_query); first_key += kRows) {
        shared.load(shared.keys, head.keys, shared.values, head.values, first_key);
        Scores products = multiply_rows(shared.queries, shared.keys, head.keys.columns);
        Scores slopes = multiply_rows(shared.upstream, shared.values, head.values.columns);
        head.drop(slopes, first_query, first_key);
        visit(first_key, products, slopes);
      }
    };
    RunningSoftmax softmax;
    std::array<float, 2> weighted{};
    for_each_key_tile([&](int64_t first_key, Scores& weights, const Scores& slopes) {
      const std::array<float, 2> shrinkage = softmax.take(weights, head, first_query, first_key);
      EBB_UNROLL
      for (int i = 0; i < 2; ++i)
        weighted[i] = weighted[i] * shrinkage[i] + (weights[i][0] * slopes[i][0] + weights[i][1] * slopes[i][1]);
    });
    std::array<QuerySums, 2> sums{};
    EBB_UNROLL
    for (int i = 0; i < 2; ++i) {
      const float reciprocal = Head::reciprocal(softmax.sum(i));
      sums[i] = {softmax.largest[i], reciprocal, over_row(weighted[i], std::plus()) * reciprocal};
      if (own_column(0) == 0 && first_query + own_row(i) < head.queries.rows)
        head.sums(first_query + own_row(i)) = sums[i];
    }
    Accumulator<kWidth> gradient;
    for_each_key_tile([&](int64_t first_key, Scores& scores, const Scores& slopes) {
      for_each_score([&](int i, int j) {
        const float weight =
            sums[i].weight(head.score(scores[i][j], first_query + own_row(i), first_key + own_column(j)));
        scores[i][j] = weight == 0 ? 0 : weight * (slopes[i][j] - sums[i].mean_slope);
      });
      gradient.add(scores, shared.keys, shared.exchange);
    });
    gradient.scale({task.scale, task.scale});
    gradient.store(head.of(task.queries_grad), first_query);
  });
}

/// Here the rows of the scores are keys, and the columns queries.
template <int kWidth>
EBB_KERNEL keys_grad_in_tiles(const __grid_constant__ AttentionArguments task) {
  SharedTiles<kWidth>& shared = *shared_memory<SharedTiles<kWidth>>();
  for_each_tile(task, task.keys.first.rows, [&](const Head& head, int64_t first_key) {
    shared.load(shared.keys, head.keys, shared.values, head.values, first_key);
    Accumulator<kWidth> of_keys;
    Accumulator<kWidth> of_values;
    const int64_t first_seer = task.is_causal ? std::max<int64_t>(first_key - task.first_query, 0) : 0;
    for (int64_t first_query = first_seer; first_query < head.queries.rows; first_query += kRows) {
      const auto sums_of = [&](int j) {
        return head.sums(std::min(first_query + own_column(j), head.queries.rows - 1));
      };
      const std::array sums{sums_of(0), sums_of(1)};
      shared.load(shared.queries, head.queries, shared.upstream, head.attended, first_query);
      Scores weights = multiply_rows(shared.keys, shared.queries, head.keys.columns);
      Scores slopes = multiply_rows(shared.values, shared.upstream, head.values.columns);
      for_each_score([&](int i, int j) {
        weights[i][j] = sums[j].weight(head.score(weights[i][j], first_query + own_column(j), first_key + own_row(i)));
        const float kept = head.kept(first_query + own_column(j), first_key + own_row(i));
        slopes[i][j] = weights[i][j] == 0 ? 0 : weights[i][j] * (slopes[i][j] * kept - sums[j].mean_slope);
        weights[i][j] *= kept;
      });
      of_values.add(weights, shared.upstream, shared.exchange);
      of_keys.add(slopes, shared.queries, shared.exchange);
    }
    of_keys.scale({task.scale, task.scale});
    of_keys.store(head.of(task.keys_grad), first_key);
    of_values.store(head.of(task.values_grad), first_key);
  });
}

/// Calls `f` with the narrowest width of a tile that holds a head. False if there is none.
template <class F>
bool visit_width(const Array& keys, const Array& values, const F& f) {
  const auto tries = [&]<int kWidth>() {
    const bool fits = std::max(keys.shape[-1], values.shape[-1]) <= kWidth &&
                      int64_t{sizeof(SharedTiles<kWidth>)} <= context().limits().shared_bytes;
    if (fits) f(std::integral_constant<int, kWidth>());
    return fits;
  };
  return tries.template operator()<32>() || tries.template operator()<64>() || tries.template operator()<128>();
}

AttentionArguments arguments_for(const Attention& attention, const Array& queries, const Array& keys,
                                 const Array& values, const Array* mask, const Array* seeds, const Array& attended) {
  const Shape scores{queries.shape[0], queries.shape[1], queries.shape[2], keys.shape[2]};
  const Strides strides = (mask != nullptr ? *mask : Array()).strides_for(scores);
  return {.queries = Heads::of(queries),
          .keys = Heads::of(keys),
          .values = Heads::of(values),
          .attended = Heads::of(attended),
          .queries_grad = {},
          .keys_grad = {},
          .values_grad = {},
          .sums = nullptr,
          .mask = data_or_null<float>(mask),
          .mask_strides = {strides[0], strides[1], strides[2], strides[3]},
          .batch = scores[0],
          .heads = scores[1],
          .scale = static_cast<float>(attention.scale),
          .is_causal = attention.is_causal,
          .first_query = attention.first_query,
          .seeds = data_or_null<int64_t>(seeds),
          .dropout = WeightDropout(attention.dropout),
          .growth = static_cast<float>(WeightDropout(attention.dropout).growth)};
}

template <int kWidth>
Grid grid_over(const Array& operand) {
  const int64_t tiles = operand.shape[0] * operand.shape[1] * ceil_div(operand.shape[2], kRows);
  return {std::min(tiles, context().max_blocks()), kBlock, sizeof(SharedTiles<kWidth>)};
}

}  // namespace
}  // namespace tiles

bool fits_attention_tiles(const Array& keys, const Array& values) {
  return keys.dtype != DType::f64 && tiles::visit_width(keys, values, [](auto /*width*/) {});
}

void run(const Attention& attention, const Operands& operands, Workspace& /*workspace*/) {
  const Array& queries = operands[Attention::queries];
  const Array& keys = operands[Attention::keys];
  const Array& values = operands[Attention::values];
  const auto task = tiles::arguments_for(attention, queries, keys, values, operands[Attention::mask],
                                         operands[Attention::seeds], operands[Attention::result]);
  tiles::visit_width(keys, values, [&]<class Width>(Width) {
    launch("attend_in_tiles", tiles::attend_in_tiles<Width::value>, tiles::grid_over<Width::value>(queries), task);
  });
}

void run(const AttentionGrad& grad, const Operands& operands, Workspace& workspace) {
  const Array& queries = operands[AttentionGrad::queries];
  const Array& keys = operands[AttentionGrad::keys];
  const Array& values = operands[AttentionGrad::values];
  auto task = tiles::arguments_for(grad.attention, queries, keys, values, operands[AttentionGrad::mask],
                                   operands[AttentionGrad::seeds], operands[AttentionGrad::upstream]);
  task.queries_grad = tiles::Heads::of(operands[AttentionGrad::queries_grad]);
  task.keys_grad = tiles::Heads::of(operands[AttentionGrad::keys_grad]);
  task.values_grad = tiles::Heads::of(operands[AttentionGrad::values_grad]);
  task.sums = workspace.reserve<tiles::QuerySums>(task.batch * task.heads * queries.shape[2]);
  tiles::visit_width(keys, values, [&]<class Width>(Width) {
    launch("queries_grad_in_tiles", tiles::queries_grad_in_tiles<Width::value>, tiles::grid_over<Width::value>(queries),
           task);
    launch("keys_grad_in_tiles", tiles::keys_grad_in_tiles<Width::value>, tiles::grid_over<Width::value>(keys), task);
  });
}

}  // namespace ebb::detail::cuda
