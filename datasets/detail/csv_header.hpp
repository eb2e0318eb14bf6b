#pragma once

#include <ebb/datasets/detail/csv_content.hpp>

namespace ebb::detail {

struct TableStart {
  size_t row;  // of the grid: the first below any title
  bool is_header;
};

/// Guesses from the grid what the options leave open, and throws where that is ambiguous.
TableStart find_table_start(const CsvContent& content, const datasets::CsvOptions& options);

}  // namespace ebb::detail
