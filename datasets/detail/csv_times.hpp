#pragma once

// Dates and times as spreadsheets and programs write them. Nothing here looks at the locale or the time zone.

#include <optional>
#include <string_view>

namespace ebb::detail {

/// Seconds since 1970 in UTC, or for a time of day alone since midnight. `day_first` decides 01/02/2024.
std::optional<double> parse_time(std::string_view cell, bool day_first);

inline bool is_time(std::string_view cell) { return parse_time(cell, true) || parse_time(cell, false); }

}  // namespace ebb::detail
