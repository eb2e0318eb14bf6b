#pragma once

// The SIMD loops know contiguous runs of one type. Any other operand reaches them through a small buffer.

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <span>

namespace ebb::detail::cpu {

/// Shows the current chunk of one operand of a Loop as contiguous values of T.
template <class T>
class Stage {
 public:
  static constexpr int64_t kCapacity = 512;

  void bind(const Array& array, const Loop& loop, size_t operand) {
    array_ = &array;
    operand_ = operand;
    stride_ = loop.strides(0)[operand];
    if (array.dtype == dtype_of<T>() && (stride_ == 1 || loop.count() == 1)) return;
    load_ = converter(array.dtype, dtype_of<T>());
    store_ = converter(dtype_of<T>(), array.dtype);
  }

  bool is_buffered() const { return load_ != nullptr; }

  void move_to(const Offsets& run, int64_t position, int64_t count) {
    if (array_ != nullptr) data_ = array_->at(run[operand_] + position * stride_);
    count_ = count;
  }

  /// Where the chunk's values go. Null if the stage is not bound.
  T* place() { return is_buffered() ? buffer_.data() : reinterpret_cast<T*>(data_); }

  T* read() {
    // A broadcast operand often shows the same values again.
    if (is_buffered() && (data_ != loaded_from_ || count_ > loaded_count_)) {
      load_(data_, stride_, bytes(), 1, count_);
      loaded_from_ = data_;
      loaded_count_ = count_;
    }
    return place();
  }

  void write() {
    if (is_buffered()) store_(bytes(), 1, data_, stride_, count_);
  }

 private:
  std::byte* bytes() { return reinterpret_cast<std::byte*>(buffer_.data()); }

  alignas(64) std::array<T, kCapacity> buffer_;
  const Array* array_ = nullptr;
  size_t operand_ = 0;
  ConvertRun load_ = nullptr;
  ConvertRun store_ = nullptr;
  int64_t stride_ = 0;
  std::byte* data_ = nullptr;
  int64_t count_ = 0;
  const std::byte* loaded_from_ = nullptr;
  int64_t loaded_count_ = 0;
};

/// Moves the stages of the operands of `loop` through `range`, and calls `visit(count)` at each chunk.
template <class T, class Visit>
void for_each_chunk(const Loop& loop, Range range, std::span<Stage<T>> stages, const Visit& visit) {
  const int64_t chunk = std::ranges::any_of(stages, &Stage<T>::is_buffered) ? Stage<T>::kCapacity : loop.size(0);
  loop.for_each_run(range, [&](const Offsets& offsets, int64_t length) {
    for (int64_t position = 0; position < length; position += chunk) {
      const int64_t count = std::min(chunk, length - position);
      for (Stage<T>& stage : stages) stage.move_to(offsets, position, count);
      visit(count);
    }
  });
}

}  // namespace ebb::detail::cpu
