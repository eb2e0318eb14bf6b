#pragma once

#include <ebb/nn/module.hpp>
#include <iosfwd>

namespace ebb::nn {

/// A table of the layers with their types and parameters, and the totals. A tied parameter counts once.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& stream, const Module& module);

}  // namespace ebb::nn
