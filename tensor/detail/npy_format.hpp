#pragma once

#include <ebb/tensor/detail/stored.hpp>
#include <string>

namespace ebb::detail {

/// Reads one array that takes `size` bytes with its header.
Tensor read_npy(const std::string& context, int64_t size, const ReadBytes& read, ByteBudget& budget);
/// All that comes before the elements.
std::string npy_header(const std::string& context, const Tensor& tensor);

}  // namespace ebb::detail
