// Attention goes through one head at a time, in blocks of queries whose weights never leave the cache. The backward
// pass computes them again. A causal block stops at the last key that it sees, unless a weight of 0 would have met an
// infinity or a NaN after that.

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/gemm/small_product.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/attention.hpp>
#include <ebb/tensor/cpu/simd/matrix_vector.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kBlockQueries = 32, kFewQueries = 8;

template <class T>
struct Matrix {
  T* row(int64_t index) const { return data + index * stride; }
  Block block(int64_t rows, int64_t columns) const { return {data, rows, columns, stride}; }

  T* data;
  int64_t stride;
};

/// The matrix of one head in [batch, heads, rows, columns].
Block head_of(const Array& array, int64_t head) {
  const int64_t heads = array.shape[1];
  return {Elements(array) + (head / heads * array.strides[0] + head % heads * array.strides[1]), array.shape[2],
          array.shape[3], array.strides[2], array.shape[3] > 1 ? array.strides[3] : 1};
}

struct Inputs {
  /// Adds the start of a query's row of the mask, through `room`.
  template <class T>
  void add_mask(int64_t head, int64_t query, T* scores, int64_t length, T* room) const {
    Array whole = *mask;
    const Shape shape{queries.shape[0], queries.shape[1], queries.shape[2], keys.shape[2]};
    whole.strides = whole.strides_for(shape);
    whole.shape = shape;
    read_block(head_of(whole, head).part({query, query + 1}, {0, length}), room, dtype_of<T>());
    std::transform(scores, scores + length, room, scores, std::plus<T>());
  }

  const Array &queries, &keys, &values;
  const Array *mask, *seeds;
};

/// One thread's work. It packs what it multiplies by into rows that are whole vectors, and close together. With bf16,
/// the weights are rounded to that too if the processor multiplies it, as in PyTorch.
template <class T>
class Attender {
 public:
  /// With null `scratch`, it only measures.
  Attender(const Attention& attention, const Inputs& inputs, bool is_backward, T* scratch)
      : attention_(attention), inputs_(inputs), scratch_(scratch) {
    const int64_t widest = std::max(features_, value_size_);
    transposed_keys_ = take(packer_.words_for(features_), spread_stride<T>(keys_));
    weights_ = take(kBlockQueries, spread_stride<T>(keys_));
    block_ = take(kBlockQueries, padded(widest));
    mask_row_ = take(1, keys_).data;
    if (is_backward) {
      transposed_values_ = take(packer_.words_for(value_size_), spread_stride<T>(keys_));
      of_scores_ = take(kBlockQueries, spread_stride<T>(keys_));
      of_keys_ = take(keys_, padded(features_));
      of_values_ = take(keys_, padded(value_size_));
    }
    by_key_ = take(packer_.words_for(keys_), padded(is_backward ? features_ : value_size_));
    if (scratch != nullptr) std::fill_n(scratch, size_, T{0});  // or the spare lanes could hold slow values
    left_ = take(1, std::max(packer_.room_for_left(kBlockQueries, std::max(widest, keys_)),
                             packer_.room_for_left(keys_, kBlockQueries)))
                .data;
  }

  int64_t scratch_size() const { return size_; }

  void forward(int64_t head, int64_t first, const Array& result) {
    if (head != head_) {
      begin(head);
      const Block values = head_of(inputs_.values, head);
      pack(values, by_key_);
      stops_early_ = can_stop_early() && is_finite(values);
    }
    const Range rows = block_from(first);
    const int64_t seen = weigh(rows);
    drop(weights_, rows, seen);
    multiply_into(block_, weights_.block(rows.size(), seen), by_key_, value_size_);
    store(block_, rows_of(result, rows));
  }

  void backward(int64_t head, const Array& upstream, const Operands& operands) {
    begin(head);
    pack(head_of(inputs_.keys, head), by_key_);
    pack(head_of(inputs_.values, head).transposed(), transposed_values_);
    for (const Matrix<T>& sums : {of_keys_, of_values_}) std::fill_n(sums.data, keys_ * sums.stride, T{0});
    stops_early_ =
        can_stop_early() && std::ranges::all_of(std::array{&inputs_.keys, &inputs_.values, &inputs_.queries, &upstream},
                                                [&](const Array* array) { return is_finite(head_of(*array, head)); });
    for (int64_t first = 0; first < queries_; first += kBlockQueries) {
      const Range rows = block_from(first);
      backward_block(rows, rows_of(upstream, rows), rows_of(operands[AttentionGrad::queries_grad], rows));
    }
    store(of_keys_, head_of(operands[AttentionGrad::keys_grad], head));
    store(of_values_, head_of(operands[AttentionGrad::values_grad], head));
  }

 private:
  int64_t padded(int64_t length) const { return round_up(length, lanes_); }
  Range block_from(int64_t first) const { return {first, std::min(first + kBlockQueries, queries_)}; }
  Block rows_of(const Array& array, Range rows) const { return head_of(array, head_).part(rows, {0, array.shape[3]}); }
  int64_t keys_seen_by(int64_t query) const {
    return attention_.is_causal ? std::min(attention_.first_query + query + 1, keys_) : keys_;
  }
  bool can_stop_early() const { return keys_seen_by(0) < keys_; }

  Matrix<T> take(int64_t rows, int64_t stride) {
    const Matrix<T> matrix{scratch_ != nullptr ? scratch_ + size_ : nullptr, stride};
    size_ += spread_stride<T>(rows * stride);
    return matrix;
  }

  void pack(const Block& factor, Matrix<T> to) const { packer_.pack_right(factor, to.data, to.stride); }
  static void store(Matrix<T> from, const Block& to) { read_rows(from.block(to.rows, to.columns), to, to.row_stride); }

  void multiply_into(Matrix<T> result, const Block& a, Matrix<T> packed, int64_t columns,
                     const Finish<T>& finish = {}) const {
    multiply<T>({.size = {a.rows, padded(columns), packer_.words_for(a.columns)},
                 .a = packer_.left(a, left_),
                 .b = {packed.data, packed.stride},
                 .c = {result.data, result.stride},
                 .finish = finish,
                 .packer = packer_});
  }

  void begin(int64_t head) {
    head_ = head;
    pack(head_of(inputs_.keys, head).transposed(), transposed_keys_);
  }

  /// Fills weights_ for a block of queries, and returns how many keys they see.
  int64_t weigh(Range rows) {
    const int64_t seen = stops_early_ ? keys_seen_by(rows.end - 1) : keys_;
    multiply_into(weights_, rows_of(inputs_.queries, rows), transposed_keys_, seen, {.alpha = scale_});
    for (int64_t row = 0; row < rows.size(); ++row) {
      if (inputs_.mask != nullptr) inputs_.add_mask(head_, rows.begin + row, weights_.row(row), seen, mask_row_);
      kernels_.weigh(weights_.row(row), keys_seen_by(rows.begin + row), padded(seen));
    }
    return seen;
  }

  void drop(Matrix<T> block, Range rows, int64_t seen) const {
    if (inputs_.seeds == nullptr) return;
    const int64_t* seeds = inputs_.seeds->as<int64_t>() + head_ * queries_ + rows.begin;
    for (int64_t row = 0; row < rows.size(); ++row)
      kernels_.drop(block.row(row), padded(seen), WeightDropout(attention_.dropout), seeds[row]);
  }

  /// sums [seen, size] += alpha factorsᵀ by_query
  void add_by_key(Matrix<T> factors, int64_t seen, const Block& by_query, Matrix<T> sums, T alpha) const {
    pack(by_query, block_);
    multiply_into(sums, factors.block(by_query.rows, seen).transposed(), block_, by_query.columns,
                  {.alpha = alpha, .accumulate = true});
  }

  void backward_block(Range rows, const Block& upstream, const Block& of_queries) {
    const int64_t seen = weigh(rows);
    multiply_into(of_scores_, upstream, transposed_values_, seen);
    drop(of_scores_, rows, seen);
    for (int64_t row = 0; row < rows.size(); ++row) {
      kernels_.unweigh(weights_.row(row), of_scores_.row(row), stops_early_ ? keys_seen_by(rows.begin + row) : keys_,
                       padded(seen));
    }
    drop(weights_, rows, seen);
    add_by_key(weights_, seen, upstream, of_values_, 1);
    add_by_key(of_scores_, seen, rows_of(inputs_.queries, rows), of_keys_, scale_);
    multiply_into(block_, of_scores_.block(rows.size(), seen), by_key_, features_, {.alpha = scale_});
    store(block_, of_queries);
  }

  Attention attention_;
  Inputs inputs_;
  const AttentionKernels<T>& kernels_ = attention_kernels<T>();
  Packer<T> packer_ = Packer<T>::if_faster(inputs_.queries.dtype == DType::bf16);
  T scale_ = static_cast<T>(attention_.scale);
  int64_t lanes_ = tile_kernels<T>().lanes;
  int64_t queries_ = inputs_.queries.shape[2];
  int64_t keys_ = inputs_.keys.shape[2];
  int64_t features_ = inputs_.keys.shape[3];
  int64_t value_size_ = inputs_.values.shape[3];

  T* scratch_;
  int64_t size_ = 0;
  int64_t head_ = -1;
  bool stops_early_ = false;
  Matrix<T> transposed_keys_{}, transposed_values_{};
  Matrix<T> by_key_{};  // the values going forward, and the keys going back
  Matrix<T> weights_{}, of_scores_{};
  Matrix<T> block_{};  // a row for each query of the block
  Matrix<T> of_keys_{}, of_values_{};
  T *mask_row_ = nullptr, *left_ = nullptr;
};

/// Calls `run_task(attender, task)` for `tasks_each` tasks of each head.
template <class T, class Run>
void share_heads(const Attention& attention, const Inputs& inputs, bool is_backward, int64_t tasks_each,
                 Workspace& workspace, const Run& run_task) {
  const int64_t tasks = inputs.queries.shape[0] * inputs.queries.shape[1] * tasks_each;
  const int threads = threads_for(inputs.queries.numel() * inputs.keys.shape[2] / 4, tasks);
  const int64_t size = Attender<T>(attention, inputs, is_backward, nullptr).scratch_size();
  T* scratch = workspace.reserve<T>(threads * size);
  balanced_for(tasks, threads, std::min<int64_t>(tasks_each, 4), [&](Range range, int thread) {
    Attender<T> attender(attention, inputs, is_backward, scratch + thread * size);
    for (int64_t task = range.begin; task < range.end; ++task) run_task(attender, task);
  });
}

/// Packing the keys and the values would take longer than a few queries do, so each of those reads them as they lie.
template <class T>
void attend_few(const Attention& attention, const Inputs& inputs, const Array& result, Workspace& workspace) {
  const int64_t queries = inputs.queries.shape[2];
  const int64_t keys = inputs.keys.shape[2];
  const int64_t features = inputs.keys.shape[3];
  const int64_t value_size = inputs.values.shape[3];
  const int64_t tasks = result.numel() / value_size;
  const int threads = threads_for(inputs.queries.numel() * keys / 4, tasks);
  const int64_t width = round_up(keys, tile_kernels<T>().lanes);
  const int64_t size = width + round_up(std::max({keys, features, value_size}), 16);
  T* scratch = workspace.reserve<T>(threads * size);
  const MatrixVectorKernels<T> products = matrix_vector_kernels<T>(inputs.keys.dtype);
  parallel_for(tasks, threads, [&](Range range, int thread) {
    T* weights = scratch + thread * size;
    T* row = weights + width;
    for (int64_t task = range.begin; task < range.end; ++task) {
      const int64_t head = task / queries;
      const Range query{task % queries, task % queries + 1};
      const Block own_keys = head_of(inputs.keys, head);
      const Block own_values = head_of(inputs.values, head);
      read_block(head_of(inputs.queries, head).part(query, {0, features}), row, dtype_of<T>());
      std::fill_n(weights, width, T{0});
      products.dot_rows(own_keys.data, own_keys.row_stride, keys, row, features, weights);
      for (int64_t key = 0; key < keys; ++key) weights[key] *= static_cast<T>(attention.scale);
      if (inputs.mask != nullptr) inputs.add_mask(head, query.begin, weights, keys, row);
      attention_kernels<T>().weigh(
          weights, attention.is_causal ? std::min(attention.first_query + query.end, keys) : keys, width);
      std::fill_n(row, value_size, T{0});
      products.add_columns(own_values.data, own_values.row_stride, value_size, weights, keys, row);
      write_block(row, dtype_of<T>(), head_of(result, head).part(query, {0, value_size}));
    }
  });
}

}  // namespace

void run(const Attention& attention, const Operands& operands, Workspace& workspace) {
  const Inputs inputs{operands[Attention::queries], operands[Attention::keys], operands[Attention::values],
                      operands[Attention::mask], operands[Attention::seeds]};
  const int64_t blocks = ceil_div(inputs.queries.shape[2], kBlockQueries);
  visit_float(widened(inputs.queries.dtype), [&]<class T>(T) {
    if (inputs.queries.shape[2] <= kFewQueries && inputs.seeds == nullptr &&
        inputs.keys.shape[2] > inputs.queries.shape[2])
      return attend_few<T>(attention, inputs, operands[Attention::result], workspace);
    share_heads<T>(attention, inputs, false, blocks, workspace, [&](Attender<T>& attender, int64_t task) {
      attender.forward(task / blocks, task % blocks * kBlockQueries, operands[Attention::result]);
    });
  });
}

void run(const AttentionGrad& grad, const Operands& operands, Workspace& workspace) {
  const Inputs inputs{operands[AttentionGrad::queries], operands[AttentionGrad::keys], operands[AttentionGrad::values],
                      operands[AttentionGrad::mask], operands[AttentionGrad::seeds]};
  visit_float(widened(inputs.queries.dtype), [&]<class T>(T) {
    share_heads<T>(grad.attention, inputs, true, 1, workspace, [&](Attender<T>& attender, int64_t head) {
      attender.backward(head, operands[AttentionGrad::upstream], operands);
    });
  });
}

}  // namespace ebb::detail::cpu
