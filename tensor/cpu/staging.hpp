#pragma once

// The SIMD loops know contiguous runs of one type. Any other operand reaches them through a small buffer.

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/conversions.hpp>
#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <span>

namespace ebb::detail::cpu {

inline constexpr int64_t kStageBytes = 4096;

/// A pointer whose type is known only at run time.
struct Elements {
  Elements() = default;
  Elements(std::byte* first, DType type) : data(first), dtype(type) {}
  Elements(const Array& array) : Elements(array.data(), array.dtype) {}
  Elements(const Array* optional) : Elements(optional != nullptr ? *optional : Elements()) {}
  template <Element T>
  Elements(const T* first) : Elements(reinterpret_cast<std::byte*>(const_cast<T*>(first)), dtype_of<T>()) {}

  explicit operator bool() const { return data != nullptr; }
  Elements operator+(int64_t count) const { return {data + count * element_size(dtype), dtype}; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  template <class T>
  bool are() const {
    return dtype == dtype_of<T>();
  }

  std::byte* data = nullptr;
  DType dtype = DType::f32;
};

/// Some elements of an array. Strides count elements.
struct Block : Elements {
  bool is_contiguous() const { return (column_stride == 1 || columns == 1) && (row_stride == columns || rows == 1); }
  int64_t count() const { return rows * columns; }
  Block transposed() const { return {*this, columns, rows, column_stride, row_stride}; }
  Block part(Range own_rows, Range own_columns) const {
    return {*this + (own_rows.begin * row_stride + own_columns.begin * column_stride), own_rows.size(),
            own_columns.size(), row_stride, column_stride};
  }

  int64_t rows = 1, columns = 0, row_stride = 0, column_stride = 1;
};

/// Calls `visit(rows, columns)` for parts of a block that are at most `height` by `width`.
template <class Visit>
void for_each_part(const Block& block, int64_t height, int64_t width, const Visit& visit) {
  for (int64_t row = 0; row < block.rows; row += height) {
    for (int64_t column = 0; column < block.columns; column += width)
      visit(Range{row, std::min(row + height, block.rows)}, Range{column, std::min(column + width, block.columns)});
  }
}

/// Copies a block to contiguous rows that lie `stride` apart, and converts the dtype.
void read_rows(const Block& block, Elements rows, int64_t stride);
/// Between a block and contiguous values of another dtype, or of the same.
void read_block(const Block& block, void* values, DType dtype);
void write_block(const void* values, DType dtype, const Block& block);
/// The same for two contiguous runs.
inline void convert_run(Elements from, Elements to, int64_t count) {
  converter(from.dtype, to.dtype)(from.data, to.data, count);
}
inline void clear_run(Elements run, int64_t count) { std::fill(run.data, (run + count).data, std::byte{0}); }

/// Whether a floating-point block has no infinity and no NaN.
bool is_finite(const Block& block);

inline Elements reserve_elements(Workspace& workspace, DType dtype, int64_t count) {
  return {workspace.reserve_bytes(count * element_size(dtype)).pointer(), dtype};
}

/// Shows stretches of a dense array as T. One of another dtype passes through a buffer for each thread.
template <class T>
class StagedRun {
 public:
  /// The array may be null. If it `stays` as it is, the pointers are only cast.
  StagedRun(Elements array, int64_t longest, int threads, Workspace& workspace, bool stays = false)
      : array_(array), stride_(round_up(longest, kStageBytes / sizeof(T))) {
    if (array && !array.are<T>() && !stays) buffers_ = workspace.reserve<T>(threads * stride_);
  }

  /// Where the values from `first` on go.
  T* place(int64_t first, int thread) const {
    if (buffers_ != nullptr) return buffers_ + thread * stride_;
    return array_ ? (array_ + first).template as<T>() : nullptr;
  }
  const T* read(Range stretch, int thread) const {
    if (buffers_ != nullptr) convert_run(array_ + stretch.begin, place(0, thread), stretch.size());
    return place(stretch.begin, thread);
  }
  void write(Range stretch, int thread) const {
    if (buffers_ != nullptr) convert_run(place(0, thread), array_ + stretch.begin, stretch.size());
  }

 private:
  Elements array_;
  int64_t stride_;
  T* buffers_ = nullptr;
};

/// Shows the current chunk of one operand of a Loop as contiguous values of T.
template <class T>
class Stage {
 public:
  static constexpr int64_t kCapacity = kStageBytes / sizeof(T);

  /// If it `may_repeat`, a chunk that is one value throughout is shown as a single vector of it.
  [[gnu::noinline]] void bind(const Array& array, const Loop& loop, size_t operand, bool may_repeat = false) {
    may_repeat_ = may_repeat;
    array_ = &array;
    operand_ = operand;
    chunk_.dtype = std::same_as<T, uint8_t> && array.dtype == DType::boolean ? DType::u8 : array.dtype;
    chunk_.columns = loop.size(0);
    chunk_.column_stride = loop.strides(0)[operand];
    chunk_.row_stride = loop.depth() > 1 ? loop.strides(1)[operand] : 0;
    is_buffered_ = chunk_.dtype != dtype_of<T>() || !chunk_.is_contiguous();
  }

  bool repeats() const {
    return may_repeat_ && chunk_.column_stride == 0 && (chunk_.rows == 1 || chunk_.row_stride == 0);
  }
  /// Whether a chunk must fit into the buffer.
  bool limits_chunks() const { return is_buffered_ && !repeats(); }

  void move_to(const Offsets& run, int64_t position, int64_t rows, int64_t columns) {
    if (array_ == nullptr) return;
    chunk_.data = array_->at(run[operand_] + position * chunk_.column_stride);
    chunk_.rows = rows;
    chunk_.columns = columns;
    if (repeats()) {
      chunk_.rows = 1;
      chunk_.columns = MapRuns<T>::kVector;
    }
    is_buffered_ = chunk_.dtype != dtype_of<T>() || !chunk_.is_contiguous();
  }

  /// Where the chunk's values go. Null if the stage is not bound.
  T* place() { return is_buffered_ ? buffer_.data() : reinterpret_cast<T*>(chunk_.data); }

  [[gnu::noinline]] T* read() {
    if (repeats() && chunk_.dtype == dtype_of<T>()) {
      loaded_ = {};
      std::fill_n(buffer_.data(), MapRuns<T>::kVector, *reinterpret_cast<const T*>(chunk_.data));
      return buffer_.data();
    }
    // A broadcast operand often shows the same values again.
    const bool is_loaded =
        chunk_.data == loaded_.data && chunk_.count() <= loaded_.count() &&
        (chunk_.columns == loaded_.columns || chunk_.count() <= std::min(loaded_.columns, chunk_.columns));
    if (is_buffered_ && !is_loaded) read_block(loaded_ = chunk_, buffer_.data(), dtype_of<T>());
    return place();
  }

  void write() {
    if (is_buffered_) write_block(buffer_.data(), dtype_of<T>(), chunk_);
  }

 private:
  alignas(64) std::array<T, kCapacity> buffer_;
  const Array* array_ = nullptr;
  size_t operand_ = 0;
  Block chunk_, loaded_;
  bool is_buffered_ = false;
  bool may_repeat_ = false;
};

/// Moves the stages of the operands of `loop` through `range`, and calls `visit(count)` at each chunk.
template <class T, class Visit>
void for_each_chunk(const Loop& loop, Range range, std::span<Stage<T>> stages, const Visit& visit) {
  constexpr int64_t kCapacity = Stage<T>::kCapacity;
  const auto visit_at = [&](const Offsets& offsets, int64_t position, int64_t rows, int64_t columns) {
    for (Stage<T>& stage : stages) stage.move_to(offsets, position, rows, columns);
    visit(rows * columns);
  };
  const int64_t width = loop.size(0);
  if (loop.depth() > 1 && width <= kCapacity / 4) {  // short rows go several at a time
    for (int64_t position = range.begin; position < range.end;) {
      const int64_t left = range.end - position;
      const int64_t columns = std::min(width - position % width, left);
      const int64_t rows =
          columns < width ? 1
                          : std::min(std::min(kCapacity, left) / width, loop.size(1) - position / width % loop.size(1));
      visit_at(loop.at(position), 0, rows, columns);
      position += rows * columns;
    }
    return;
  }
  const int64_t chunk = std::ranges::any_of(stages, &Stage<T>::limits_chunks) ? kCapacity : width;
  loop.for_each_run(range, [&](const Offsets& offsets, int64_t length) {
    for (int64_t position = 0; position < length; position += chunk)
      visit_at(offsets, position, 1, std::min(chunk, length - position));
  });
}

}  // namespace ebb::detail::cpu
