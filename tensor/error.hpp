#pragma once

#include <stdexcept>

namespace ebb {

/// What Ebb throws. The message names the operation and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A device has no room for a tensor, even after its cache has been released.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace ebb
