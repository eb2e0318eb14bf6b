#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ebb::detail {

/// What a file is and what to do with it, as in "a PDF document", if its first bytes tell. It is only for the message
/// about a file that a reader cannot take.
std::optional<std::string_view> describe_file(std::string_view start);

/// Throws "not `expected`", with what the file is instead or else with `detail`.
[[noreturn]] void refuse_file(const std::string& context, std::string_view start, std::string_view expected,
                              std::string_view detail = {});

}  // namespace ebb::detail
