#pragma once

// Numbers as spreadsheets write them. Nothing here looks at the locale.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ebb::detail {

/// Empty, or a word such as NA.
bool is_missing(std::string_view cell);

/// A number in C's spelling: with a point for `decimal`, and without marks between thousands or a currency's sign.
/// A percentage becomes its hundredth.
std::optional<std::string> plain_number(std::string_view cell, char decimal);
/// With either decimal mark.
bool is_number(std::string_view cell);
/// The sign of a number's currency, such as "$" or "R$", or nothing.
std::string_view currency_of(std::string_view cell);
/// Digits alone.
bool is_digits(std::string_view cell);
/// TRUE or FALSE, in any letter case.
std::optional<bool> as_truth(std::string_view cell);

/// The decimal mark that a cell proves, by being a number with that one alone.
std::optional<char> proven_decimal(std::string_view cell);

}  // namespace ebb::detail
