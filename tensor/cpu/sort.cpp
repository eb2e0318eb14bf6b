#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lines.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>

namespace ebb::detail::cpu {
namespace {

template <class T>
void sort_rows(bool descending, const Array& source, const Array& result, Workspace& workspace) {
  struct Entry {
    T value;
    int64_t position;
  };
  const auto comes_first = [descending](const Entry& a, const Entry& b) {
    return precedes(a.value, b.value, descending) ||
           (!precedes(b.value, a.value, descending) && a.position < b.position);
  };
  const int64_t rows = source.shape[0];
  const int64_t length = source.shape[1];
  const int64_t kept = result.shape[1];
  const int threads = threads_for(50 * source.numel(), rows);
  auto* scratch = workspace.reserve<Entry>(threads * length);
  parallel_for(rows, threads, [&](Range range, int thread) {
    Entry* entries = scratch + thread * length;
    for (int64_t row = range.begin; row < range.end; ++row) {
      for (int64_t i = 0; i < length; ++i) entries[i] = {source.as<T>()[row * length + i], i};
      if (kept < length) std::nth_element(entries, entries + kept, entries + length, comes_first);
      std::sort(entries, entries + kept, comes_first);
      for (int64_t i = 0; i < kept; ++i) result.as<int64_t>()[row * kept + i] = entries[i].position;
    }
  });
}

}  // namespace

void run(const Sort& sort, const Operands& operands, Workspace& workspace) {
  if (operands[Sort::positions].numel() == 0) return;
  visit_dtype(operands[Sort::source].dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>)
      sort_rows<T>(sort.descending, operands[Sort::source], operands[Sort::positions], workspace);
  });
}

}  // namespace ebb::detail::cpu
