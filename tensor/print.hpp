#pragma once

#include <ebb/tensor/tensor.hpp>
#include <iosfwd>
#include <string>

namespace ebb {

/// The elements in aligned rows, then the dtype. Past 1000 elements, only the edges of each dimension are shown.
std::string to_string(const Tensor& tensor);

/// Each writes what to_string() gives.
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const IntList& list);
std::ostream& operator<<(std::ostream& stream, DType dtype);
std::ostream& operator<<(std::ostream& stream, Device device);

}  // namespace ebb
