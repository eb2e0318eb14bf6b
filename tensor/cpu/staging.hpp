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

/// Some elements of an array. Strides count elements.
struct Block {
  bool is_contiguous() const { return (column_stride == 1 || columns == 1) && (row_stride == columns || rows == 1); }
  int64_t count() const { return rows * columns; }

  std::byte* data = nullptr;
  DType dtype = DType::f32;
  int64_t rows = 1, columns = 0, row_stride = 0, column_stride = 0;
};

/// Between a block and contiguous values of another dtype, or of the same.
void read_block(const Block& block, void* values, DType dtype);
void write_block(const void* values, DType dtype, const Block& block);

/// Shows the current chunk of one operand of a Loop as contiguous values of T.
template <class T>
class Stage {
 public:
  static constexpr int64_t kCapacity = kStageBytes / sizeof(T);

  /// If it `may_repeat`, a chunk that is one value throughout is shown as a single vector of it.
  void bind(const Array& array, const Loop& loop, size_t operand, bool may_repeat = false) {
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

  T* read() {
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
