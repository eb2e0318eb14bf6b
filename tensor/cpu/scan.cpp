#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lines.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kMaxWidth = 64;

/// `width` lines that lie side by side from `start`.
template <class T>
void scan_lines(const Scan& scan, const Operands& operands, const Lines& lines, int64_t start, int64_t width) {
  using Wide = std::conditional_t<std::integral<T>, int64_t, double>;
  std::array<Wide, kMaxWidth> totals;
  totals.fill(scan.op == ScanOp::product ? 1 : 0);
  for (int64_t i = 0; i < lines.length; ++i) {
    const int64_t at = start + (scan.backwards ? lines.length - 1 - i : i) * lines.stride;
    for (int64_t j = 0; j < width; ++j) {
      if (scan.op != ScanOp::sum) totals[j] *= operands[Scan::factors]->as<T>()[at + j];
      if (scan.op != ScanOp::product) totals[j] += operands[Scan::terms]->as<T>()[at + j];
      operands[Scan::result].as<T>()[at + j] = static_cast<T>(totals[j]);
    }
  }
}

}  // namespace

void run(const Scan& scan, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = operands[Scan::result];
  if (result.numel() == 0) return;
  const Lines lines(result.shape, scan.dim);
  visit_dtype(result.dtype, [&]<class T>(T) {
    if constexpr (std::floating_point<T> || std::same_as<T, int64_t>) {
      parallel_for(lines.count, threads_for(3 * result.numel(), lines.count), [&](Range range, int) {
        for (int64_t line = range.begin, width = 0; line < range.end; line += width) {
          width = std::min({kMaxWidth, range.end - line, lines.stride - line % lines.stride});
          scan_lines<T>(scan, operands, lines, lines.start_of(line), width);
        }
      });
    }
  });
}

}  // namespace ebb::detail::cpu
