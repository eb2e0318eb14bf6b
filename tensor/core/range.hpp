#pragma once

#include <cstdint>

namespace ebb::detail {

/// Positions [begin, end).
struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

}  // namespace ebb::detail
