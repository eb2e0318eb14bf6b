#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lines.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/widening.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kMaxWidth = 256;

/// `width` lines that lie side by side from `start`.
template <ScanOp op, class T>
void scan_lines(const Operands& operands, const Lines& lines, bool backwards, int64_t start, int64_t width) {
  using Total = std::conditional_t<std::integral<T>, int64_t, double>;
  const T* factors = data_or_null<T>(operands[Scan::factors]);
  const T* terms = data_or_null<T>(operands[Scan::terms]);
  T* result = operands[Scan::result].as<T>();
  const auto advance = [=](Total& total, int64_t at) {
    if constexpr (op != ScanOp::sum) total *= factors[at];
    if constexpr (op != ScanOp::product) total += terms[at];
    result[at] = static_cast<T>(total);
  };
  const int64_t length = lines.length;
  const int64_t step = backwards ? -lines.stride : lines.stride;
  int64_t at = backwards ? start + (length - 1) * lines.stride : start;
  if (width == 1) {
    Total total = op == ScanOp::product ? 1 : 0;
    for (int64_t i = 0; i < length; ++i, at += step) advance(total, at);
    return;
  }
  std::array<Total, kMaxWidth> totals;
  totals.fill(op == ScanOp::product ? 1 : 0);
  for (int64_t i = 0; i < length; ++i, at += step) {
    for (int64_t j = 0; j < width; ++j) advance(totals[j], at + j);
  }
}

}  // namespace

void run(const Scan& scan, const Operands& operands, Workspace& workspace) {
  const Array& result = operands[Scan::result];
  if (is_half(result.dtype)) return run_widened(scan, operands, workspace);
  if (result.numel() == 0) return;
  const Lines lines(result.shape, scan.dim);
  visit_dtype(result.dtype, [&]<class T>(T) {
    if constexpr (std::floating_point<T> || std::same_as<T, int64_t>) {
      constexpr std::array kKernels{scan_lines<ScanOp::sum, T>, scan_lines<ScanOp::product, T>,
                                    scan_lines<ScanOp::linear, T>};
      const auto kernel = kKernels.at(static_cast<size_t>(scan.op));
      parallel_for(lines.count, threads_for(3 * result.numel(), lines.count), [&](Range range, int) {
        for (int64_t line = range.begin, width = 0; line < range.end; line += width) {
          width = std::min({kMaxWidth, range.end - line, lines.stride - line % lines.stride});
          kernel(operands, lines, scan.backwards, lines.start_of(line), width);
        }
      });
    }
  });
}

}  // namespace ebb::detail::cpu
