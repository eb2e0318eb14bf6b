#include <cstring>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/blocks.hpp>

namespace ebb::detail::cpu {
namespace {

enum : uint8_t { kFrom, kTo };

template <class From, class To>
void convert_run(const std::byte* source, int64_t source_stride, std::byte* destination, int64_t destination_stride,
                 int64_t count) {
  const auto* from = reinterpret_cast<const From*>(source);
  auto* to = reinterpret_cast<To*>(destination);
  if (destination_stride == 1 && source_stride == 0) {
    std::fill_n(to, count, convert<To>(*from));
  } else if (destination_stride != 1 || source_stride != 1) {
    for (int64_t i = 0; i < count; ++i) to[i * destination_stride] = convert<To>(from[i * source_stride]);
  } else if constexpr (std::same_as<From, To>) {
    std::memmove(to, from, static_cast<size_t>(count) * sizeof(To));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
  }
}

/// Each run costs a call, so two or three elements, such as a pixel's colours, give way to the level around them.
Loop with_long_runs(const Loop& loop) {
  constexpr int64_t kShortest = 4;
  if (loop.depth() < 2 || loop.size(0) >= kShortest || loop.size(1) <= loop.size(0)) return loop;
  Loop swapped;
  swapped.nest(loop.size(1), loop.strides(1)).nest(loop.size(0), loop.strides(0));
  for (size_t level = 2; level < loop.depth(); ++level) swapped.nest(loop.size(level), loop.strides(level));
  return swapped;
}

/// The level along which the source is contiguous, where the destination is so along level 0. Else 0.
size_t crosswise_level(const Loop& loop) {
  constexpr int64_t kSmallestSide = 4;
  if (loop.strides(0)[kTo] != 1 || loop.strides(0)[kFrom] <= 1 || loop.size(0) < kSmallestSide) return 0;
  for (size_t level = 1; level < loop.depth(); ++level) {
    if (loop.strides(level)[kFrom] == 1 && loop.size(level) >= kSmallestSide) return level;
  }
  return 0;
}

/// Transposes in blocks, so that both sides use whole cache lines.
void copy_crosswise(const Loop& loop, size_t crosswise, const Array& source, const Array& destination) {
  constexpr int64_t kBandRows = 64;
  Loop planes;
  for (size_t level = 1; level < loop.depth(); ++level) {
    if (level != crosswise) planes.nest(loop.size(level), loop.strides(level));
  }
  const int64_t rows = loop.size(crosswise);
  const int64_t row_stride = loop.strides(crosswise)[kTo];
  const int64_t bands = ceil_div(rows, kBandRows);
  const CopyBlock copy_block = block_copier(element_size(source.dtype));
  parallel_for(planes.count() * bands, threads_for(loop.count() / 2, planes.count() * bands), [&](Range tasks, int) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const Offsets plane = planes.at(task / bands);
      const int64_t row = task % bands * kBandRows;
      copy_block({source.at(plane[kFrom] + row), 1, loop.strides(0)[kFrom]}, std::min(kBandRows, rows - row),
                 loop.size(0), destination.at(plane[kTo] + row * row_stride), row_stride);
    }
  });
}

}  // namespace

ConvertRun converter(DType from, DType to) {
  return visit_dtype(from, [&]<class From>(From) {
    return visit_dtype(to, []<class To>(To) -> ConvertRun { return convert_run<From, To>; });
  });
}

void copy(const Array& source, const Array& destination) {
  const Loop loop = with_long_runs(
      {destination.shape, destination.order(), {source.strides_for(destination.shape), destination.strides}});
  if (loop.count() == 0) return;
  if (source.dtype == destination.dtype && element_size(source.dtype) >= 4) {
    if (const size_t level = crosswise_level(loop); level != 0) {
      copy_crosswise(loop, level, source, destination);
      return;
    }
  }
  const ConvertRun convert = converter(source.dtype, destination.dtype);
  const Offsets& strides = loop.strides(0);
  parallel_for(loop.count(), threads_for(loop.count() / 2, loop.count()), [&](Range range, int) {
    loop.for_each_run(range, [&](const Offsets& at, int64_t count) {
      convert(source.at(at[kFrom]), strides[kFrom], destination.at(at[kTo]), strides[kTo], count);
    });
  });
}

void run(const Copy& /*copy*/, const Operands& operands, Workspace& /*workspace*/) {
  copy(operands[Copy::source], operands[Copy::result]);
}

void run(const Fill& fill, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = operands[Fill::result];
  visit_dtype(result.dtype, [&]<class T>(T) {
    T value = scalar_as<T>(fill.value);
    copy({reinterpret_cast<std::byte*>(&value), result.dtype}, result);
  });
}

}  // namespace ebb::detail::cpu
