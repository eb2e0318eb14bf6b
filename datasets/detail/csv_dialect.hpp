#pragma once

#include <ebb/datasets/csv.hpp>
#include <ebb/datasets/detail/csv_grid.hpp>

namespace ebb::detail {

/// Finds from the first rows what the options leave open.
CsvDialect find_dialect(const std::string& context, std::string_view text, const datasets::CsvOptions& options);

}  // namespace ebb::detail
