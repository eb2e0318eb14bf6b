#pragma once

#include <ebb/tensor/io/stored.hpp>
#include <string>

namespace ebb::detail {

/// One array of a .npy file.
struct NpyArray {
  /// Of an array that takes `size` bytes with its header.
  static NpyArray read_header(const std::string& context, int64_t size, const ReadBytes& read);
  Tensor read_data(const std::string& context, const ReadBytes& read, ByteBudget& budget) const;
  /// Why there is no `type`.
  std::string obstacle() const;

  std::string descr;
  std::optional<StoredType> type;  // if Ebb can read it
  bool fortran_order;
  Shape shape;
  int64_t data_bytes;
};

/// All that comes before the elements.
std::string npy_header(const std::string& context, const Tensor& tensor);

}  // namespace ebb::detail
