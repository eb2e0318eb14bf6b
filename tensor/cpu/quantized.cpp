#include <ebb/tensor/cpu/simd/byte_dots.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <ebb/tensor/primitives/dequantized_product.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kStagedBlocks = 16;

bool has_nibbles(const Array& blocks) { return blocks.shape[2] == block_bytes(4); }

template <bool kHasNibbles>
void dequantize_blocks(const uint8_t* __restrict block, int64_t count, float* __restrict values) {
  for (; count > 0; --count, block += block_bytes(kHasNibbles ? 4 : 8), values += kBlockValues) {
    const float scale = scale_of_block(block);
    constexpr int64_t kHalf = kBlockValues / 2;
#pragma omp simd
    for (int64_t i = 0; i < kHalf; ++i) {
      values[i] = scale * static_cast<float>(value_in_block(block, kHasNibbles, i));
      values[kHalf + i] = scale * static_cast<float>(value_in_block(block, kHasNibbles, kHalf + i));
    }
  }
}

/// Rounds the source to bytes, and multiplies those by the weight's.
class ByteProduct {
 public:
  ByteProduct(const ByteDotKernels& kernels, const Operands& operands) : kernels_(kernels), operands_(operands) {}

  void run(Workspace& workspace) {
    source_ = workspace.reserve<SourceBlock>(rows_ * blocks_);
    if (rows_ > kFewRows) remainders_ = workspace.reserve<Remainder>(rows_ * kRemaindersEach);
    parallel_for(rows_, threads_for(rows_ * blocks_ * 12, rows_), [&](Range rows, int) {
      for (int64_t row = rows.begin; row < rows.end; ++row) round_row(row);
      for (int64_t row = rows.begin; row < rows.end && remainders_ != nullptr; ++row) find_remainders(row);
    });
    rows_ <= kFewRows ? multiply_rows() : multiply_panels(workspace);
  }

 private:
  static constexpr int64_t kFewRows = 2;
  static constexpr int64_t kMostColumns = 512;

  static constexpr int64_t kRemaindersEach = 3;

  /// What rounding has left of one block of the source.
  struct Remainder {
    int64_t block;  // or -1
    SourceBlock values;
  };

  void round_row(int64_t row) const {
    const Array& source = operands_[QuantizedLinear::source];
    alignas(64) std::array<float, kStagedBlocks * kBlockValues> values;
    for (int64_t first = 0; first < blocks_; first += kStagedBlocks) {
      const int64_t blocks = std::min(kStagedBlocks, blocks_ - first);
      const int64_t count = std::min(blocks * kBlockValues, source.shape[1] - first * kBlockValues);
      convert_run(Elements(source) + (row * source.shape[1] + first * kBlockValues), values.data(), count);
      std::fill(values.data() + count, values.data() + blocks * kBlockValues, 0.F);
      kernels_.round_source(values.data(), blocks, has_nibbles(weight_), source_ + row * blocks_ + first);
    }
  }

  /// Transformers have a few features that dwarf the others, and their blocks then make most of a row's error.
  void find_remainders(int64_t row) const {
    const Array& source = operands_[QuantizedLinear::source];
    const std::span<const SourceBlock> blocks(source_ + row * blocks_, blocks_);
    double squares = 0;
    for (const SourceBlock& block : blocks) squares += double{block.scale} * block.scale;
    const double limit = std::sqrt(squares * std::max(0.15, 1.8 / static_cast<double>(blocks_)));
    int64_t next = 0;
    for (Remainder& remainder : std::span(remainders_ + row * kRemaindersEach, kRemaindersEach)) {
      while (next < blocks_ && !(blocks[next].scale > limit)) ++next;
      remainder.block = next < blocks_ ? next++ : -1;
      if (remainder.block < 0) continue;
      const SourceBlock& rounded = blocks[remainder.block];
      const int64_t first = remainder.block * kBlockValues;
      alignas(64) std::array<float, kBlockValues> values{};
      convert_run(Elements(source) + (row * source.shape[1] + first), values.data(),
                  std::min(kBlockValues, source.shape[1] - first));
      for (int64_t i = 0; i < kBlockValues; ++i) values[i] -= rounded.scale * static_cast<float>(rounded.values[i]);
      kernels_.round_source(values.data(), 1, has_nibbles(weight_), &remainder.values);
    }
  }

  /// The arguments are those of add_panel(), for the blocks from `first` on.
  void add_remainders(Range rows, int64_t first, const int32_t* words, const float* scales, float* sums) const {
    const int64_t width = kernels_.panel_width;
    for (int64_t i = 0; i < rows.size() * kRemaindersEach; ++i) {
      const Remainder& remainder = remainders_[rows.begin * kRemaindersEach + i];
      const int64_t block = remainder.block - first;
      if (block < 0 || block >= kStagedBlocks) continue;
      add_panel_(&remainder.values, 0, 1, words + block * width * kBlockValues / 4, scales + block * width, 1,
                 sums + i / kRemaindersEach * width);
    }
  }

  WeightRows weight_rows(Range columns, Range blocks) const {
    return {weight_.as<uint8_t>() + columns.begin * row_bytes_ + blocks.begin * weight_.shape[2], columns.size(),
            blocks.size(), row_bytes_, has_nibbles(weight_)};
  }

  void finish(float* sums, int64_t stride, Range rows, Range columns) const {
    if (const Elements bias = operands_[QuantizedLinear::bias]) {
      std::array<float, kMostColumns> terms;
      convert_run(bias + columns.begin, terms.data(), columns.size());
      for (float* row = sums; row < sums + rows.size() * stride; row += stride)
        std::transform(row, row + columns.size(), terms.data(), row, std::plus<float>());
    }
    read_rows({sums, rows.size(), columns.size(), stride},
              Elements(operands_[QuantizedLinear::result]) + (rows.begin * columns_ + columns.begin), columns_);
  }

  /// Bound by reading the weight, which a second row finds in the cache.
  void multiply_rows() const {
    constexpr int64_t kStep = 16;
    const int64_t steps = ceil_div(columns_, kStep);
    const int64_t band = rows_ == 1 ? kMostColumns : std::clamp<int64_t>(256'000 / row_bytes_, kStep, kMostColumns);
    parallel_for(steps, threads_for(6 * rows_ * columns_ * blocks_, steps), [&](Range range, int) {
      std::array<float, kFewRows * kMostColumns> sums;
      const int64_t end = std::min(range.end * kStep, columns_);
      for (int64_t first = range.begin * kStep; first < end; first += band) {
        const Range columns{first, std::min(first + band, end)};
        for (int64_t row = 0; row < rows_; ++row)
          kernels_.dot_rows(weight_rows(columns, {0, blocks_}), source_ + row * blocks_,
                            sums.data() + row * kMostColumns);
        finish(sums.data(), kMostColumns, {0, rows_}, columns);
      }
    });
  }

  /// A panel is unpacked a few blocks at a time, which stay in the level-1 cache while a band of rows goes by.
  void multiply_panels(Workspace& workspace) const {
    constexpr int64_t kMostRows = 256;
    constexpr int64_t kWords = kStagedBlocks * kBlockValues / 4;
    constexpr int64_t kStride = kWords + 16;  // an odd number of cache lines
    const int64_t width = kernels_.panel_width;
    const int64_t panels = ceil_div(columns_, width);
    const int64_t bands = ceil_div(rows_, kMostRows);
    const int64_t band_rows = round_up(ceil_div(rows_, bands), 4);
    const int threads = threads_for((rows_ / 3 + 3) * columns_ * blocks_, panels * bands);
    const int64_t size = width * (kStride + kWords + kStagedBlocks + band_rows);
    auto* memory = workspace.reserve<int32_t>(threads * size);
    balanced_for(panels * bands, threads, 1, [&](Range tasks, int thread) {
      int32_t* unpacked = memory + thread * size;
      int32_t* words = unpacked + width * kStride;
      auto* scales = reinterpret_cast<float*>(words + width * kWords);
      float* sums = scales + width * kStagedBlocks;
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Range rows{task / panels * band_rows, std::min((task / panels + 1) * band_rows, rows_)};
        const Range columns{task % panels * width, std::min((task % panels + 1) * width, columns_)};
        if (columns.size() < width) std::fill(words, words + width * (kWords + kStagedBlocks), 0);
        std::fill_n(sums, rows.size() * width, 0.F);
        for (int64_t first = 0; first < blocks_; first += kStagedBlocks) {
          const WeightRows own = weight_rows(columns, {first, std::min(first + kStagedBlocks, blocks_)});
          kernels_.unpack(own, reinterpret_cast<uint8_t*>(unpacked), 4 * kStride);
          read_rows({unpacked, own.blocks * kBlockValues / 4, own.rows, 1, kStride}, words, width);
          read_rows(
              {{Elements(own.first).data, DType::f16}, own.blocks, own.rows, weight_.shape[2] / 2, row_bytes_ / 2},
              scales, width);
          add_panel_(source_ + rows.begin * blocks_ + first, blocks_, rows.size(), words, scales, own.blocks, sums);
          add_remainders(rows, first, words, scales, sums);
        }
        finish(sums, width, rows, columns);
      }
    });
  }

  const ByteDotKernels& kernels_;
  const Operands& operands_;
  const Array& weight_ = operands_[QuantizedLinear::weight];
  int64_t rows_ = operands_[QuantizedLinear::source].shape[0], columns_ = weight_.shape[0], blocks_ = weight_.shape[1];
  int64_t row_bytes_ = blocks_ * weight_.shape[2];
  ByteDotKernels::AddPanel add_panel_ = has_nibbles(weight_) ? kernels_.add_nibble_panel : kernels_.add_panel;
  SourceBlock* source_ = nullptr;
  Remainder* remainders_ = nullptr;
};

}  // namespace

void run(const Dequantize& /*dequantize*/, const Operands& operands, Workspace& /*workspace*/) {
  const Array& blocks = operands[Dequantize::blocks];
  const Array& result = operands[Dequantize::result];
  const int64_t columns = result.shape[1];
  const auto kernel = has_nibbles(blocks) ? dequantize_blocks<true> : dequantize_blocks<false>;
  parallel_for(result.shape[0], threads_for(result.numel() / 2, result.shape[0]), [&](Range rows, int) {
    alignas(64) std::array<float, kStagedBlocks * kBlockValues> values;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t first = 0; first < columns; first += std::ssize(values)) {
        const int64_t count = std::min(std::ssize(values), columns - first);
        kernel(blocks.as<uint8_t>() + row * blocks.strides[0] + first / kBlockValues * blocks.shape[2],
               ceil_div(count, kBlockValues), values.data());
        convert_run(values.data(), Elements(result) + (row * columns + first), count);
      }
    }
  });
}

void run(const QuantizedLinear& linear, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kPartSize = int64_t{1} << 18;
  const Array& result = operands[QuantizedLinear::result];
  const ByteDotKernels* kernels = byte_dot_kernels();
  if (kernels == nullptr || linear.is_transposed || result.dtype == DType::f64 || result.numel() == 0)
    return multiply_dequantized(linear, operands, workspace, run, run, kPartSize);
  ByteProduct(*kernels, operands).run(workspace);
}

}  // namespace ebb::detail::cpu
