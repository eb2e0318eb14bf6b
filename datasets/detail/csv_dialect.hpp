#pragma once

#include <ebb/datasets/csv.hpp>
#include <ebb/datasets/detail/csv_grid.hpp>

namespace ebb::detail {

/// Finds from the first rows what the options leave open.
CsvDialect find_dialect(std::string_view text, const datasets::CsvOptions& options);

}  // namespace ebb::detail
