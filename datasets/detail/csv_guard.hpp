#pragma once

// A spreadsheet runs a cell that starts like a formula, unless an apostrophe stands before it.

#include <string>
#include <string_view>

namespace ebb::detail {

/// With an apostrophe before each such line. A program that cuts the file at other places may start a cell at any of
/// them.
std::string guard_formulas(std::string_view text);
/// The text that guard_formulas() was given.
std::string unguard_formulas(std::string_view text);

}  // namespace ebb::detail
