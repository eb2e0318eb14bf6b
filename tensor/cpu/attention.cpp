// Attention goes through one head at a time, in blocks of queries whose weights never leave the cache. The backward
// pass computes them again. A causal block stops at the last key that it sees, unless a weight of 0 would have met an
// infinity or a NaN after that.

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/gemm/small_product.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/attention.hpp>
#include <ebb/tensor/cpu/simd/folds.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kBlockQueries = 32;

template <class T>
struct Matrix {
  T* row(int64_t index) const { return data + index * stride; }

  T* data;
  int64_t stride;
};

/// The matrix of one head in [batch, heads, rows, columns].
template <class T>
Matrix<T> head_of(const Array& array, int64_t head) {
  const int64_t heads = array.shape[1];
  return {array.as<T>() + head / heads * array.strides[0] + head % heads * array.strides[1], array.strides[2]};
}

struct Inputs {
  const Array &queries, &keys, &values;
  const Array *mask, *seeds;
};

/// One thread's work. It copies what it multiplies by to rows that are whole vectors, and close together.
template <class T>
class Attender {
 public:
  /// With null `scratch`, it only measures.
  Attender(const Attention& attention, const Inputs& inputs, bool is_backward, T* scratch)
      : attention_(attention), inputs_(inputs), scratch_(scratch) {
    transposed_keys_ = take(features_, spread_stride<T>(keys_));
    weights_ = take(kBlockQueries, spread_stride<T>(keys_));
    block_ = take(kBlockQueries, padded(std::max(features_, value_size_)));
    if (is_backward) {
      transposed_values_ = take(value_size_, spread_stride<T>(keys_));
      of_scores_ = take(kBlockQueries, spread_stride<T>(keys_));
      of_keys_ = take(keys_, padded(features_));
      of_values_ = take(keys_, padded(value_size_));
    }
    by_key_ = take(keys_, padded(is_backward ? features_ : value_size_));
    if (scratch != nullptr) std::fill_n(scratch, size_, T{0});  // or the spare lanes could hold slow values
  }

  int64_t scratch_size() const { return size_; }

  void forward(int64_t head, int64_t first, const Array& result) {
    if (head != head_) {
      begin(head);
      copy(head_of<T>(inputs_.values, head), keys_, value_size_, by_key_);
      stops_early_ = attention_.is_causal && is_finite(by_key_, keys_, value_size_);
    }
    const int64_t rows = std::min(kBlockQueries, queries_ - first);
    const int64_t seen = weigh(first, rows);
    drop(weights_, first, rows, seen);
    multiply<T>({.size = {rows, padded(value_size_), seen},
                 .a = {weights_.data, weights_.stride, 1},
                 .b = {by_key_.data, by_key_.stride},
                 .c = {block_.data, block_.stride}});
    copy(block_, rows, value_size_, from_row(head_of<T>(result, head), first));
  }

  void backward(int64_t head, const Array& upstream, const Operands& operands) {
    begin(head);
    copy(head_of<T>(inputs_.keys, head), keys_, features_, by_key_);
    transpose(head_of<T>(inputs_.values, head), value_size_, transposed_values_);
    for (const Matrix<T>& sums : {of_keys_, of_values_}) std::fill_n(sums.data, keys_ * sums.stride, T{0});
    stops_early_ = attention_.is_causal && is_finite(by_key_, keys_, features_) &&
                   is_finite(transposed_values_, value_size_, keys_) &&
                   is_finite(head_of<T>(inputs_.queries, head), queries_, features_) &&
                   is_finite(head_of<T>(upstream, head), queries_, value_size_);
    for (int64_t first = 0; first < queries_; first += kBlockQueries) {
      backward_block(first, from_row(head_of<T>(upstream, head), first),
                     from_row(head_of<T>(operands[AttentionGrad::queries_grad], head), first));
    }
    copy(of_keys_, keys_, features_, head_of<T>(operands[AttentionGrad::keys_grad], head));
    copy(of_values_, keys_, value_size_, head_of<T>(operands[AttentionGrad::values_grad], head));
  }

 private:
  static Matrix<T> from_row(Matrix<T> matrix, int64_t first) { return {matrix.row(first), matrix.stride}; }
  int64_t padded(int64_t length) const { return round_up(length, lanes_); }
  int64_t keys_seen_by(int64_t query) const {
    return attention_.is_causal ? std::min(attention_.first_query + query + 1, keys_) : keys_;
  }

  static bool is_finite(Matrix<T> matrix, int64_t rows, int64_t columns) {
    if (matrix.stride == columns) return are_finite(matrix.data, rows * columns);
    for (int64_t row = 0; row < rows; ++row) {
      if (!are_finite(matrix.row(row), columns)) return false;
    }
    return true;
  }

  Matrix<T> take(int64_t rows, int64_t stride) {
    const Matrix<T> matrix{scratch_ != nullptr ? scratch_ + size_ : nullptr, stride};
    size_ += spread_stride<T>(rows * stride);
    return matrix;
  }

  void copy(Matrix<T> from, int64_t rows, int64_t columns, Matrix<T> to) const {
    copy_block_({from.data, from.stride, 1}, rows, columns, to.data, to.stride);
  }
  void transpose(Matrix<T> by_key, int64_t size, Matrix<T> to) const {
    copy_block_({by_key.data, 1, by_key.stride}, size, keys_, to.data, to.stride);
  }

  void begin(int64_t head) {
    head_ = head;
    transpose(head_of<T>(inputs_.keys, head), features_, transposed_keys_);
  }

  void add_mask(int64_t query, T* scores, int64_t length) const {
    Array mask = *inputs_.mask;
    const Shape shape{inputs_.queries.shape[0], inputs_.queries.shape[1], queries_, keys_};
    mask.strides = mask.strides_for(shape);
    mask.shape = shape;
    const T* terms = head_of<T>(mask, head_).row(query);
    const int64_t step = mask.strides[3];
    for (int64_t key = 0; key < length; ++key) scores[key] += terms[key * step];
  }

  /// Fills weights_ for a block of queries, and returns how many keys they see.
  int64_t weigh(int64_t first, int64_t rows) {
    const int64_t seen = stops_early_ ? keys_seen_by(first + rows - 1) : keys_;
    const Matrix<T> queries = head_of<T>(inputs_.queries, head_);
    multiply<T>({.size = {rows, padded(seen), features_},
                 .a = {queries.row(first), queries.stride, 1},
                 .b = {transposed_keys_.data, transposed_keys_.stride},
                 .c = {weights_.data, weights_.stride},
                 .finish = {.alpha = static_cast<T>(attention_.scale)}});
    for (int64_t row = 0; row < rows; ++row) {
      if (inputs_.mask != nullptr) add_mask(first + row, weights_.row(row), seen);
      kernels_.weigh(weights_.row(row), keys_seen_by(first + row), padded(seen));
    }
    return seen;
  }

  void drop(Matrix<T> block, int64_t first, int64_t rows, int64_t seen) const {
    if (inputs_.seeds == nullptr) return;
    const int64_t* seeds = inputs_.seeds->as<int64_t>() + head_ * queries_ + first;
    for (int64_t row = 0; row < rows; ++row)
      kernels_.drop(block.row(row), padded(seen), WeightDropout(attention_.dropout), seeds[row]);
  }

  /// sums [seen, size] += alpha factorsᵀ block_
  void add_by_key(Matrix<T> factors, int64_t rows, int64_t seen, Matrix<T> sums, T alpha) const {
    multiply<T>({.size = {seen, sums.stride, rows},
                 .a = {factors.data, 1, factors.stride},
                 .b = {block_.data, block_.stride},
                 .c = {sums.data, sums.stride},
                 .finish = {.alpha = alpha, .accumulate = true}});
  }

  void backward_block(int64_t first, Matrix<T> upstream, Matrix<T> of_queries) {
    const auto scale = static_cast<T>(attention_.scale);
    const int64_t rows = std::min(kBlockQueries, queries_ - first);
    const int64_t seen = weigh(first, rows);
    copy(upstream, rows, value_size_, block_);
    multiply<T>({.size = {rows, padded(seen), value_size_},
                 .a = {block_.data, block_.stride, 1},
                 .b = {transposed_values_.data, transposed_values_.stride},
                 .c = {of_scores_.data, of_scores_.stride}});
    drop(of_scores_, first, rows, seen);
    for (int64_t row = 0; row < rows; ++row)
      kernels_.unweigh(weights_.row(row), of_scores_.row(row), stops_early_ ? keys_seen_by(first + row) : keys_,
                       padded(seen));
    drop(weights_, first, rows, seen);
    add_by_key(weights_, rows, seen, of_values_, 1);
    copy(from_row(head_of<T>(inputs_.queries, head_), first), rows, features_, block_);
    add_by_key(of_scores_, rows, seen, of_keys_, scale);
    multiply<T>({.size = {rows, padded(features_), seen},
                 .a = {of_scores_.data, of_scores_.stride, 1},
                 .b = {by_key_.data, by_key_.stride},
                 .c = {block_.data, block_.stride},
                 .finish = {.alpha = scale}});
    copy(block_, rows, features_, of_queries);
  }

  Attention attention_;
  Inputs inputs_;
  const AttentionKernels<T>& kernels_ = attention_kernels<T>();
  CopyBlock copy_block_ = block_copier(sizeof(T));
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

}  // namespace

void run(const Attention& attention, const Operands& operands, Workspace& workspace) {
  const Inputs inputs{operands[Attention::queries], operands[Attention::keys], operands[Attention::values],
                      operands[Attention::mask], operands[Attention::seeds]};
  const int64_t blocks = ceil_div(inputs.queries.shape[2], kBlockQueries);
  visit_float(inputs.queries.dtype, [&]<class T>(T) {
    share_heads<T>(attention, inputs, false, blocks, workspace, [&](Attender<T>& attender, int64_t task) {
      attender.forward(task / blocks, task % blocks * kBlockQueries, operands[Attention::result]);
    });
  });
}

void run(const AttentionGrad& grad, const Operands& operands, Workspace& workspace) {
  const Inputs inputs{operands[AttentionGrad::queries], operands[AttentionGrad::keys], operands[AttentionGrad::values],
                      operands[AttentionGrad::mask], operands[AttentionGrad::seeds]};
  visit_float(inputs.queries.dtype, [&]<class T>(T) {
    share_heads<T>(grad.attention, inputs, true, 1, workspace, [&](Attender<T>& attender, int64_t head) {
      attender.backward(head, operands[AttentionGrad::upstream], operands);
    });
  });
}

}  // namespace ebb::detail::cpu
